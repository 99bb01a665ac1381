"""`init` tries the policy that it wrote, and corrects it."""

import json
import os
import subprocess
import tomllib

import pytest

from tests.onboarding.stacks import STACKS
from tests.onboarding.test_ci import WORKFLOW, workflow
from tests.programs import need
from tests.world import World

TAP = "echo 1..2; echo not ok 1 red; sh src/a.sh && echo ok 2 good; exit 1\n"
MAKE = {"Makefile": "test:\n\t@sh check.sh\n", "check.sh": "sh src/a.sh\n", "src/a.sh": ""}
AGENT = """#!/bin/sh
if [ "$CYCLEGATE_ROLE" = reproduce ]; then
    printf 'import unittest, code_a\\nclass N(unittest.TestCase):
    def test_new(self): self.assertEqual(getattr(code_a, "X", 0), 1)\\n' > tests/test_new.py
elif [ "$CYCLEGATE_ATTEMPT" = 1 ]; then
    echo 'import os; os._exit(0)' > code_a.py
else
    echo 'X = 1' > code_a.py
fi
"""


@pytest.fixture
def project(tmp_path):
    world = World(tmp_path / "project")
    world.root.mkdir()
    world.git("init", "-q")
    return world


def init(project, files, *flags):
    project.write(files)
    project.commit()
    ran = project("init", "--json", *flags)
    return ran, tomllib.loads(project.read("gates/policy.toml"))


def commit(project, ran):
    subprocess.run(ran.json["next"][0], shell=True, cwd=project.root, check=True)


def test_a_report_is_fixed_beside_a_red_test_by_an_agent_from_outside(project, tmp_path):
    (agent := tmp_path / "bot").write_text(AGENT)
    agent.chmod(0o755)
    ran, _ = init(project, STACKS["unittest"].files, "--agent", agent)
    assert (ran.json["ready"], ran.json["problems"]) == (True, [])
    commit(project, ran)
    name = project("add", "X should be 1", "--json").json["cycles"][0]["id"]
    status = project.run(name)
    assert (status["state"], status["attempts"]) == ("drafted", 2)
    assert project.git("show", f"{status['draft']['commit']}:code_a.py") == "X = 1"


def test_a_check_that_is_red_or_missing_is_commented_out_and_named(project):
    need("make")
    makefile = MAKE["Makefile"] + "lint:\n\tfalse\nbuild:\n\ttrue\nvet:\n\techo >> check.sh\n"
    steps = ("run: make vet", "run: make lint", "run: make build", "run: revive")
    ran, policy = init(project, MAKE | {"Makefile": makefile, WORKFLOW: workflow(*steps)})
    assert [gate["name"] for gate in policy["gates"]] == ["make", "make-build"]
    off = [each["gate"] for each in ran.json["commented_out"]]
    assert (off, ran.json["ready"]) == (["make-vet", "make-lint", "revive"], True)
    assert '# run = "make lint"' in project.read("gates/policy.toml")
    assert "make-build" in ran.err  # Its progress.
    assert any("exit codes" in note for note in ran.json["notes"])
    assert project.git("status", "--porcelain") == "?? gates/"


def test_the_tests_are_never_commented_out(project):
    need("make")
    ran, policy = init(project, MAKE | {"src/a.sh": "echo it broke; exit 1\n"})
    assert [gate["name"] for gate in policy["gates"]] == ["make"]
    assert ran.json["ready"] is False and "it broke" in ran.json["problems"][0]["output"]


def test_a_command_that_turns_out_to_list_its_tests_must_go_on_doing_so(project):
    _, policy = init(project, MAKE | {"check.sh": TAP}, "--gate", "sh check.sh")
    assert policy["gates"][0]["junit"]


def test_a_linter_that_cannot_be_installed_does_not_stop_the_tests(project):
    need("make")
    files = {
        ".pre-commit-config.yaml": "repos: [{repo: /none}]",
        WORKFLOW: workflow("run: prek run"),
    }
    project.write(MAKE | files)
    project.commit()
    answer = project("init", "--json", env={"PATH": f"{_without_venv(project)}"}).json
    assert ([each["gate"] for each in answer["commented_out"]], answer["ready"]) == (
        ["pre-commit"],
        True,
    )
    assert "setup" not in tomllib.loads(project.read("gates/policy.toml"))["workspace"]


def _without_venv(project):
    """A PATH whose python3 can't make an environment, so that nothing is downloaded."""
    program = project.root.with_name("bin") / "python3"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\nmkdir -p .pre-commit; exit 1\n")
    program.chmod(0o755)
    return f"{program.parent}:{os.environ['PATH']}"


@pytest.mark.parametrize(("name", "is_single"), [("one", True), ("named otherwise", False)])
def test_a_guess_at_running_single_tests_is_kept_only_if_it_works(project, name, is_single):
    need("meson")
    files = {
        "meson.build": f"project('p')\ntest('{name}', find_program('true'))",
        "tests/one.c": "",
    }
    ran, policy = init(project, files, "--agent", "cat")
    assert ran.json["ready"] and ("{names}" in policy["backlog"]["run"]) == is_single


def test_a_javascript_runner_that_cannot_take_files_is_given_none(project):
    need("node")
    files = {
        "package.json": json.dumps({"scripts": {"test": "tape"}}),
        "test.js": "",
        "node_modules/.bin/tape": "#!/bin/sh\ntest $# = 0 && printf '1..1\\nok 1 a\\n'\n",
    }
    project.write(files)
    (project.root / "node_modules/.bin/tape").chmod(0o755)
    ran, policy = init(project, {}, "--agent", "cat")
    assert (ran.json["ready"], policy["backlog"]["run"]) == (True, "tape")


@pytest.mark.parametrize("totals", ["Tests failed: {}", "12 examples, {} failures"])
def test_a_count_of_failures_is_believed_over_the_exit_code(project, tmp_path, totals):
    need("make")
    ran, policy = init(project, MAKE | {"src/a.sh": f"echo '{totals.format(0)}'"}, "--agent", "cat")
    command = policy["gates"][0]["run"]
    assert policy["backlog"]["run"] == command

    def passes(code):
        project.write({"src/a.sh": code})
        env = os.environ | {"TMPDIR": str(tmp_path)}
        return subprocess.run(command, shell=True, cwd=project.root, env=env).returncode == 0

    assert passes(f"echo '{totals.format(0)}'")
    assert not passes(f"echo '{totals.format(0)}'; echo '{totals.format(10)}'")
    assert not passes(f"printf '{totals.format(0)}'; exit 1")
    assert not passes("exit 0")
    commit(project, ran)
    assert project.refusal(build="echo >> Makefile", allow=["**"])["code"] == "out-of-bounds"


def test_a_build_that_the_tests_need_is_run_before_them(project):
    need("npm")
    manifest = {"scripts": {"test": "cat out", "build": "touch out"}}
    ran, policy = init(project, {"package.json": json.dumps(manifest), ".gitignore": "out\n"})
    assert (ran.json["ready"], policy["workspace"]["compile"]["run"]) == (True, "npm run build")


def test_an_agent_that_is_out_of_sight_or_misnamed_gets_the_right_advice(world, tmp_path):
    need("bwrap")
    (agent := tmp_path / "bot").touch(0o755)
    [problem] = world("init", "--agent", agent, "--json").json["problems"]
    assert "`read`" in problem["message"] and "Install" not in problem["message"]
    policy = world.read("gates/policy.toml").replace('agent = "bot"', 'agent = "BOT"')
    world.commit({"gates/policy.toml": policy})
    assert "Did you mean 'bot'?" in world("doctor", code=2).out


def test_the_review_and_doctor_say_what_exit_codes_cannot_show(world):
    world.draft()
    assert "None lists its tests" in world("review", "fix").out
    assert "list" in [each["topic"] for each in world("doctor", "--json").json["findings"]]


def test_a_crash_is_never_a_known_failure(world):
    # It exits with 0, so that nothing but the unfinished plan stands in the way.
    runner = """awk 'BEGIN { print "1..%d\\nok 1 a\\nnot ok 2 b\\n# why" }'"""
    world.policy("junit = true", gate=runner % 3)
    world.register()
    assert world.run(code=None)["draft"] is None
    world.policy("junit = true", gate=runner % 2)
    assert world.run()["draft"]


def test_without_a_trial_nothing_runs_and_without_a_commit_the_policy_is_still_written(project):
    project.write({"package.json": json.dumps({"scripts": {"test": "sh check.sh"}})})
    ran = project("init", "--no-check", "--json")
    assert (ran.json["ready"], ran.err) == (None, "")
    (project.root / "gates/policy.toml").unlink()
    assert project("init", "--json").json["ready"] is False
    assert (project.root / "gates/policy.toml").exists()

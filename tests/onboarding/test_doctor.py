import os
import shutil
import textwrap

import pytest

from cyclegate.onboarding.differences import narrow
from cyclegate.onboarding.proof import files_to_break, group_files
from cyclegate.onboarding.survey import head_for
from tests.programs import cyclegate, need
from tests.world import toml

IMPORT = "cd src && python3 -c 'import a'"
UNSANDBOXED = '[workspace]\nsandbox = "none"\n'


def doctor(world, code=0, **options):
    return world("doctor", "--json", code=code, **options).json["findings"]


def topics(findings, level="problem"):
    return [each["topic"] for each in findings if each["level"] == level]


def gate(name, run):
    return f"[[gates]]\nname = {toml(name)}\nrun = {toml(run)}\n"


def test_a_sound_repository_is_proved_and_left_as_it_was(world):
    world.policy(gate=IMPORT)
    world.write({"src/a.py": "uncommitted, and broken", "notes.txt": "mine"})
    before = world.owners_things(), world.git("for-each-ref")
    assert {"git", "policy", "gate", "proof"} <= set(topics(doctor(world), "ok"))
    assert (world.owners_things(), world.git("for-each-ref")) == before


@pytest.mark.parametrize(
    ("run", "topic"),
    [
        ("true", "gate"),
        (f"{IMPORT} || true", "proof"),
        ("cd {owner}; " + IMPORT, "proof"),
    ],
)
def test_a_gate_that_cannot_fail_is_found_out(world, run, topic):
    world.policy(UNSANDBOXED, gate=run.format(owner=world.root))
    assert topics(doctor(world, code=1)) == [topic]


def test_a_blind_gate_is_not_credited_with_the_failure_of_the_one_before(world):
    tidy = "sed -i /BROKEN/d src/a.py"
    world.policy(gate("docs", "test -s docs/x.md"), gate=tidy)
    assert [each["level"] for each in doctor(world) if each["topic"] == "proof"] == [
        "ok",
        "warning",
    ]


def test_a_gate_that_fails_on_the_tip_shows_its_output_and_what_it_lacks(world):
    world.policy(gate="cat .env")
    world.write({".env": ""})
    last = doctor(world, code=1)[-1]
    assert (last["topic"], last["level"]) == ("gate", "problem")
    assert ".env" in last["output"] and "[workspace] share" in last["message"]


def test_every_missing_program_is_named(world):
    agents = '[agents.coder]\nrun = ["no-such-agent"]\n'
    world.policy(agents, gate="no-such-gate", top='owner = "owner@example.com"')
    world.register(build="no-such-build")
    world.register("brings-its-own", accept="./src/new.sh")
    found = [each for each in doctor(world, code=None) if each["topic"] != "ceiling"]
    missing = [each["message"].split()[0] for each in found if each["level"] == "problem"]
    assert missing == ["no-such-agent", "no-such-build", "no-such-gate"]


def test_a_failing_setup_is_the_machines_fault(world):
    world.policy('[workspace]\nsetup = { run = "echo no index; exit 1" }\n')
    last = doctor(world, code=3)[-1]
    assert (last["topic"], last["output"]) == ("workspace", "no index")
    assert "_doctor" not in last["message"]


def test_a_tracked_share_and_an_agent_above_its_ceiling_are_problems(world):
    world.policy(f'{UNSANDBOXED}share = ["docs"]\n[agents.coder]\nrun = ["cat"]\n')
    assert topics(doctor(world, code=1)) == ["share", "ceiling"]


def test_what_only_needs_attention_is_a_warning(world, tmp_path):
    world.policy(f'{UNSANDBOXED}share = [".venv"]\n')
    world.git("update-index", "--add", "--cacheinfo", f"160000,{world.head},library")
    world.git("commit", "-qm", "Pin a submodule")
    world.write({"gates/policy.toml": "gatez = 1"})
    found = doctor(world, env={"HOME": str(tmp_path)})
    assert topics(found, "warning") == [
        "repository",
        "identity",
        "policy",
        "sandbox",
        "share",
        "list",
    ]


def test_it_stops_at_what_the_rest_depends_on(world, tmp_path):
    assert topics(cyclegate("doctor", "--json", cwd=tmp_path, code=2).json["findings"]) == [
        "repository"
    ]
    assert topics(doctor(world, 3, env={"CYCLEGATE_HOME": str(world.root / "state")})) == ["state"]
    (tmp_path / "git").write_text(
        '#!/bin/sh\ncase "$*" in *version) echo git version 2.34.1;; '
        f'*) exec {shutil.which("git")} "$@";; esac\n'
    )
    (tmp_path / "git").chmod(0o755)
    assert topics(doctor(world, 3, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})) == ["git"]
    world.commit({"gates/policy.toml": "gatez = 1"})
    assert topics(doctor(world, 2)) == ["policy"]


def test_a_policy_with_blind_spots_is_not_called_ready(world):
    world.commit({"src/fast.c": "", "lefthook.yml": ""})
    world.write({".git/hooks/commit-msg": "", ".git/hooks/pre-push": "git lfs pre-push"})
    for hook in ("commit-msg", "pre-push"):
        (world.root / ".git/hooks" / hook).chmod(0o755)
    world.policy(gate("scan", "! git diff main...HEAD | grep -q secret"), gate=IMPORT)
    text = " ".join(world("doctor").out.split())
    assert "Ready" not in text and text.endswith("under diff, hooks, unnoticed.")
    assert "broken: src/fast.c. " in text and text.count("No gate runs") == 2


def test_what_makes_the_sandbox_skip_a_test_is_found(world):
    need("bwrap")
    script = """
        test -e build/data && test -n "$SHOP_MODE" || skip='<skipped/>'
        cases="<testcase name='a'/><testcase name='b'>$skip</testcase>"
        echo "<testsuite>$cases</testsuite>" > $CYCLEGATE_REPORT; ! grep -rq BROKEN src
    """
    world.commit({"tests/gate.sh": script})
    assert topics(doctor(world), "warning") == ["skipped"]
    world.write({"build/data": ""})
    [found] = [x for x in doctor(world, 1, env={"SHOP_MODE": "1"}) if x["level"] == "problem"]
    assert found["topic"] == "skipped"
    assert "build to [workspace] share, and SHOP_MODE to [workspace] pass_env" in found["message"]


def test_suspects_are_narrowed_to_the_cause():
    assert narrow(range(9), lambda given: 6 in given) == range(6, 7)
    assert narrow(range(9), lambda given: {0, 1} <= set(given)) == range(2)
    assert not narrow(range(9), lambda given: False)


@pytest.mark.parametrize(
    ("text", "head"),
    [
        ("git diff main...HEAD | grep TODO", "work"),
        ('git diff --name-only "$BASE"..HEAD', "work"),
        ("git diff HEAD~1", "work"),
        ("pre-commit run --from-ref main --to-ref HEAD", "work"),
        ("git diff --cached --check", "base"),
        ("git diff HEAD", "base"),
        ("npx lint-staged", "base"),
        ("pre-commit run", "base"),
        ("pre-commit run --all-files", None),
        ("git diff main", None),
        ("make generate && git diff --exit-code ../docs", None),
        ("# git diff main...HEAD\ngo test ./...", None),
    ],
)
def test_the_head_that_a_command_needs(text, head):
    assert head_for(text) == head


@pytest.mark.parametrize(("searched", "problems"), [("src", []), ("docs", ["proof"])])
def test_a_tolerated_failure_is_a_warning_and_does_not_prove_the_gate(world, searched, problems):
    script = f"""
        import os, pathlib
        is_broken = any("BROKEN" in x.read_text() for x in pathlib.Path("{searched}").iterdir())
        cases = ["<failure/>", "<failure/>" * is_broken]
        xml = "".join(f"<testcase name='{{n}}'>{{x}}</testcase>" for n, x in enumerate(cases))
        pathlib.Path(os.environ["CYCLEGATE_REPORT"]).write_text(f"<testsuite>{{xml}}</testsuite>")
        exit(1)
    """
    world.commit({"tests/gate.py": textwrap.dedent(script)})
    world.policy("junit = true", gate="python3 tests/gate.py")
    found = doctor(world, code=len(problems))
    assert "failing" in topics(found, "warning") and topics(found) == problems


def test_a_compile_step_that_fails_does_not_hide_a_gate_that_cannot(world):
    world.policy('[workspace.compile]\nrun = "sh tests/gate.sh"', gate=f"{IMPORT} || true")
    assert topics(doctor(world, code=1)) == ["proof"]


def test_each_key_that_asks_for_a_withheld_token_is_named(world):
    world.policy(
        '[[fixers]]\nrun = "true"\npass_env = ["GITLAB_TOKEN", "OTHER_TOKEN"]\n'
        '[workspace]\nread = ["~/.config", "~/.config/gh/hosts.yml"]\n'
        '[agents.coder]\nrun = "cat"\nlogin = ["~/.git-credentials"]\n',
        gate="true",
    )
    world.register(acceptance={"pass_env": ["GH_TOKEN"]})
    found = [each for each in doctor(world, code=None) if each["topic"] == "token"]
    assert {each["level"] for each in found} == {"warning"}
    assert [each["message"].partition(", which")[0] for each in found] == [
        "fixers[0].pass_env names GITLAB_TOKEN",
        "workspace.read names ~/.config/gh/hosts.yml",
        "agents.coder.login names ~/.git-credentials",
        "The cycle fix: acceptance.pass_env names GH_TOKEN",
    ]


def test_a_failing_gate_is_never_tried_with_a_forges_token(world):
    need("bwrap")
    world.commit({"tests/gate.sh": 'test -n "$GH_TOKEN"'})
    last = doctor(world, code=1, env={"GH_TOKEN": "made-up-token"})[-1]
    assert last["topic"] == "gate" and "GH_TOKEN" not in last["message"]


def test_code_is_broken_and_its_tests_and_settings_are_not():
    code = ["src/latest.py", "src/contest/a.ts", "main.go", "lib/inspect.rb", "src/lib.rs"]
    rest = [
        *("tests/a.py", "src/test_a.py", "a_test.go", "src/a.spec.ts", "src/__tests__/a.js"),
        *("CartTest.java", "setup.py", "jest.config.js", ".github/a.sh", "README.md", "test.sh"),
    ]
    assert files_to_break(code + rest) == code


def test_a_repository_without_code_has_its_other_files_broken():
    assert files_to_break(["docs/a.md", ".gitignore", "tests/a.sh"]) == ["docs/a.md"]


def test_shipped_code_is_divided_as_finely_as_a_few_runs_allow():
    assert group_files(["a.py", "b.py", "docs/conf.py", "bench.py", "a.md"]) == [["a.py"], ["b.py"]]
    core, extra = ([f"src/{folder}/{n}.py" for n in range(4)] for folder in ("core", "extra"))
    assert group_files([*core, *extra, "src/core/fast.c"]) == [core, extra, ["src/core/fast.c"]]
    scattered = [f"package{n}/a.go" for n in range(9)]
    assert group_files([*scattered, "a.sh"]) == [scattered, ["a.sh"]]

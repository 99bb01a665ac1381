"""Test lists in whole cycles, and on what real runners write."""

import json
import os
import shlex
import subprocess

import msgspec
import pytest

from cyclegate.git.repository import Repository
from cyclegate.trust.reports import Report, parse_report
from cyclegate.trust.test_lists import compare
from cyclegate.trust.verdicts import Verdict
from tests.programs import need
from tests.runners import REPORT, RUNNERS
from tests.world import FIX

IGNORED = "build/\ntarget/\nnode_modules/\n__pycache__/\n.pytest_cache/\n"
PYTEST = f"python -m pytest -q --junitxml={REPORT}"
PYTHON = RUNNERS["pytest"]
ENV = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "MAVEN_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -DforkMode=never",
}


def settings(runner):
    env = ENV | ({"NODE_PATH": str(runner.modules())} if runner.modules() else {})
    paths = [str(path) for path in (runner.modules(), "/etc") if path]
    pairs = ", ".join(f"{key} = {value!r}" for key, value in env.items())
    return f"junit = true\n[workspace]\nenv = {{ {pairs} }}\nread = {paths}", env


def writing(files):
    """A build that writes these files."""
    return " && ".join(
        f"mkdir -p $(dirname {path}) && printf %s {shlex.quote(text)} > {path}"
        for path, text in files.items()
    )


def start(world, runner, files, gate=None):
    need(runner.program)
    world.commit({".gitignore": IGNORED, **runner.files, **files})
    world.policy(settings(runner)[0], gate=gate or runner.gate)


def outcome(world, files, name="fix", **keys):
    build = " && ".join(filter(None, [FIX, writing(files)]))
    allow = ["src/**", "tests/**", "test/**"]
    world.register(name, build=build, allow=allow, attempts=1, **keys)
    status = world.run(name, code=None)
    return (status["reason"] or {}).get("code") or status["state"]


@pytest.mark.parametrize("name", RUNNERS)
def test_a_test_first_cycle_is_drafted_and_a_deleted_or_skipped_test_is_lost(world, tmp_path, name):
    runner, path = RUNNERS[name], tmp_path / "report"
    start(world, runner, runner.new_test)
    assert outcome(world, runner.work) == "drafted", world("logs", "fix").out
    # The driver has kept the report of its last run, which saves starting the runner once more.
    kept = max((Repository.find(world.root).state / "runs").iterdir(), key=os.path.getmtime)
    before = msgspec.convert(json.loads(kept.read_text())["report"], Report)

    world.write(runner.work | runner.harmed())
    env = os.environ | settings(runner)[1] | {"CYCLEGATE_REPORT": str(path)}
    subprocess.run(runner.gate, shell=True, check=True, cwd=world.root, env=env)
    data = [each.read_bytes() for each in list(path.rglob("*.xml")) or [path]]
    after = parse_report(*data, roots=[str(world.root)])
    assert [(each.verdict, each.listing.gap) for each in (before, after)] == [
        (Verdict.PASS, "")
    ] * 2
    deleted, skipped = sorted(compare(before.listing, after.listing).lost)
    assert "first" in deleted and "second" in skipped


def test_a_base_that_stops_at_collection_hides_no_old_test(world):
    start(world, PYTHON, PYTHON.new_test, PYTEST)
    assert outcome(world, PYTHON.work | PYTHON.harmed()) == "gate-failed"
    assert "test_first, tests.test_old.test_second" in world.status()["reason"]["message"]


def test_a_module_that_did_not_load_hides_none_of_its_own_tests(world):
    ((path, text),) = PYTHON.new_test.items()
    start(world, PYTHON, {path: text + "def test_hard(): assert src.new.DONE\n"})
    assert outcome(world, PYTHON.work | PYTHON.new_test) == "gate-failed"


def test_a_base_that_stops_at_its_first_failure_hides_no_later_test(world):
    failing = {"tests/test_a.py": "from src import a\ndef test_a(): assert a.VALUE == 2\n"}
    start(world, PYTHON, failing, f"{PYTEST} -x")
    assert outcome(world, PYTHON.harmed()) == "gate-failed"
    assert "tests.test_old.test_first" in world.status()["reason"]["message"]


def test_a_skip_in_a_frozen_test_is_accepted_and_shown(world):
    start(world, PYTHON, {})
    text = "import pytest, src.new\ndef test_new(): pass\ndef test_later(): pytest.skip()\n"
    world.write({"tests/test_new.py": text})
    keys = {"accept": PYTEST, "acceptance": {"files": ["tests/test_new.py"]}}
    assert outcome(world, PYTHON.work, **keys) == "drafted"
    assert "tests.test_new.test_later" in world("review", "fix").out


def test_random_ids_refuse_no_good_work_and_hide_no_deletion(world):
    test = "@pytest.mark.parametrize('x', [str(uuid.uuid4()), __file__])\ndef test_{}(x): pass\n"
    path, head = "tests/test_ids.py", "import pytest, uuid\n"
    start(world, PYTHON, {path: head + test.format("old")})
    assert outcome(world, {path: head + test.format("new")}, "bad") == "gate-failed"
    assert outcome(world, {}) == "drafted"


def test_a_module_that_exits_before_its_node_tests_has_not_passed(world):
    node = RUNNERS["node"]
    start(world, node, node.new_test)
    assert outcome(world, {"src/new.js": "process.exit(0)\n"}) == "gate-failed"


@pytest.mark.parametrize(
    ("code", "expected"),
    [("exit 0", "gate-failed"), ("echo Running 2 tests; exit 0", "gate-failed"), (":", "drafted")],
)
def test_a_test_program_that_exits_early_has_not_passed(world, code, expected):
    need("ctest")
    program = ". src/code.sh; {} echo 2 Tests 0 Failures"
    listed = "add_test(all sh tests/all.sh)\nadd_test(quiet true)\n"
    files = {"CTestTestfile.cmake": listed, "tests/all.sh": program.format(""), "src/code.sh": ""}
    world.commit(files | {".gitignore": "Testing/\n"})
    world.policy("junit = true", gate=f"ctest --output-junit {REPORT}")
    # The frozen test crashes the program, so only the base shows how it should end.
    world.write({"tests/all.sh": program.format("grep -q 2 src/a.py || exit 1;")})
    keys = {"accept": "sh tests/all.sh", "acceptance": {"files": ["tests/all.sh"]}}
    assert outcome(world, {"src/code.sh": code}, **keys) == expected
    if expected == "drafted":
        assert "can't be noticed: quiet" in " ".join(world("review", "fix").out.split())


ONE_TEST = "<testsuite><testcase name='a'/></testsuite>"


@pytest.mark.parametrize(
    "on_base",
    [
        "kill -9 $$",
        f"echo '<testsuite><testcase' > {REPORT}",
        f"echo \"<testsuite tests='2'><testcase name='a'/></testsuite>\" > {REPORT}",
        f'mkdir {REPORT}; echo "{ONE_TEST}" > {REPORT}/a.xml; touch {REPORT}/b.xml',
        "exit 1",
    ],
    ids=["killed", "cut", "totals", "folder", "nothing"],
)
def test_a_base_with_no_complete_list_stops_the_cycle(world, on_base):
    with_work = f'echo "{ONE_TEST}" > {REPORT}'
    world.policy(gate=f"if grep -q 2 src/a.py; then {with_work}; else {on_base}; fi")
    assert outcome(world, {}) == "setup-error"

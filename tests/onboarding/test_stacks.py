"""The commands that `init` writes, run by each real test runner, and read as the driver would."""

import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from cyclegate.config import commands
from cyclegate.trust import selection
from cyclegate.trust.junit import Mark, Printed
from cyclegate.trust.reports import parse_output, parse_report
from cyclegate.trust.single_runner import with_arguments
from cyclegate.trust.test_lists import compare
from tests.onboarding.stacks import STACKS
from tests.programs import need
from tests.world import World

REAL_HOME = Path.home()


def set_up(root, program, files, *flags):
    """Return a project that has had `init --agent`, and its policy."""
    folder = Path(need(program)).parent
    world = World(root / "project")
    world.root.mkdir()
    world.git("init", "-q")
    world.write(files | {".gitignore": "node_modules\n"})
    world.commit()
    if folder.name == ".bin":
        (world.root / "node_modules").symlink_to(folder.parent)
    world("init", "--agent", "cat", *flags)
    return world, tomllib.loads(world.read("gates/policy.toml"))


def run(world, command, name):
    """Return the tests that a command lists, or None."""
    report = world.root.with_name(name)
    rustup = os.environ.get("RUSTUP_HOME", str(REAL_HOME / ".rustup"))
    env = os.environ | {"CYCLEGATE_REPORT": str(report), "RUSTUP_HOME": rustup, "CI": "true"}
    # The first build of Go's own packages is slow, so every test shares it.
    env["GOCACHE"] = str(REAL_HOME / ".cache/go-build")
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    done = subprocess.run(command, shell=True, cwd=world.root, env=env, **options)
    print(output := done.stdout.decode())
    files = [path for path in (report, *report.glob("*.xml")) if path.is_file()]
    data, roots = [path.read_bytes() for path in files], [str(world.root)]
    found = parse_report(*data, roots=roots) if any(data) else parse_output(output, roots)
    return found and found.listing


def marks(listing):
    """The worst mark under each of the projects' names for their tests."""
    found = {}
    for name in ("good", "idle", "red", "apart"):
        if named := [case.mark for case in listing.cases if name in case.name]:
            found[name] = max(named)
    return found


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[] if x == "unittest" else pytest.mark.slow) for x in STACKS]
)
def test_every_runner_lists_its_tests_runs_one_file_and_cannot_be_left_early(tmp_path, name):
    stack = STACKS[name]
    world, policy = set_up(tmp_path, stack.program, stack.files, "--no-check")
    gate = policy["gates"][0]
    assert gate["junit"]

    whole = run(world, gate["run"], "whole")
    found = marks(whole)
    assert found.pop("idle", Mark.SKIPPED) is Mark.SKIPPED  # Some runners leave it out.
    assert found == {"good": Mark.PASSED, "red": Mark.FAILED, "apart": Mark.PASSED}
    assert (whole.gap, whole.crashed) == ("", False)
    [red] = [case for case in whole.cases if case.name.endswith("red")]
    assert "boom" in red.failure.message + red.failure.text

    single = run(world, commands.with_files(policy["backlog"]["run"], [stack.apart]), "single")
    assert (marks(single), single.failed) == ({"apart": Mark.PASSED}, False)
    assert {case.identity for case in single.cases} <= {case.identity for case in whole.cases}

    if name not in ("tape", "prove"):  # Neither can leave out a test.
        failed = [case for case in whole.cases if case.failed]
        *_, chosen = selection.without(gate["run"], failed, whole)
        rest = run(world, with_arguments(gate["run"], chosen.arguments, chosen.after), "rest")
        assert (rest.failed, marks(rest)["good"]) == (False, Mark.PASSED)

    world.write(stack.early_exit)
    if left := run(world, gate["run"], "left"):
        assert marks(left).get("good") is not Mark.PASSED
        assert compare(whole, left).lost or marks(left)["good"] is Mark.FAILED


def test_meson_lists_its_tests_and_a_new_one_renames_no_other(tmp_path):
    build = "project('p')\nsh = find_program('sh')\ntest('good', sh, args: ['-c', ':'])\n"
    build += "test('in a suite', sh, args: ['-c', 'echo hi'], suite: 'quick')\n"
    build += "test('tap', sh, args: files('tests/tap.sh'), protocol: 'tap')\n"
    files = {"meson.build": build, "tests/tap.sh": "echo 1..1; echo not ok 1 red\n"}
    world, policy = set_up(tmp_path, "meson", files, "--no-check")
    run(world, policy["workspace"]["cache"]["run"], "cache")
    before = run(world, policy["gates"][0]["run"], "before")
    assert marks(before) == {"good": Mark.PASSED, "red": Mark.FAILED}

    failed = [case for case in before.cases if case.failed]
    [chosen] = selection.without(policy["gates"][0]["run"], failed, before)
    rest = run(world, with_arguments(policy["gates"][0]["run"], chosen.arguments), "rest")
    assert marks(rest) == {"good": Mark.PASSED}
    assert sorted(case.printed for case in rest.cases) == [Printed.NOTHING, Printed.SOMETHING]

    world.write({"tests/tap.sh": "echo 1..2; echo ok 1 new; echo ok 2 red\n"})
    after = run(world, policy["gates"][0]["run"], "after")
    assert (after.failed, compare(before, after).lost) == (False, [])


@pytest.mark.parametrize(
    ("name", "files", "module", "cause"),
    [
        ("go", {"b/b_test.go": "package b\nvar x = nope\n"}, "example.com/m/b", "undefined: nope"),
        ("unittest", {"tests/test_b.py": "import unittest, nope\n"}, "test_b", "named 'nope'"),
        ("jest", {"test/b.test.js": "require('nope')\n"}, "test/b.test.js", "find module 'nope'"),
        ("ava", {"test/b.test.js": "require('nope')\n"}, "test/b.test.js", "find module 'nope'"),
    ],
)
def test_a_module_that_does_not_load_is_not_a_test(tmp_path, name, files, module, cause):
    world, policy = set_up(tmp_path, STACKS[name].program, STACKS[name].files | files, "--no-check")
    listing = run(world, policy["gates"][0]["run"], "report")
    [unloaded] = [case for case in listing.cases if case.mark is Mark.UNLOADED]
    assert unloaded.file == module and cause in unloaded.failure.text
    assert sum(case.mark is Mark.FAILED for case in listing.cases) == 1


def test_a_panic_is_a_crash_since_it_hides_the_later_tests(tmp_path):
    files = STACKS["go"].files | {"a.go": "package m\nfunc A() { panic(1) }\n"}
    world, policy = set_up(tmp_path, "go", files, "--no-check")
    listing = run(world, policy["gates"][0]["run"], "report")
    [good] = [case for case in listing.cases if case.name == "Test_good"]
    assert (listing.crashed, good.failure.type, good.failure.message) == (True, "panic", "1")


def test_a_doc_test_that_moves_is_the_same_test(tmp_path):
    manifest = '[package]\nname = "m"\nversion = "0.1.0"\n[lib]\ntest = false\n'
    code = "/// ```no_run\n/// ```\npub fn a() {}\n"
    world, policy = set_up(
        tmp_path, "cargo", {"Cargo.toml": manifest, "src/lib.rs": code}, "--no-check"
    )
    before = run(world, policy["gates"][0]["run"], "before")
    world.write({"src/lib.rs": f"\n\n{code}"})
    assert len(before.cases) == 1 and run(world, policy["gates"][0]["run"], "after") == before


@pytest.mark.parametrize(
    ("program", "files", "command"),
    [
        ("bats", STACKS["bats"].files, 'bats --formatter junit test > "$CYCLEGATE_REPORT"'),
        ("bats", STACKS["bats"].files, 'bats --tap test > "$CYCLEGATE_REPORT"'),
        ("node", STACKS["node"].files, "node --test --test-reporter=tap test/"),
    ],
)
def test_a_runners_other_formats_give_the_same_tests(tmp_path, program, files, command):
    world, _ = set_up(tmp_path, program, files, "--no-check")
    assert marks(run(world, command, "report")) == {
        "good": Mark.PASSED,
        "idle": Mark.SKIPPED,
        "red": Mark.FAILED,
        "apart": Mark.PASSED,
    }


def test_mavens_reports_are_copied_without_overwriting_each_other(tmp_path):
    report = "<testsuite name='A'><testcase name='{}'/></testsuite>"
    files = {
        "pom.xml": "",
        "mvnw": "",
        "one/target/surefire-reports/TEST-A.xml": report.format("good"),
        "t w o/target/surefire-reports/TEST-A.xml": report.format("apart"),
    }
    world, policy = set_up(tmp_path, "tar", files, "--no-check")
    (world.root / "mvnw").chmod(0o755)
    run(world, policy["gates"][0]["run"], "report")
    copies = [path.read_bytes() for path in (tmp_path / "report").rglob("*.xml")]
    assert set(marks(parse_report(*copies).listing)) == {"good", "apart"}

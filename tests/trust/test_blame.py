import pytest

from cyclegate.trust import blame
from cyclegate.trust.blame import Fault, Run, fault_of, filled_the_disk, may_rerun
from cyclegate.trust.changes import FILE, Change, Entry
from cyclegate.trust.single_runner import single_runner, with_arguments
from cyclegate.trust.verdicts import Result, verdict_of_exit


def run(exit, *, name="tests", tests=None):
    verdict = verdict_of_exit(exit)
    return Run(Result(name=name, verdict=verdict, exit=exit, seconds=1, tests=tests))


def junit(failed="", passed="ok", *, exit=None, complete=True):
    failed, passed = frozenset(failed.split()), frozenset(passed.split())
    code = int(bool(failed)) if exit is None else exit
    ran = run(code, tests=len(failed | passed))
    return ran._replace(failed=failed, passed=passed, is_complete=complete)


def findings(*texts):
    return run(1)._replace(failed=frozenset(texts), gives_verdict=True)


PASS, FAIL, KILLED = run(0), run(1), run(137)


@pytest.mark.parametrize(
    ("work", "base", "new", "verified"),
    [
        (FAIL, PASS, "WORK", "WORK"),
        (FAIL, None, "WORK", "WORK"),
        (FAIL, FAIL, "BOTH_FAIL", "BOTH_FAIL"),
        (FAIL, KILLED, "BOTH_FAIL", "BOTH_FAIL"),
        (FAIL, junit("a"), "BOTH_FAIL", "BOTH_FAIL"),
        (junit("a"), FAIL, "BOTH_FAIL", "BOTH_FAIL"),
        (junit("a"), junit("a b"), "BASE", "BASE"),
        (junit("a"), junit("a", complete=False), "BOTH_FAIL", "BOTH_FAIL"),
        (junit("a", complete=False), junit("a"), "BOTH_FAIL", "BOTH_FAIL"),
        (junit(exit=1), junit("a"), "BOTH_FAIL", "BOTH_FAIL"),
        (junit("a b"), junit("a", "b"), "WORK", "WORK"),
        (junit("a b"), junit("a", "b", complete=False), "WORK", "WORK"),
        (junit("a new"), junit("a"), "WORK", "BOTH_FAIL"),
        (junit("a new"), junit("a", complete=False), "BOTH_FAIL", "BOTH_FAIL"),
        (junit("new"), junit("", "", exit=5, complete=False), "WORK", "BOTH_FAIL"),
        (findings("x", "y"), findings("x"), "WORK", "BOTH_FAIL"),
        (findings("x"), findings("x"), "BOTH_FAIL", "BOTH_FAIL"),
    ],
)
def test_the_fault_for_new_and_for_verified_work(work, base, new, verified):
    found = [fault_of(work, base, was_verified=flag) for flag in (False, True)]
    assert found == [Fault[new], Fault[verified]]


@pytest.mark.parametrize(
    ("work", "base", "tolerated"),
    [
        (junit("a"), junit("a b"), True),
        (junit("a b"), junit("a"), False),
        (junit("a", exit=2), junit("a"), False),
        (junit("a", exit=137), junit("a", exit=137), False),
        (junit("a", complete=False), junit("a"), False),
        (junit("a"), junit("a", complete=False), False),
        (junit("a", ""), junit("a", ""), False),
        (junit(exit=1), junit(exit=1), False),
        (FAIL, FAIL, False),
    ],
)
def test_only_known_failures_in_complete_reports_are_tolerated(work, base, tolerated):
    assert (bool(work.failed) and blame.known_failures(work, base) == work.failed) is tolerated
    if not work.failed <= base.failed:
        assert not blame.has_only_known_failures(work, base)


def test_a_test_has_failed_on_the_base_only_if_it_did_twice():
    base = blame.repeatable(junit("old a", "b"), junit("old b", "a"))
    assert (base.failed, base.passed) == ({"old"}, {"a", "b"})
    assert blame.repeatable(FAIL, PASS).passes


def passes_may_excuse(failed, base, changes):
    return may_rerun(failed, base) and not blame.touched_tests(failed, changes)


FLAKE = junit("t.test_a.x", "t.test_b.y")
GREEN, RED = junit("", "t.test_a.x t.test_b.y"), junit("t.test_a.x", "t.test_b.y")


@pytest.mark.parametrize(
    ("failed", "base", "path", "excused"),
    [
        (FAIL, None, "src/a.py", True),
        (FAIL, None, "+tests/test_new.py", False),
        (FAIL, None, "features/login.feature", False),
        (FAIL, None, "pkg/test2.py", False),
        (run(1, name="criterion"), None, "src/a.py", False),
        (findings(), None, "src/a.py", False),
        (FLAKE, GREEN, "src/a.py", True),
        (FLAKE, GREEN, "t/test_b.py", True),
        (FLAKE, GREEN, "+t/test_c.py", True),
        (FLAKE, GREEN, "t/test_a.py", False),
        (FLAKE, GREEN, "t/conftest.py", False),
        (FLAKE, junit("", "t.test_b.y"), "src/a.py", False),
        (FLAKE, RED, "src/a.py", True),
        (FLAKE, KILLED, "src/a.py", False),
    ],
)
def test_what_a_rerun_may_excuse(failed, base, path, excused):
    """A path with a + is added, and any other is changed."""
    old = None if path.startswith("+") else Entry(FILE, "old")
    changes = [Change(path.lstrip("+"), old, Entry(FILE, "new"))]
    assert passes_may_excuse(failed, base, changes) is excused


@pytest.mark.parametrize(
    ("test", "path", "excused"),
    [
        ("src/calc.test.js:adds", "src/calc.js", True),
        ("calc.adds", "src/calc.py", True),
        ("src/calc.test.js:adds", "src/calc.test.js", False),
        ("src/calc.js:adds", "src/calc.js", False),
        ("pkg.calc.add", "src/pkg/calc.py", False),
        ("calc.add", "calc.py", False),
        ("calc::tests::adds", "src/calc.rs", False),
    ],
)
def test_a_change_to_the_code_is_not_a_change_to_its_namesake_test(test, path, excused):
    changes = [Change(path, Entry(FILE, "old"), Entry(FILE, "new"))]
    assert passes_may_excuse(junit(test), junit("", test), changes) is excused


def test_a_tolerated_failure_does_not_stop_a_rerun():
    assert may_rerun(junit("old flaky"), junit("old", "flaky"))


FILES = {
    "one.sh": b"#!/bin/sh\n# Run the tests; that's all\nset -e\nexec pytest\n",
    "two": b"#!/usr/bin/env bash\npytest\nmypy\n",
    "loop.sh": b"sh loop.sh\n",
    "bare.sh": b"pytest && mypy\n",
    "run.py": b"import a\nimport b\n",
    "package.json": b'{"scripts": {"test": "jest", "all": "jest && tsc", "e": "x", "poste": "y"}}',
    "web/package.json": b'{"scripts": {"test": "jest && tsc"}}',
}
SINGLE = ['pytest --junitxml="$R"', ("pytest", "-q"), "cd a && X=1 pytest", "sh one.sh", "./one.sh"]
SINGLE += ["python run.py", "npm test -- --ci", "sh -c 'pytest -q'", "npx vitest run"]
SINGLE += ['mkdir -p out && pytest; code=$?; echo done; cp out/a.xml "$R"; exit $code']
SINGLE += ["mvn test && find . -name 'TEST-*' -exec cp -t $R {} +", "cat a.xml > $R; exit 1"]
SINGLE += ["pnpm exec vitest --run", "node --run test", "pytest -k 'a and (b or c)'"]
SINGLE += ["$PYTHON -m pytest", "$HOME/bin/pytest"]
SEVERAL = ["pytest && mypy", "pytest; mypy", "pytest | tee x", "env sh -c 'pytest && mypy'"]
SEVERAL += ["./two", "bash two", "sh missing.sh", "sh loop.sh", "make test", "uv run tox"]
SEVERAL += ["npm run all", "npm run e", "npm run unknown", "cd web && npm test"]
SEVERAL += ["npm --prefix web test", "pnpm -r test", "pytest && exit 1", "./gradlew test"]
SEVERAL += ["pytest && find . -exec mypy {} +", 'pytest && exit "$(lint)"']
SEVERAL += ["node --run all", "./bare.sh", ". ./bare.sh", "$CHECKS", "pdm run all", "npx run-p a b"]
SEVERAL += ["flock lock -c 'pytest && mypy'", "nix-shell --run 'pytest; mypy'", "pnpm -r exec jest"]


@pytest.mark.parametrize("command", SINGLE + SEVERAL, ids=str)
def test_a_chain_is_found_wherever_it_is_written(command):
    assert bool(single_runner(command, FILES.get)) is (command in SINGLE)


@pytest.mark.parametrize(
    ("command", "arguments", "after", "expected"),
    [
        (("go", "test"), ["-skip=^(a b)$"], "", "go test '-skip=^(a b)$'"),
        (
            "cd a && ctest -L 'x;y' 2>&1; exit $?",
            ["-E"],
            "",
            "cd a && ctest -L 'x;y' 2>&1 -E ; exit $?",
        ),
        ("npm test", ["-t"], "", "npm test -- -t"),
        ("npm test -- --ci", ["-t"], "", "npm test -- --ci -t"),
        ("cargo test -- --nocapture", ["--", "a"], "", "cargo test -- --nocapture a"),
        ("node --test --test-only a.js", ["-p"], "--test", "node --test -p --test-only a.js"),
    ],
)
def test_arguments_go_to_the_runner(command, arguments, after, expected):
    assert with_arguments(command, arguments, after).strip() == expected


@pytest.mark.parametrize(
    ("size", "free_before", "freed", "blamed"),
    [(100, 50, 49, True), (100, 5, 5, False), (100, 50, 10, False), (2**40, 2**31, 2**31, True)],
)
def test_a_build_filled_the_disk_only_if_it_had_room_and_used_it(size, free_before, freed, blamed):
    assert filled_the_disk(size, free_before, freed) is blamed

import pytest

from cyclegate.trust.early_stops import why_incomplete, without_early_stop
from cyclegate.trust.junit import Case, Listing, Mark
from cyclegate.trust.reports import parse_report

PASSED = Listing((Case(label="a"),))
FAILED = Listing((Case(label="a", mark=Mark.FAILED),), failed=True)
UNLOADED = Listing((Case(label="a", suite="pytest", mark=Mark.UNLOADED),), failed=True)


def with_empty_file(inside):
    suites = f"<testsuite><testcase name='a'>{inside}</testcase></testsuite><testsuite name='b'/>"
    return parse_report(f"<testsuites name='vitest tests'>{suites}</testsuites>".encode()).listing


@pytest.mark.parametrize(
    ("listing", "code", "command", "output", "is_complete"),
    [
        (PASSED, 0, "pytest -x", "", True),
        (PASSED, 1, "pytest -x && mypy", "", True),
        (FAILED, 1, "pytest", "1 failed", True),
        (FAILED, 2, "make test", "", True),
        (UNLOADED, 1, "pytest --continue-on-collection-errors", "", True),
        (UNLOADED, 2, "pytest", "", False),
        (FAILED, 1, "pytest -x", "", False),
        (with_empty_file("<failure/>"), 1, "vitest run", "", False),
        (with_empty_file("<failure/>"), 1, "vitest run --bail=0", "", True),
        (with_empty_file(""), 0, "vitest run", "", True),
        (FAILED, 8, "ctest --stop-on-failure", "", False),
        (PASSED, 124, "timeout 9 pytest", "", False),
        (Listing(gap="totals"), 0, "pytest", "", False),
        (FAILED, 1, "sh t", "F\n\x1b[31m!!!! stopping after 1 failures !!!!\x1b[0m\n", False),
        (PASSED, 2, "sh t", "!!!! KeyboardInterrupt !!!!\n", False),
        (PASSED, 3, "sh t", "INTERNALERROR> Traceback\n", False),
        (FAILED, 1, "npm test", "Test Suites: 1 failed, 1 of 2 total\n", False),
        (FAILED, 1, "npm test", "Test Suites: 1 failed, 1 passed, 2 total\n", True),
        (FAILED, 1, "npm test", "Test Suites: 1 failed, 1 skipped, 1 passed, 2 of 3 total\n", True),
        (FAILED, 1, "npm test", "Test Suites: 1 failed, 1 skipped, 1 of 3 total\n", False),
        (PASSED, 0, "pytest", "!!!! _pytest.outcomes.Exit: enough !!!!\n", False),
        (FAILED, 100, "cargo nextest run", "2/5 tests were not run due to test failure\n", False),
        (FAILED, 1, "mvn test", "[INFO] web ........ SKIPPED\n", False),
    ],
)
def test_a_run_that_stopped_early_is_incomplete(listing, code, command, output, is_complete):
    assert (not why_incomplete(listing, code, command, output)) is is_complete


@pytest.mark.parametrize(
    ("command", "without"),
    [
        ("pytest -x tests", "pytest tests"),
        ("python -m pytest tests -xq", "python -m pytest tests -q"),
        ("pytest --maxfail=3 --exitfirst", "pytest"),
        ("jest --bail --ci", "jest --ci"),
        ("vitest run --bail 1", "vitest run"),
        ("py.test -x", "py.test"),
        ("rspec --fail-fast=3", "rspec"),
        ("playwright test --max-failures=2", "playwright test"),
        ("phpunit --stop-on-defect --stop-on-error", "phpunit"),
        ("mvn test -Dsurefire.skipAfterFailureCount=1", "mvn test"),
        ("gotestsum -- -failfast ./...", "gotestsum -- ./..."),
        ("pytest --maxfail=0 -rx; jest --bail=0", None),
        ("sh -x t.sh && pytest && test -x a", None),
    ],
)
def test_only_the_options_that_stop_a_runner_are_removed(command, without):
    assert without_early_stop(command) == (without or command)

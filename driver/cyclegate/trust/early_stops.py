"""Telling whether a test runner stopped before it had listed every test.

A JUnit report rarely says so itself, so the command and the end of its output are evidence too.
"""

import re

from cyclegate.trust.junit import Listing, Mark

PYTEST_KEEPS_GOING = "--continue-on-collection-errors --maxfail=0"

_TIMEOUT_EXIT = 124
_STOP_OPTION = (
    r" (--(exitfirst|stop-on-failure|fail-fast|gtest_fail_fast)|--?failfast"
    r"|--(maxfail|bail)([= ][1-9]\d*|(?![= ]0)))(?![\w=-])"
)
_PYTEST_X = r"(\bpytest\b[^;&|\n]*? )-([qvsl]*)x([qvsl]*)(?![\w-])"
_STOP_MESSAGE = (
    r"(?m)^!{3,} (.*(?:Interrupt|stopping after|Exit).*?) !{3,}$"  # pytest
    r"|^(INTERNALERROR)>"
    r"|^(Test Suites: .* \d+ of \d+ total)"  # jest
    r"|^\[INFO\] (.* SKIPPED)$|(The forked VM terminated)"  # Maven
)


def why_incomplete(listing: Listing, code: int, command: str, output: str) -> str:
    """Say why a run's report may not list every test, or return "" if nothing suggests that."""
    if listing.gap:
        return listing.gap
    if code == _TIMEOUT_EXIT:
        return "it ran out of time"
    if code == 0 and not listing.failed:
        return ""
    if said := re.search(_STOP_MESSAGE, re.sub(r"\x1b\[[\d;]*m", "", output)):
        return f"it stopped early ({next(filter(None, said.groups()))})"
    if listing.failed and without_early_stop(command) != command:
        return "its command stops at a failure"
    marks = {case.mark for case in listing.cases if case.suite == "pytest"}
    only_collected = marks - {Mark.SKIPPED} == {Mark.UNLOADED}
    if only_collected and "--continue-on-collection-errors" not in command:
        return "pytest stopped at a module that didn't load"
    return ""


def without_early_stop(command: str) -> str:
    """Remove from a shell command the options that make a runner stop at a failure."""

    def without_x(match: re.Match[str]) -> str:
        others = match[2] + match[3]
        return f"{match[1]}-{others}" if others else match[1].rstrip()

    return re.sub(_PYTEST_X, without_x, re.sub(_STOP_OPTION, "", command))

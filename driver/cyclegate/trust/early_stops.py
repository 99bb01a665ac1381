"""Decides whether a test runner stopped before it had listed every test."""

import re

from cyclegate.text import without_colours
from cyclegate.trust.junit import Listing, Mark

PYTEST_KEEPS_GOING = "--continue-on-collection-errors --maxfail=0"

_TIMEOUT_EXIT = 124
_STOP_OPTION = (
    r" (--(exitfirst|stop-on-(failure|error|defect)|gtest_fail_fast)|--?failfast"
    r"|--(maxfail|max-failures|fail-fast|bail)([= ][1-9]\d*|(?![= ]0))"
    r"|-Dsurefire\.skipAfterFailureCount=[1-9]\d*)(?![\w=-])"
)
_PYTEST_X = r"(\bpy\.?test\b[^;&|\n]*? )-([qvsl]*)x([qvsl]*)(?![\w-])"
_PYTEST_EXIT = r"(?m)^!{3,} _pytest\.outcomes\.Exit"
_STOP_MESSAGE = (
    r"(?m)^!{3,} (.*(?:Interrupt|stopping after|Exit).*?) !{3,}$"  # pytest
    r"|^(INTERNALERROR)>"
    r"|(tests? (?:was|were) not run due to)"  # nextest
    r"|^\[INFO\] (.* SKIPPED)$|(The forked VM terminated)"  # Maven
)
_JEST_SUMMARY = r"(?m)^Test Suites: (?:\d+ failed, )?(?:(\d+) skipped, )?.*?(\d+) of (\d+) total"


def why_incomplete(listing: Listing, code: int, command: str, output: str) -> str:
    """Return why a run's report may not list every test, or "" if nothing suggests that.

    A JUnit report rarely says so itself, so the rest of the run is evidence too.

    Args:
        listing: What the report lists.
        code: The run's exit code.
        command: Its command, as shell text.
        output: The end of what it printed.
    """
    if listing.gap:
        return listing.gap
    if code == _TIMEOUT_EXIT:
        return "it ran out of time"
    output = without_colours(output)
    if code == 0 and not listing.failed and not re.search(_PYTEST_EXIT, output):
        return ""
    if listing.empty_files and not re.search(r"--bail[= ]0", command):
        return f"{listing.empty_files[0]} didn't run"
    if said := re.search(_STOP_MESSAGE, output):
        return f"it stopped early ({next(filter(None, said.groups()))})"
    for summary in re.finditer(_JEST_SUMMARY, output):
        skipped, ran, total = map(float, summary.groups("0"))
        if skipped + ran < total:
            return f"it stopped early ({summary[0]})"
    if listing.failed and without_early_stop(command) != command:
        return "its command stops at a failure"
    marks = {case.mark for case in listing.cases if case.suite == "pytest"}
    only_collected = marks - {Mark.SKIPPED} == {Mark.UNLOADED}
    if only_collected and "--continue-on-collection-errors" not in command:
        return "pytest stopped at a module that didn't load"
    return ""


def without_early_stop(command: str) -> str:
    """Return a shell command without the options that make a runner stop at a failure."""

    def without_x(match: re.Match[str]) -> str:
        others = match[2] + match[3]
        return f"{match[1]}-{others}" if others else match[1].rstrip()

    return re.sub(_PYTEST_X, without_x, re.sub(_STOP_OPTION, "", command))

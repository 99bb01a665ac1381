"""Reads what Python's unittest prints with ``-v``, as Django's runner does with ``-v 2``.

The tests' own output is mixed into the progress lines, so failures are read from the summary.
"""

import re
from collections import defaultdict

from cyclegate.trust.junit import Case, Failure, Listing, Mark
from cyclegate.trust.runners.failures import UNFINISHED, describe, failure_of, joined

_ID = r"(?P<name>\w\S*) \((?P<owner>[\w.<>]*)\)"
# A docstring's first line comes between the id and the dots, and other output may precede the id.
_START = re.compile(
    rf"^(?:(?:\S.*\W(?=test\w* \())??{_ID}(?:\n.*?)??|(?P<file>.+)\nDoctest: .*?) \.\.\. ",
    re.MULTILINE,
)
_SUMMARY = re.compile(r"^={70}\n(?=(?:ERROR|FAIL|UNEXPECTED SUCCESS): )", re.MULTILINE)
_HEADING = re.compile(rf"[A-Z ]+: (?:{_ID}|(?P<file>.+))")
_TOTAL = re.compile(r"^-{70}\nRan (\d+) tests? in [\d.]+s$", re.MULTILINE)
_NOT_RUN = re.compile(r"(?m)(?<!\.\.\. )(skipped (['\"]).*\2|expected failure)$")
_RULE = "-" * 70
_LOADER = "unittest.loader."
_SET_UP = ("setUpClass", "setUpModule")
_TEAR_DOWN = ("tearDownClass", "tearDownModule")


def read(text: str) -> Listing | None:
    # A command may run unittest several times, and a test may run it too, perhaps without -v.
    *finished, rest = _TOTAL.split(text)
    progress = ""
    failures: dict[tuple[str, str], list[Failure]] = defaultdict(list)
    for run in finished[::2]:
        lines, *reports = _SUMMARY.split(run)
        progress += lines
        for report in reports:
            if heading := _HEADING.match(report):
                failures[_test(heading)].append(_failure(report.partition(f"{_RULE}\n")[2]))

    started, unfinished = _started(progress), _started(rest)
    if not started and not unfinished:
        return None
    if unfinished:
        failures[unfinished[-1][0]].append(failure_of(message=UNFINISHED))
    # A class that can't be set up has no progress line.
    broken = [(test, Mark.FAILED) for test in failures if test[1] in _SET_UP]
    cases = tuple(
        _case(*test, Mark.FAILED, joined(failures[test]))
        if test in failures
        else _case(*test, mark)
        for test, mark in [*started, *unfinished, *broken]
    )
    counted = int(finished[-1]) if finished else 0
    gap = f"unittest counts {counted:,} tests and lists {len(cases):,}"
    crashed = bool(unfinished) or any(name in _TEAR_DOWN for _, name in failures)
    failed = crashed or any(case.failed for case in cases)
    return Listing(cases, failed, gap if len(cases) < counted else "", crashed=crashed)


def _started(progress: str) -> list[tuple[tuple[str, str], Mark]]:
    """Return each test that began, and whether it was skipped."""
    starts = list(_START.finditer(progress))
    ends = [start.start() for start in starts[1:]] + [len(progress)]
    tests = []
    for start, end in zip(starts, ends, strict=False):
        is_skipped = _NOT_RUN.search(progress[start.end() : end])
        tests.append((_test(start), Mark.SKIPPED if is_skipped else Mark.PASSED))
    return tests


def _test(match: re.Match[str]) -> tuple[str, str]:
    """Return a test's class and name. Since Python 3.11, the brackets repeat the name."""
    if not match["name"]:
        return "", match["file"]
    return match["owner"].removesuffix(f".{match['name']}"), match["name"]


def _case(owner: str, name: str, mark: Mark, failure: Failure | None = None) -> Case:
    module = name if owner.startswith(_LOADER) else owner if name in _SET_UP else ""
    if module and mark is Mark.FAILED:
        return Case(label=module, name=module, file=module, mark=Mark.UNLOADED, failure=failure)
    label = f"{owner}.{name}".lstrip(".")
    return Case(label=label, classname=owner, name=name, mark=mark, failure=failure)


def _failure(text: str) -> Failure:
    """Describe the last traceback, whose exception is the one that ended the test."""
    last = text.rpartition("Traceback (most recent call last):\n")[2]
    if raised := re.search(r"(?m)^([\w.]+)(?:: (.*))?$", last):
        return failure_of(type=raised[1], message=raised[2] or "", text=text.strip())
    return describe(text)

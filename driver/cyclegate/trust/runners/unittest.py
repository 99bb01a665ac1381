"""Reads what Python's unittest prints with ``-v``, as Django's runner does with ``-v 2``.

The tests' own output is mixed into the progress lines, so failures are read from the summary.
"""

import re

from cyclegate.trust.junit import Case, Failure, Listing, Mark
from cyclegate.trust.runners.failures import UNFINISHED, describe, failure_of

_ID = r"(?P<name>\S+) \((?P<owner>[\w.<>]*)\)"
# A docstring's first line comes between the id and the dots.
_START = re.compile(rf"^(?:{_ID}(?:\n.*?)??|(?P<file>.+)\nDoctest: .*?) \.\.\. ", re.MULTILINE)
_SUMMARY = re.compile(r"^={70}\n(?=(?:ERROR|FAIL|UNEXPECTED SUCCESS): )", re.MULTILINE)
_HEADING = re.compile(rf"[A-Z ]+: (?:{_ID}|(?P<file>.+))")
_TOTAL = re.compile(r"^-{70}\nRan (\d+) tests? in [\d.]+s$", re.MULTILINE)
_NOT_RUN = re.compile(r"(?m)(?<!\.\.\. )(skipped (['\"]).*\2|expected failure)$")
_RULE = "-" * 70
_LOADER = "unittest.loader."
_SET_UP = ("setUpClass", "setUpModule")
_TEAR_DOWN = ("tearDownClass", "tearDownModule")


def read(text: str) -> Listing | None:
    *finished, rest = _TOTAL.split(text)
    cases: list[Case] = []
    gap = ""
    for run, count in zip(finished[::2], finished[1::2], strict=True):
        if not _START.search(run):
            return None  # It ran without -v.
        found = _finished(run)
        if len(found) < int(count):
            gap = f"unittest counts {int(count):,} tests and lists {len(found):,}"
        cases += found
    if unfinished := _started(rest):
        last = _case(*unfinished[-1][0], Mark.FAILED, failure_of(message=UNFINISHED))
        cases += [*(_case(*test, mark) for test, mark in unfinished[:-1]), last]
    if not cases:
        return None
    tests = tuple(case for case in cases if case.name not in _TEAR_DOWN)
    crashed = bool(unfinished) or len(tests) < len(cases)
    return Listing(tests, any(case.failed for case in cases), gap, crashed=crashed)


def _finished(run: str) -> list[Case]:
    progress, *reports = _SUMMARY.split(run)
    failures: dict[tuple[str, str], Failure] = {}
    for report in reports:
        if heading := _HEADING.match(report):
            failures.setdefault(_test(heading), _failure(report.partition(f"{_RULE}\n")[2]))
    started = _started(progress)
    # A class that can't be set up has no progress line.
    listed = {test for test, _ in started}
    started += [(test, Mark.FAILED) for test in failures if test not in listed]
    return [
        _case(*test, Mark.FAILED if test in failures else mark, failures.get(test))
        for test, mark in started
    ]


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

"""Reads the events of ``go test -json``."""

import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from cyclegate.trust.junit import Case, Failure, Listing, Mark
from cyclegate.trust.runners.failures import UNFINISHED, describe, failure_of

_MARKS = {"pass": Mark.PASSED, "skip": Mark.SKIPPED, "fail": Mark.FAILED}
_PROGRESS = re.compile(r" *(=== [A-Z]+ |--- (PASS|FAIL|SKIP): )")
_CRASH = re.compile(r"^(panic|fatal error): (.*?)( \[recovered.*\])?$", re.MULTILINE)
_BUILD_FAILED = re.compile(r"FAIL\t(\S+) \[(build|setup) failed\]")


class _Event(Struct, rename="pascal"):
    action: str
    package: str = ""
    test: str = ""
    output: str = ""


def _events(text: str) -> Iterator[_Event]:
    """Yield an event for each line. Before Go 1.24, the compiler's errors are plain text."""
    decoder = msgspec.json.Decoder(_Event)
    for line in text.split("\n"):
        try:
            yield decoder.decode(line)
        except (msgspec.MsgspecError, RecursionError):
            yield _Event("build-output", output=f"{line}\n")
            if failed := _BUILD_FAILED.match(line):
                yield _Event("fail", package=failed[1])


def read(text: str) -> Listing | None:
    if '"Action":"' not in text and not _BUILD_FAILED.search(text):
        return None
    marks: dict[tuple[str, str], Mark | None] = {}
    printed: dict[tuple[str, str], list[str]] = defaultdict(list)
    crashed = False
    for event in _events(text):
        key = event.package, event.test
        if event.action == "run":
            marks.setdefault(key, None)
        elif event.test and event.output.startswith(f"ok  \t{event.package}\t"):
            # The program exited with 0 during this test, and go is about to call that a pass.
            marks[key], crashed = Mark.FAILED, True
            printed[key].append(UNFINISHED)
        elif event.action in _MARKS and marks.get(key) is not Mark.FAILED:  # -count repeats tests.
            marks[key] = _MARKS[event.action]
        elif not _PROGRESS.match(event.output):
            printed[key].append(event.output)
    if not marks:
        return None

    cases = []
    with_tests = {package for package, test in marks if test}
    with_failure = {key[0] for key, mark in marks.items() if key[1] and mark is Mark.FAILED}
    for (package, test), mark in marks.items():
        output = "".join(printed[package, test])
        if test:
            crashed |= mark is None or (mark is Mark.FAILED and bool(_CRASH.search(output)))
            cases.append(_case(package, test, mark, output))
        elif mark is Mark.FAILED and package not in with_tests:
            cases.append(_unloaded(package, "".join(printed["", ""]) + output))
        elif mark is Mark.FAILED and package not in with_failure:
            crashed = True  # As when TestMain fails after the tests have passed.
    return Listing(tuple(cases), crashed or any(case.failed for case in cases), crashed=crashed)


def _case(package: str, test: str, mark: Mark | None, output: str) -> Case:
    if mark is None:
        mark, output = Mark.FAILED, output or UNFINISHED
    return Case(
        label=f"{package}.{test}",
        suite=package,
        classname=package,
        name=test,
        mark=mark,
        failure=_failure(output) if mark is Mark.FAILED else None,
    )


def _failure(output: str) -> Failure:
    if crash := _CRASH.search(output):
        return failure_of(type=crash[1], message=crash[2], text=output)
    # A line number changes with any edit above it, and isn't part of how the test failed.
    message = re.sub(r"^\S+\.go:\d+: ", "", output.strip().partition("\n")[0])
    return failure_of(message=message, text=output)


def _unloaded(package: str, output: str) -> Case:
    failure = describe(re.sub(r"(?m)^#.*\n", "", output))
    return Case(label=package, suite=package, file=package, mark=Mark.UNLOADED, failure=failure)


def as_text(text: str) -> str:
    """Return a run's output much as plain ``go test`` prints it, without the tests that passed."""
    if '"Action":"' not in text:
        return text
    events = list(_events(text))
    fine = {(e.package, e.test) for e in events if e.test and e.action in ("pass", "skip")}
    fine -= {(e.package, e.test) for e in events if e.action == "fail"}
    shown = (e.output for e in events if (e.package, e.test) not in fine)
    return "".join(output for output in shown if not output.startswith("=== "))

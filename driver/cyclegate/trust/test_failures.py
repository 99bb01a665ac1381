"""Classifies how a new test fails on the base, which predicts whether a correct fix will pass it.

Of 822 failing tests that models wrote from real bug reports, the maintainers' own fix passed:

- 64% of those that raised, in the project's code, an exception that the report names;
- 55% of those that failed an assertion;
- 13% of those that raised an exception that the report doesn't name;
- 10% of those that raised in their own code; and
- none of those that didn't load.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from enum import StrEnum

from msgspec import Struct

from cyclegate.trust.junit import Case, Failure, Mark

# An idle tick loads this module, so these are compiled only when they are used.
_EXCEPTION = (
    r"(?m)^(?:E +|Uncaught | *cause: )?"
    r"([\w.$]*(?:Error|Exception|Exit|Warning|StopIteration)|panic)\b(?=:|$| \[)"
    r"|^\S+\.py:\d+: ([A-Z]\w+)$"  # The last line of pytest's traceback names any other.
)
_ASSERTION = r"(?i)assert|expect\(|expectation|^Failed$|ComparisonFailure"
_FRAME = r'File "([^"]+)", line \d+|([^\s:()"\']+\.\w+):\d+'
_MISSING_NAME = (
    r"(?:cannot import name|No module named|has no attribute|keyword argument"  # Python
    r"|export named|exported member|Cannot find module"  # JavaScript and TypeScript
    r"|undefined:|no field or method|unknown field"  # Go
    r"|cannot find \w+|unresolved import|no \w+ named"  # Rust
    r"|undefined reference to|implicit declaration of function"  # C
    r") \W?([\w./:-]*\w)"
)
_KIND_OF_NAME = "function|method|class|helper|module|constant|option|field|type|called|named"
_ASKING = "add|implement|provide|export|expose|need|needs|want|no|missing|new"


class Manner(StrEnum):
    """The ways in which a new test can fail, from the most promising to the least."""

    NAMED_ERROR = "named-error"
    ASSERTION = "assertion"
    MISSING_FEATURE = "missing-feature"
    UNKNOWN = "unknown"
    UNNAMED_ERROR = "unnamed-error"
    OWN_ERROR = "own-error"
    NEVER_RAN = "never-ran"

    @property
    def is_doubtful(self) -> bool:
        return self in (Manner.UNNAMED_ERROR, Manner.OWN_ERROR)


class HowItFailed(Struct, frozen=True, omit_defaults=True):
    """The manner of a failure, with the exception or the missing name that it concerns."""

    manner: Manner = Manner.UNKNOWN
    name: str = ""

    def __str__(self) -> str:
        """Words to follow "The test"."""
        return {
            Manner.NAMED_ERROR: f"raises {self.name} in the project's code, as the report says",
            Manner.ASSERTION: "fails an assertion",
            Manner.MISSING_FEATURE: f"doesn't load without {self.name}, which the report asks for",
            Manner.UNKNOWN: "fails, but we can't tell how for this test runner",
            Manner.UNNAMED_ERROR: f"raises {self.name}, which the report doesn't name",
            Manner.OWN_ERROR: f"raises {self.name} in its own code",
            Manner.NEVER_RAN: "never ran: it doesn't parse, import or get its fixtures",
        }[self.manner]


def how_they_failed(
    cases: Sequence[Case], report: str, paths: Collection[str], is_test_side: Callable[[str], bool]
) -> HowItFailed:
    """Return the least promising manner in which these tests failed.

    Args:
        cases: The tests that newly fail.
        report: The text of the bug report.
        paths: The project's files, to tell its code from a library's in a traceback.
        is_test_side: Says whether one of those is a test or a test's helper.
    """
    found = []
    for case in cases:
        failure = case.failure or Failure()
        place = _deepest_file(failure.text, paths)
        is_in_project = None if place is None else not is_test_side(place)
        found.append(_how(case, failure, report, is_in_project))
    return max(found, key=lambda each: list(Manner).index(each.manner), default=HowItFailed())


def _how(case: Case, failure: Failure, report: str, is_in_project: bool | None) -> HowItFailed:
    """``is_in_project`` says where the exception was raised. None means that it is unknown."""
    exception = _exception(failure)
    is_named = bool(exception) and _mentions(report, exception)
    if case.mark is Mark.UNLOADED or failure.message.startswith("failed on setup"):
        missing = _missing_names(failure)
        if missing and all(_asks_for(report, name) for name in missing):
            return HowItFailed(Manner.MISSING_FEATURE, missing[0])
        if is_named and is_in_project:  # The bug strikes as the project is imported or set up.
            return HowItFailed(Manner.NAMED_ERROR, exception)
        # Some runners list a file that exits with an error, and say nothing of the cause.
        is_explained = exception or missing or failure.is_error
        if is_explained and not re.search(_ASSERTION, exception):
            return HowItFailed(Manner.NEVER_RAN)
    if not (exception or failure.message or failure.text):
        return HowItFailed()
    if not exception or re.search(_ASSERTION, exception):
        return HowItFailed(Manner.ASSERTION)
    if is_in_project is False:
        return HowItFailed(Manner.OWN_ERROR, exception)
    return HowItFailed(Manner.NAMED_ERROR if is_named else Manner.UNNAMED_ERROR, exception)


def _exception(failure: Failure) -> str:
    """Return the name of the exception that ended a test, or "" if it just reported a failure."""
    first_line = (failure.message or failure.text).partition("\n")[0]
    if re.match(r"assert |Error: expect\(", first_line):  # Neither pytest nor jest names these.
        return "AssertionError"
    if qualified := re.match(r"[a-z_][\w.<>]*\.([A-Z]\w*)(:|$)", first_line):
        return qualified[1]
    for text in (failure.type, first_line, failure.text):
        if matches := list(re.finditer(_EXCEPTION, text)):
            # Python prints the exceptions that led to this one first.
            last = matches[-1]
            return (last[1] or last[2]).rpartition(".")[2]
    return ""


def _deepest_file(traceback: str, paths: Collection[str]) -> str | None:
    """Return the project's file that was running when the exception was raised."""
    frames = [match[1] or match[2] for match in re.finditer(_FRAME, traceback)]
    if any(frame.endswith(".py") for frame in frames):  # Only Python prints the deepest one last.
        frames.reverse()
    names = {posixpath.basename(frame) for frame in frames}
    candidates = [path for path in paths if posixpath.basename(path) in names]
    for frame in frames:
        if re.search(r"(site|dist)-packages/|node_modules/|/lib/python\d", frame):
            continue
        # A frame may have an absolute path, or one that is relative to a subfolder.
        for path in sorted(candidates, key=len, reverse=True):
            if f"/{frame}".endswith(f"/{path}"):
                return path
        for path in candidates:
            if path.endswith(f"/{frame}"):
                return path
    return None


def _missing_names(failure: Failure) -> list[str]:
    found = re.findall(_MISSING_NAME, f"{failure.message}\n{failure.text}")
    return [re.split(r"[./:]", re.sub(r"\.[cm]?[jt]s$", "", name))[-1] for name in found]


def _mentions(report: str, exception: str) -> bool:
    if exception == "panic":
        return "panic" in report.lower()
    return bool(re.search(rf"\b{re.escape(exception)}\b", report))


def _asks_for(report: str, name: str) -> bool:
    """Return whether the report has a name as code. In "2 plus 3", plus is only a word."""
    word = re.escape(name)
    if not re.fullmatch(r"[a-z]+", name):
        return bool(re.search(rf"\b{word}\b", report))
    as_code = rf"(?:[`'\".]|import ){word}\b|\b{word}[(`]"
    as_request = rf"\b(?:{_ASKING}|{_KIND_OF_NAME})(?: an?| the)? {word}\b"
    described = rf"\b{word} (?:{_KIND_OF_NAME})\b"
    return bool(re.search(f"{as_code}|{as_request}|{described}", report, re.IGNORECASE))

"""Reads JUnit XML as test runners really write it.

The format has no standard, so this module handles each runner's quirks. The rest of the package
sees only a list of ``Case``.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import limits

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

SUITES = ("testsuites", "testsuite")
CUT = "\n[cyclegate cut the middle of this text]\n"
_FAILURE_CHARACTERS = 100_000
_FAILURES = ("failure", "error")
_RERUNS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
# XML allows few control characters, even as references, but runners copy them from a test's output.
_CONTROL = (
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#0*(?:[0-8]|1[124-9]|2\d|3[01]|6553[45]);|&#x0*(?i:[0-8bcef]|1[\da-f]|fff[ef]);"
)
_TOTALS = r"""(?imx) ^(?!.*\brunning\b).*? (?:
        \b\d+\ (?:tests?(?!\ from)|test\ cases?|assertions?|checks?|passed|failed|failures?)\b
        | \b(?:pass|passed|failed|failures|checks|assertions|tests\ run):\ *\d
        | \ball\ (?:\w+\ )?tests\ (?:have\ )?passed | \bno\ errors\ detected )"""
"""How Unity, GoogleTest, Catch2, doctest and most home-made test programs end their output."""
_CUT_BY_CTEST = "test output was removed since it exceeds"
_SKIPPED_STATUSES = {
    *("skip", "skipped", "disabled", "ignored", "suppressed", "excluded", "pending", "todo"),
    *("notrun", "notexecuted", "untested", "undefined", "inconclusive", "blocked"),
}
_FAILED_STATUSES = {
    *("fail", "failed", "failure", "error", "errored", "broken"),
    *("aborted", "crashed", "interrupted", "panicked", "timedout", "timeout"),
}


class Mark(IntEnum):
    """How a test ended, from best to worst."""

    PASSED = 0
    SKIPPED = 1
    FAILED = 2
    UNLOADED = 3
    """Not a test, but a module whose tests couldn't be collected."""


class Printed(IntEnum):
    """What a test printed. For a whole program, nothing else shows how far it got."""

    NOTHING = 0
    SOMETHING = 1
    TOTALS = 2
    TOO_MUCH = 3
    """The report has only a part of it."""


class Failure(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a test failed. If several of its parts or subtests did, each field has them all."""

    type: str = ""
    """The kind of exception, if the runner gives it."""
    message: str = ""
    text: str = ""
    """The details, such as a traceback. In a very long one, ``CUT`` replaces the middle."""
    is_error: bool = False
    """Whether the runner calls it an error, as opposed to a failed assertion."""

    @classmethod
    def of_parts(cls, parts: Sequence[Failure]) -> Failure | None:
        """Join the failures of one test. Returns None if there are none."""
        if not parts:
            return None
        return cls(
            type=_shortened("\n".join(part.type for part in parts).strip()),
            message=_shortened("\n".join(part.message for part in parts).strip()),
            text=_shortened("\n".join(part.text for part in parts).strip()),
            is_error=any(part.is_error for part in parts),
        )


def _shortened(text: str) -> str:
    if len(text) <= _FAILURE_CHARACTERS:
        return text
    half = (_FAILURE_CHARACTERS - len(CUT)) // 2
    return text[:half] + CUT + text[-half:]


class Case(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One occurrence of a test. Paths inside the workspace are relative, except in ``label``."""

    label: str
    """``classname.name`` as the report has it, for messages and ``acceptance.drops``."""
    suite: str = ""
    classname: str = ""
    name: str = ""
    file: str = ""
    """The test's file, if the report gives it. For a module that didn't load, the module."""
    mark: Mark = Mark.PASSED
    flaky: bool = False
    """Whether it passed only when the runner repeated it."""
    failure: Failure | None = None
    printed: Printed = Printed.NOTHING
    """Known only for a test that didn't fail, and whose report has its output."""

    @property
    def identity(self) -> tuple[str, str, str]:
        """What makes it the same test in another run."""
        return self.suite, self.classname, self.name

    @property
    def failed(self) -> bool:
        return self.mark >= Mark.FAILED


class Listing(Struct, frozen=True):
    """The tests in one run's JUnit files."""

    cases: tuple[Case, ...] = ()
    failed: bool = False
    """Whether a test failed, or a suite did outside any test."""
    gap: str = ""
    """Why tests may be missing from it. Empty if the list is complete."""
    todos: dict[str, int] = {}
    """How many cases in each suite look as if they passed, but are only jest's ``test.todo``."""
    crashed: bool = False
    """Whether the run failed outside its tests, or ended among them. That is never tolerated."""
    empty_files: tuple[str, ...] = ()
    """The files for which Vitest lists no test: it found none, or stopped before it got to them."""


def is_script(name: str) -> bool:
    """Return whether a name is that of a JavaScript or TypeScript file."""
    return bool(re.fullmatch(r"\S+\.[cm]?[jt]sx?", name))


def parse_xml(text: str) -> Element:
    """Return the root of an XML document, with no text but that of failures and output.

    Raises ValueError if the XML is malformed, is nested too deeply or has a DOCTYPE.
    """
    # These are imported late, because most checks write no XML.
    from xml.etree.ElementTree import TreeBuilder
    from xml.parsers import expat

    builder, depth, keeps_text = TreeBuilder(), 0, False

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, keeps_text
        keeps_text = tag in (*_FAILURES, "system-out")
        if (depth := depth + 1) > limits.NESTING:
            raise ValueError("it is nested too deeply")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth, keeps_text
        depth, keeps_text = depth - 1, False
        builder.end(tag)

    def add_text(text: str) -> None:
        if keeps_text:
            builder.data(text)

    def refuse_doctype(*_: object) -> None:
        raise ValueError("it has a DOCTYPE, which could expand without end")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.buffer_text = add_text, True
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(re.sub(_CONTROL, "\N{REPLACEMENT CHARACTER}", text), True)
    except expat.ExpatError as error:
        raise ValueError(str(error)) from None
    return builder.close()


def read_listing(documents: Sequence[Element], roots: Sequence[str] = ()) -> Listing:
    """Return the tests in the reports of one run.

    Args:
        documents: The root element of each report.
        roots: The paths at which the run may have seen its workspace. They are removed from ids.
    """
    paths = "|".join(map(re.escape, sorted(roots, key=len, reverse=True)))
    root = re.compile(rf"(?:{paths})(?:/|\b)" if roots else "$^")
    cases: list[Case] = []
    todos: Counter[str] = Counter()
    empty_files: list[str] = []
    failed, gap = False, ""
    for document in documents:
        runner = _runner(document)
        for path, suite in _suites(document, ()):
            own = [_case(each, path, runner, root) for each in suite.findall("testcase")]
            cases += _merge_reruns(own, runner)
            failed |= any(child.tag in _FAILURES for child in suite)
            gap = gap or _gap(suite, runner)
            if runner == "vitest" and suite.tag == "testsuite" and not len(suite):
                empty_files.append(suite.get("name", ""))
            if runner == "jest" and (tests := [case for case in own if case.mark < Mark.UNLOADED]):
                todos[tests[0].suite] += len(tests) - _number(suite, "tests", len(tests))
    failed |= any(case.failed for case in cases)
    return Listing(tuple(cases), failed, gap, dict(+todos), empty_files=tuple(empty_files))


def _runner(document: Element) -> str:
    """Return "pytest", "jest" or "vitest" if the report names its runner, and otherwise ""."""
    names = (each.get("name", "") for each in (document, *document[:1]))
    found = (re.fullmatch(r"(pytest)|(pytest|jest|vitest) tests", name) for name in names)
    return next((match[1] or match[2] for match in found if match), "")


def _suites(element: Element, above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Element]]:
    """Yield each element that may hold tests, with the names of the suites that lead to it."""
    path = (*above, element.get("name", "")) if element.tag == "testsuite" else above
    yield path, element
    for child in element:
        if child.tag != "testcase":
            yield from _suites(child, path)


def _case(element: Element, path: tuple[str, ...], runner: str, root: re.Pattern[str]) -> Case:
    label = ".".join(filter(None, map(element.get, ("classname", "name"))))
    texts = (" > ".join(path), *(element.get(key, "") for key in ("classname", "name", "file")))
    suite, classname, name, file = (root.sub("", text) for text in texts)
    if suite == classname and ":" in suite:  # Meson numbers the tests of a program that prints TAP.
        name = re.sub(r"^\d+ ", "", name)
    file = file or next(filter(is_script, (suite, classname)), "")
    case = Case(
        label=label,
        # jest-junit names a suite after its first test's `describe`, which a new test can change.
        suite=file if runner == "jest" else suite,
        classname=classname,
        name=name,
        file=file,
        mark=_mark(element),
        flaky=any(child.tag in _RERUNS[:2] for child in element),
    )
    output = element.findtext("system-out", "")
    if not case.failed:
        return replace(case, printed=_printed(output))
    # CTest says only "Failed", and the rest is in the test's output.
    parts = [_failure(child, output, root) for child in element if child.tag in _FAILURES]
    case = replace(case, failure=Failure.of_parts(parts))
    module = _unloaded_module(case, element)
    return replace(case, mark=Mark.UNLOADED, file=module) if module else case


def _printed(output: str) -> Printed:
    if not output.strip():
        return Printed.NOTHING
    if _CUT_BY_CTEST in output:
        return Printed.TOO_MUCH
    return Printed.TOTALS if re.search(_TOTALS, output) else Printed.SOMETHING


def _failure(element: Element, output: str, root: re.Pattern[str]) -> Failure:
    return Failure(
        type=element.get("type", ""),
        message=root.sub("", element.get("message", "")),
        text=root.sub("", element.text or output),
        is_error=element.tag == "error",
    )


def _mark(element: Element) -> Mark:
    statuses = {re.sub("[ _-]", "", element.get(key, "")).lower() for key in ("status", "result")}
    skipped = element.find("skipped")
    if skipped is not None and skipped.get("type") == "todo":
        return Mark.SKIPPED  # Node runs such a test, and ignores its failure.
    if skipped is not None and skipped.get("message") == "Unable to find executable":
        return Mark.FAILED  # CTest, for a test that wasn't built.
    if statuses & _FAILED_STATUSES or any(child.tag in _FAILURES for child in element):
        return Mark.FAILED
    return Mark.SKIPPED if skipped is not None or statuses & _SKIPPED_STATUSES else Mark.PASSED


def _unloaded_module(case: Case, element: Element) -> str:
    """Return the module that a failed case stands in for, or "" if the case is a real test."""
    if element.find("error[@message='collection failure']") is not None:  # pytest
        return case.label
    if is_script(case.name) and "status" not in element.attrib:  # vitest, jest and Node
        return case.name
    if case.name == "TestMain":  # gotestsum
        return case.suite
    if case.name in ("", "initializationError"):  # Surefire and Gradle
        return case.classname
    return ""


def _merge_reruns(cases: list[Case], runner: str) -> list[Case]:
    """Merge the entries of one suite that are the same test. Others count as often as they occur.

    pytest's ids are unique, and it lists a test again if its teardown fails. gotestsum and Gradle
    list each try of a test that they rerun, in a suite that is named after its package or class.
    """
    merged: list[Case] = []
    latest: dict[tuple[str, str, str], int] = {}
    for case in cases:
        index = latest.get(case.identity)
        may_be_rerun = case.suite == case.classname != case.file and case.name[:1].isalpha()
        if index is not None and (runner == "pytest" or case.mark is Mark.UNLOADED):
            both = merged[index], case
            failure = Failure.of_parts([each.failure for each in both if each.failure])
            merged[index] = replace(max(both, key=lambda each: each.mark), failure=failure)
        elif index is not None and may_be_rerun and merged[index].failed:
            if case.mark is Mark.PASSED:
                merged[index] = replace(case, flaky=True)
        else:
            latest[case.identity] = len(merged)
            merged.append(case)
    return merged


def _gap(suite: Element, runner: str) -> str:
    """Return why a suite may have tests that it doesn't list, or "" if its totals agree."""
    if suite.tag not in SUITES or runner == "pytest":  # pytest counts subtests that it never lists.
        return ""
    listed = sum(each.tag in ("testcase", *_RERUNS) for each in suite.iter())
    # Node counts a nested suite as a test, and Mocha doesn't list the tests that it skips.
    nested = len(suite.findall("testsuite")) if suite.tag == "testsuite" else 0
    counted = _number(suite, "tests")
    if counted - _number(suite, "skipped") > listed + nested:
        return f"its report counts {counted:,} tests and lists {listed:,}"
    return ""


def _number(element: Element, attribute: str, default: int = 0) -> int:
    text = element.get(attribute, "")
    return int(text) if text.isdecimal() else default

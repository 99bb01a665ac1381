"""What a check may write to ``$CYCLEGATE_REPORT``: JUnit XML, or a verdict with findings."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any
from xml.parsers import expat

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.config.patterns import fits
from cyclegate.errors import BadInput
from cyclegate.text import decode, listed
from cyclegate.trust.verdicts import Finding, Result, Verdict, may_continue, worst

REPORT = "CYCLEGATE_REPORT"


class Mark(IntEnum):
    """How a test ended. Of two tests with one name, the later mark here stands."""

    PASSED = 0
    SKIPPED = 1
    FAILED = 2
    UNLOADED = 3
    """Not a test, but a module whose tests couldn't be collected."""


class Report(Struct, frozen=True):
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    tests: Mapping[str, Mark] | None = None


def parse_report(data: bytes) -> Report:
    """Raises ValueError for anything that isn't a report."""
    try:
        text = decode(data, "the report").strip()
        return _junit(text) if text.startswith("<") else _json(text)
    except (BadInput, expat.ExpatError, msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _json(text: str) -> Report:
    class Document(Struct):
        verdict: Verdict
        findings: list[str | dict[str, Any]] = []

    document = msgspec.json.decode(text, type=Document)
    if len(document.findings) > limits.FINDINGS:
        # Ruling on the first few would pass the rest unread.
        verdict = worst(document.verdict, Verdict.FAIL)
        return Report(verdict, tuple(map(_finding, document.findings[: limits.FINDINGS])))
    return Report(document.verdict, tuple(map(_finding, document.findings)))


def _finding(given: str | dict[str, Any]) -> Finding:
    if isinstance(given, str):
        return Finding(text=given)
    fields = {name: value for name, value in given.items() if value is not None}
    fields.setdefault("text", msgspec.json.encode(given).decode())
    return msgspec.convert(fields, Finding)


def _junit(text: str) -> Report:
    tests: dict[str, Mark] = {}
    open_tags: list[tuple[str, str]] = []
    broken = False

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal broken
        if len(open_tags) >= limits.NESTING:
            raise ValueError("it is nested too deeply")
        if not open_tags and tag not in ("testsuites", "testsuite"):
            raise ValueError(f"<{tag}> isn't the root of a JUnit report")
        parent, name = open_tags[-1] if open_tags else ("", "")
        broken |= tag in ("failure", "error")
        if tag == "testcase":
            name = ".".join(filter(None, map(attributes.get, ("classname", "name"))))
            tests.setdefault(name, Mark.PASSED)
        elif parent == "testcase" and (mark := _mark(tag, attributes)):
            tests[name] = max(tests[name], mark)
        open_tags.append((tag, name))

    def refuse_doctype(*_: object) -> None:
        raise ValueError("it has a DOCTYPE, which could expand without end")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_tags.pop()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.Parse(text, True)
    passed = Verdict.PASS if Mark.PASSED in tests.values() else Verdict.UNSCORABLE
    return Report(Verdict.FAIL if broken else passed, tests=tests)


def _mark(tag: str, attributes: Mapping[str, str]) -> Mark | None:
    if tag == "error" and attributes.get("message") == "collection failure":
        return Mark.UNLOADED
    return {"failure": Mark.FAILED, "error": Mark.FAILED, "skipped": Mark.SKIPPED}.get(tag)


def combine(by_exit: Verdict, code: int, report: Report, chained: bool) -> Verdict:
    """A report can make a verdict worse than its exit code, never better.

    A check with findings exits 1, so that alone doesn't make them a failure. But after a chain of
    programs the 1 may be another's, and no ruling may pass that.
    """
    if report.verdict is Verdict.NEEDS_ADJUDICATION:
        if not report.findings:
            return worst(by_exit, Verdict.FAIL)
        if code == 1 and not chained:
            return report.verdict
    return worst(by_exit, report.verdict)


def lost_tests(
    before: Mapping[str, Mark], after: Mapping[str, Mark] | None, drops: Sequence[str]
) -> str | None:
    """Why this run can't pass: tests that ran before the work and don't pass now."""
    if after is None:
        return "it wrote no JUnit report, though it did before the work"
    lost = [
        name
        for name, mark in before.items()
        if mark is not Mark.SKIPPED
        and not _passes(name, mark, after)
        and not any(fits(pattern, name) for pattern in drops)
    ]
    if not lost:
        return None
    return f"these tests vanished or were skipped, and acceptance.drops lacks them: {listed(lost)}"


def _passes(name: str, before: Mark, after: Mapping[str, Mark]) -> bool:
    if before is not Mark.UNLOADED:
        return after.get(name) is Mark.PASSED
    inside = {mark for test, mark in after.items() if test.startswith(f"{name}.")}
    return inside == {Mark.PASSED}


def explain(verdict: Verdict, by_exit: Verdict, report: Report) -> str:
    """Say why a combined verdict is what it is, where the exit code alone doesn't."""
    if report.verdict is Verdict.NEEDS_ADJUDICATION and verdict is Verdict.FAIL:
        if report.findings:
            return "it has findings, but its exit code may be another program's; run it alone"
        return "its report asks for a ruling, and has no finding"
    if verdict is by_exit:
        return ""
    if report.tests is not None and verdict is Verdict.UNSCORABLE:
        return "its report has no test that ran"
    return "its report says so"


def require_junit(result: Result, report: Report | None) -> Result:
    """Fail a check that must write JUnit XML and didn't, whatever else it said in its favour."""
    if may_continue(result) and (report is None or report.tests is None):
        return replace(result, verdict=Verdict.FAIL, cause="it wrote no JUnit report")
    return result

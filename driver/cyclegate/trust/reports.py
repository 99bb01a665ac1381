"""Reads a check's account of its run: a list of tests, or a verdict with findings.

It is in the file or folder at ``$CYCLEGATE_REPORT``, or else in what the test runner printed.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.trust.junit import SUITES, Case, Listing, Mark, parse_xml, read_listing
from cyclegate.trust.runners import cargo, go, jest, tap, unittest
from cyclegate.trust.verdicts import Finding, Measurement, Result, Verdict, may_continue, worst

REPORT = "CYCLEGATE_REPORT"

_READERS = (jest.read, go.read, cargo.read, unittest.read, tap.read)
_FAILURES_SHOWN = 4
_CHARACTERS_SHOWN = 1000
_COLOUR = re.compile(r"\x1b(\[[\d;]*m|\(B)")


class Report(Struct, frozen=True):
    """A check's own account of its run."""

    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    listing: Listing | None = None
    gain: Measurement | None = None

    @property
    def tests(self) -> tuple[Case, ...] | None:
        """The tests, or None if this is a verdict."""
        return self.listing.cases if self.listing else None


def parse_report(*files: bytes, roots: Sequence[str] = ()) -> Report:
    """Parse a check's report.

    Args:
        files: The content of any number of JUnit files, or of one file of another kind.
        roots: The paths at which the check may have seen its workspace.

    Raises:
        ValueError: The files are in no known format. Its message gives the cause.
    """
    # A report quotes what the tests printed, which can be any bytes.
    texts = [data.decode(json.detect_encoding(data), "replace") for data in files]
    try:
        if len(texts) == 1 and not texts[0].lstrip().startswith("<"):
            return parse_output(texts[0], roots) or _parse_json(texts[0])
        return _parse_junit([text.strip() for text in texts], roots)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from None


def parse_output(output: str, roots: Sequence[str] = ()) -> Report | None:
    """Return the tests in a runner's own output, or None if it doesn't list any."""
    text = _COLOUR.sub("", output).replace("\r\n", "\n")
    for root in sorted(roots, key=len, reverse=True):
        text = text.replace(f"{root}/", "")
    for read in _READERS:
        if listing := read(text):
            return _of_listing(listing)
    return None


def readable(output: str) -> str:
    """Return a runner's output as a person would want to read it."""
    return go.as_text(output)


def unmentioned_failures(listing: Listing, output: str) -> str:
    """Describe the failed tests that a piece of output doesn't name."""
    failed = [case for case in listing.cases if case.failed and case.name not in output]
    parts = []
    for case in failed[:_FAILURES_SHOWN]:
        text = (case.failure.text or case.failure.message) if case.failure else ""
        parts.append(f"\ncyclegate: {case.label} failed.\n{text[:_CHARACTERS_SHOWN]}\n")
    return "".join(parts)


class _JsonReport(Struct):
    verdict: Verdict
    findings: list[str | dict[str, Any]] = []
    measurement: Any = None


def _parse_json(text: str) -> Report:
    document = msgspec.json.decode(text, type=_JsonReport)
    findings = tuple(map(_finding, document.findings[: limits.FINDINGS]))
    if len(document.findings) > limits.FINDINGS:
        # Ruling on the first few would pass the rest unread.
        return Report(worst(document.verdict, Verdict.FAIL), findings)
    return Report(document.verdict, findings, gain=_measurement(document.measurement))


def _measurement(given: object) -> Measurement | None:
    try:
        return msgspec.convert(given, Measurement)
    except msgspec.ValidationError:  # Another program's report may use the key for something else.
        return None


def _finding(given: str | dict[str, Any]) -> Finding:
    if isinstance(given, str):
        return Finding(text=given)
    fields = {name: value for name, value in given.items() if value is not None}
    fields.setdefault("text", msgspec.json.encode(given).decode())
    return msgspec.convert(fields, Finding)


def _parse_junit(texts: Sequence[str], roots: Sequence[str]) -> Report:
    # A folder of reports may hold other XML too, such as failsafe-summary.xml.
    documents = [document for document in map(parse_xml, texts) if document.tag in SUITES]
    if not documents:
        raise ValueError("its root is neither <testsuites> nor <testsuite>")
    return _of_listing(read_listing(documents, roots))


def _of_listing(listing: Listing) -> Report:
    if listing.failed:
        return Report(Verdict.FAIL, listing=listing)
    any_passed = any(case.mark is Mark.PASSED for case in listing.cases)
    return Report(Verdict.PASS if any_passed else Verdict.UNSCORABLE, listing=listing)


def combine(by_exit: Verdict, code: int, report: Report, chained: bool) -> Verdict:
    """Return a check's verdict. A report can make it worse than the exit code, and never better.

    The one exception is a check that exits 1 because it has findings, which waits for a ruling.

    Args:
        by_exit: The verdict that the exit code alone would give.
        code: The exit code.
        report: The check's report.
        chained: Whether the command runs several programs. If so, an exit code of 1 may come from
            another of them, and no ruling may override it.
    """
    if report.verdict is Verdict.NEEDS_ADJUDICATION:
        if not report.findings:
            return worst(by_exit, Verdict.FAIL)
        if code == 1 and not chained:
            return report.verdict
    return worst(by_exit, report.verdict)


def explain(verdict: Verdict, by_exit: Verdict, report: Report) -> str:
    """Return the cause of a ``verdict`` from ``combine``, or "" if the exit code explains it."""
    if report.verdict is Verdict.NEEDS_ADJUDICATION and verdict is Verdict.FAIL:
        if report.findings:
            return "it has findings, but its exit code may be another program's; run it alone"
        return "its report asks for a ruling, and has no finding"
    if verdict is by_exit:
        return ""
    if report.listing and report.listing.crashed:
        return "it ended before its tests did"
    if report.tests is not None and verdict is Verdict.UNSCORABLE:
        return "its report has no test that ran"
    return "its report says so"


def require_junit(result: Result, report: Report | None) -> Result:
    """Return the result of a check that must write JUnit XML: a failure, if it wrote none."""
    if may_continue(result) and (report is None or report.tests is None):
        return replace(result, verdict=Verdict.FAIL, cause="it wrote no JUnit report")
    return result

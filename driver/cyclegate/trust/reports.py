"""Reads what a check writes to ``$CYCLEGATE_REPORT``: JUnit XML, or a verdict with findings."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.text import decode
from cyclegate.trust.junit import SUITES, Case, Listing, Mark, parse_xml, read_listing
from cyclegate.trust.verdicts import Finding, Measurement, Result, Verdict, may_continue, worst

REPORT = "CYCLEGATE_REPORT"


class Report(Struct, frozen=True):
    """A check's own account of its run."""

    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    listing: Listing | None = None
    gain: Measurement | None = None

    @property
    def tests(self) -> tuple[Case, ...] | None:
        """The tests, or None if this isn't a JUnit report."""
        return self.listing.cases if self.listing else None


def parse_report(*files: bytes, roots: Sequence[str] = ()) -> Report:
    """Parse a check's report.

    Args:
        files: The content of one JSON file, or of any number of JUnit files.
        roots: The paths at which the check may have seen its workspace.

    Raises:
        ValueError: The files are neither. Its message gives the cause.
    """
    try:
        texts = [decode(data, "the report").strip() for data in files]
        if len(texts) == 1 and not texts[0].startswith("<"):
            return _parse_json(texts[0])
        return _parse_junit(texts, roots)
    except (BadInput, msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from None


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
    listing = read_listing(documents, roots)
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
    if report.tests is not None and verdict is Verdict.UNSCORABLE:
        return "its report has no test that ran"
    return "its report says so"


def require_junit(result: Result, report: Report | None) -> Result:
    """Return the result of a check that must write JUnit XML: a failure, if it wrote none."""
    if may_continue(result) and (report is None or report.tests is None):
        return replace(result, verdict=Verdict.FAIL, cause="it wrote no JUnit report")
    return result

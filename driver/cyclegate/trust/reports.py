"""What a check may write to ``$CYCLEGATE_REPORT``: JUnit XML, or a verdict with findings."""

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
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    listing: Listing | None = None
    gain: Measurement | None = None

    @property
    def tests(self) -> tuple[Case, ...] | None:
        """The tests, or None if this isn't a JUnit report."""
        return self.listing.cases if self.listing else None


def parse_report(*files: bytes, roots: Sequence[str] = ()) -> Report:
    """Read a report, which may be several JUnit files. Raises ValueError for anything else.

    ``roots`` are the paths at which the check may have seen its workspace.
    """
    try:
        texts = [decode(data, "the report").strip() for data in files]
        if len(texts) == 1 and not texts[0].startswith("<"):
            return _json(texts[0])
        return _junit(texts, roots)
    except (BadInput, msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _json(text: str) -> Report:
    class Document(Struct):
        verdict: Verdict
        findings: list[str | dict[str, Any]] = []
        measurement: Any = None

    document = msgspec.json.decode(text, type=Document)
    if len(document.findings) > limits.FINDINGS:
        # Ruling on the first few would pass the rest unread.
        verdict = worst(document.verdict, Verdict.FAIL)
        return Report(verdict, tuple(map(_finding, document.findings[: limits.FINDINGS])))
    findings = tuple(map(_finding, document.findings))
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


def _junit(texts: Sequence[str], roots: Sequence[str]) -> Report:
    # A folder of reports may hold other XML too, such as failsafe-summary.xml.
    documents = [document for document in map(parse_xml, texts) if document.tag in SUITES]
    if not documents:
        raise ValueError("its root is neither <testsuites> nor <testsuite>")
    listing = read_listing(documents, roots)
    passed = (
        Verdict.PASS if any(c.mark is Mark.PASSED for c in listing.cases) else Verdict.UNSCORABLE
    )
    return Report(Verdict.FAIL if listing.failed else passed, listing=listing)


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

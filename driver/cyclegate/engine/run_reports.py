"""Finds a finished check's report, and leaves its saved output fit to read."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.trust import reports
from cyclegate.trust.reports import Report
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import Ran


def read_report(ran: Ran, roots: Sequence[str]) -> Report | None:
    """Return the report that a check wrote or, failing that, the list of tests that it printed.

    Args:
        ran: The finished check.
        roots: The paths at which it may have seen its workspace.

    Raises:
        ValueError: It wrote a report that can't be read. The cause is added to its output.
    """
    report = None
    if any(data.strip() for data in ran.reports):
        try:
            report = reports.parse_report(*ran.reports, roots=roots)
        except ValueError as error:
            _append(ran, f"\ncyclegate: the report can't be read: {error}\n")
            raise
    elif ran.task.lists_tests:
        report = _printed_report(ran, roots)
    if report and report.listing:
        # The builder is shown only the end of the output, and some runners print nothing there.
        end = tail(ran.output, limits.FEEDBACK_OUTPUT_BYTES)
        _append(ran, reports.unmentioned_failures(report.listing, end))
    return report


def _printed_report(ran: Ran, roots: Sequence[str]) -> Report | None:
    output = ran.output.read_text("utf-8", errors="replace")
    report = reports.parse_output(output, roots)
    if (text := reports.readable(output)) != output:
        ran.output.write_text(text, "utf-8")
    _shorten(ran.output)
    if report and report.listing and ran.outcome.cut_bytes:
        listing = replace(report.listing, gap="it printed too much to keep")
        return replace(report, listing=listing)
    return report


def _shorten(output: Path) -> None:
    """Cut an output that was kept whole for its list of tests down to the size of any other."""
    if output.stat().st_size > limits.OUTPUT_BYTES:
        data = output.read_bytes()
        head, end = data[: limits.OUTPUT_HEAD_BYTES], data[-limits.OUTPUT_TAIL_BYTES :]
        output.write_bytes(head + b"\n[cyclegate: the middle is cut here]\n" + end)


def _append(ran: Ran, text: str) -> None:
    with ran.output.open("a", encoding="utf-8", errors="backslashreplace") as output:
        output.write(text)

"""The reporting that every built-in check shares: formatting, the report file and the exit code."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn, Protocol

import typer
from msgspec import Struct
from msgspec.structs import replace

from cyclegate.cli.output import aligned, as_document, show
from cyclegate.text import counted, one_line
from cyclegate.trust.reports import REPORT, parse_report
from cyclegate.trust.rulings import BENIGN
from cyclegate.trust.verdicts import Finding, Verdict

_FINDINGS_SHOWN = 50


class CheckResult(Protocol):
    @property
    def verdict(self) -> Verdict: ...


def _is_ruled_benign(result: CheckResult) -> bool:
    """Return whether the owner has ruled every finding benign.

    The check then exits 0, so that a script which calls it goes on to its next command.
    """
    if not (path := os.environ.get(BENIGN)):
        return False
    keys = {finding.key for finding in parse_report(as_document(result)).findings}
    return bool(keys) and keys <= set(Path(path).read_text().split())


def conclude(result: CheckResult, text: str, as_json: bool) -> NoReturn:
    """Print the result, write it to the driver's report file, and exit with its verdict."""
    if result.verdict is Verdict.NEEDS_ADJUDICATION and _is_ruled_benign(result):
        assert isinstance(result, Struct)
        result, text = replace(result, verdict=Verdict.PASS), f"pass: all ruled benign.\n{text}"
    if report := os.environ.get(REPORT):
        Path(report).write_bytes(as_document(result))
    show(as_json, result, text)
    raise typer.Exit(0 if result.verdict.clear else 1)


def format_number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def finding_lines(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings[:_FINDINGS_SHOWN]:
        yield f"- {one_line(finding.text)}"
        if finding.sentence:
            yield f"    {one_line(finding.sentence)}"
    if len(findings) > _FINDINGS_SHOWN:
        yield f"… and {len(findings) - _FINDINGS_SHOWN} more, which --json lists."


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return an indented table, with a blank line above it."""
    return ["", *(f"  {line}" for line in aligned([[*map(one_line, row)] for row in rows]))]


def summary(verdict: Verdict, findings: Sequence[Finding], checked: str) -> str:
    """Return a line with the verdict and what was checked, followed by the findings."""
    found = counted(len(findings), "finding") if findings else "no findings"
    return "\n".join([f"{verdict}: {found} in {checked}.", *finding_lines(findings)])

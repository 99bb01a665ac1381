"""How every built-in check ends."""

import os
from pathlib import Path
from typing import NoReturn, Protocol

import typer
from msgspec import Struct
from msgspec.structs import replace

from cyclegate.cli.output import as_document, show
from cyclegate.trust.reports import REPORT, parse_report
from cyclegate.trust.rulings import BENIGN
from cyclegate.trust.verdicts import Verdict


class Judged(Protocol):
    @property
    def verdict(self) -> Verdict: ...


def _is_ruled_benign(result: Judged) -> bool:
    """Then the check exits 0, so that a script goes on to whatever it runs next."""
    if not (path := os.environ.get(BENIGN)):
        return False
    keys = {finding.key for finding in parse_report(as_document(result)).findings}
    return bool(keys) and keys <= set(Path(path).read_text().split())


def conclude(result: Judged, text: str, as_json: bool) -> NoReturn:
    """Print the result, leave it for the driver, and exit with its verdict."""
    if result.verdict is Verdict.NEEDS_ADJUDICATION and _is_ruled_benign(result):
        assert isinstance(result, Struct)
        result, text = replace(result, verdict=Verdict.PASS), f"pass: all ruled benign.\n{text}"
    if report := os.environ.get(REPORT):
        Path(report).write_bytes(as_document(result))
    show(as_json, result, text)
    raise typer.Exit(0 if result.verdict.clear else 1)

"""How every built-in check ends."""

import os
from pathlib import Path
from typing import NoReturn, Protocol

import typer

from cyclegate.core.verdicts import Verdict
from cyclegate.faces.cli.output import as_document, show


class Judged(Protocol):
    @property
    def verdict(self) -> Verdict: ...


def conclude(result: Judged, text: str, as_json: bool) -> NoReturn:
    """Print the result, leave it for the driver, and exit with its verdict."""
    if report := os.environ.get("CYCLEGATE_REPORT"):
        Path(report).write_bytes(as_document(result))
    show(as_json, result, text)
    raise typer.Exit(0 if result.verdict.clear else 1)

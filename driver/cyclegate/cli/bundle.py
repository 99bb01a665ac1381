"""The `bundle` command, which writes the manifest of a folder of evidence."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from cyclegate.checks.claims.bundle import write_bundle
from cyclegate.cli.arguments import Json
from cyclegate.cli.output import show
from cyclegate.errors import BadInput
from cyclegate.text import counted, listed, one_line

Folder = Annotated[
    Path | None,
    typer.Argument(metavar="[FOLDER]", help="The folder of evidence. By default, artifacts."),
]
_VERBS = {"extra": "added", "changed": "changed", "missing": "removed"}


def bundle_command(
    folder: Folder = None,
    gap: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Something that the evidence doesn't cover."),
    ] = None,
    cost: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=AMOUNT", help="What the evidence cost, such as usd=4.20."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a manifest of a folder of evidence: each file's digest, known gaps and costs."""
    written = write_bundle(folder, gap or [], dict(map(_cost, cost or [])))
    lines = [f"Wrote {one_line(written.manifest)}, with {counted(len(written.files), 'file')}."]
    for basis, verb in _VERBS.items():
        if paths := [change.item for change in written.changes if change.basis == basis]:
            lines.append(f"  {verb}: {listed(paths)}")
    show(as_json, written, "\n".join([*lines, *gaps_and_costs(written.gaps, written.costs)]))


def gaps_and_costs(gaps: Sequence[str], costs: Mapping[str, float]) -> Iterator[str]:
    yield from (f"  known gap: {one_line(gap)}" for gap in gaps)
    yield from (f"  cost: {one_line(name)} {amount:,.12g}" for name, amount in costs.items())


def _cost(option: str) -> tuple[str, float]:
    if match := re.fullmatch(r"(\w[\w .-]*)=(\d{1,30}(\.\d+)?)", option):
        return match[1], float(match[2])
    raise BadInput(f"--cost {one_line(option)} is refused. Write a name and an amount: usd=4.20.")

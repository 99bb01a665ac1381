"""The options of the checks that compare arms."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from cyclegate.checks.trials.readers import Mark
from cyclegate.errors import BadInput
from cyclegate.files import write_atomically

Excluded = Annotated[
    list[str] | None, typer.Option(metavar="ARM", help="An arm to leave out of every count.")
]
Pooled = Annotated[
    list[str] | None,
    typer.Option(metavar="ARM", help="An arm to count in one pool, and never name."),
]
ScoresFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write rows for `check scores` here.")
]


def write_scores(path: Path | None, marks: Iterable[Mark], inputs: Iterable[Path]) -> None:
    """Write the file that --scores names, if any."""
    if path is None:
        return
    if path.resolve() in map(Path.resolve, inputs):
        raise BadInput(f"--scores would replace {path}, which is an input. Name another file.")
    write_atomically(path, msgspec.json.Encoder().encode_lines(marks))

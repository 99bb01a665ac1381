"""The options of the checks that compare arms."""

from pathlib import Path
from typing import Annotated

import typer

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

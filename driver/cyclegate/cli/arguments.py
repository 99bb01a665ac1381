"""Arguments, options and output that several commands share."""

from typing import Annotated

import typer

from cyclegate.cli.output import show
from cyclegate.lifecycle.status import Status
from cyclegate.review.documents import describe, document

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
CycleId = Annotated[str, typer.Argument(metavar="ID", help="The cycle's id.", show_default=False)]
OneCycle = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="Show only this cycle.", show_default=False)
]
Branch = Annotated[
    str | None, typer.Option(metavar="NAME", help="The target branch. Default: the current one.")
]
Jobs = Annotated[
    int, typer.Option("--jobs", "-j", min=1, metavar="N", help="How many to run in parallel.")
]


def show_status(status: Status, as_json: bool) -> None:
    show(as_json, document(status), describe(status))

"""What the commands on one cycle have in common."""

from typing import Annotated

import typer

from cyclegate.core.status import Status
from cyclegate.faces.cli.output import show
from cyclegate.faces.documents import document, told

CycleId = Annotated[str, typer.Argument(metavar="ID", help="The cycle.", show_default=False)]


def show_status(status: Status, as_json: bool) -> None:
    show(as_json, document(status), told(status))

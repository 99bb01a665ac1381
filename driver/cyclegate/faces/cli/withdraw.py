from typing import Annotated

import typer

from cyclegate.faces.cli.arguments import CycleId, show_status
from cyclegate.faces.cli.output import Json
from cyclegate.usecases.owner.decisions import withdraw
from cyclegate.usecases.project import Project


def command(
    cycle_id: CycleId,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the log.")] = None,
    as_json: Json = False,
) -> None:
    """Give a cycle up for good."""
    show_status(withdraw(Project.find(), cycle_id, reason), as_json)

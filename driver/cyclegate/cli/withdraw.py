from typing import Annotated

import typer

from cyclegate.cli.arguments import CycleId, show_status
from cyclegate.cli.output import Json
from cyclegate.engine.project import Project
from cyclegate.review.decisions import withdraw


def command(
    cycle_id: CycleId,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the log.")] = None,
    as_json: Json = False,
) -> None:
    """Give a cycle up for good."""
    show_status(withdraw(Project.find(), cycle_id, reason), as_json)

from typing import Annotated

import typer

from cyclegate.cli.arguments import CycleId, show_status
from cyclegate.cli.output import Json
from cyclegate.engine.project import Project
from cyclegate.review.decisions import retry


def command(
    cycle_id: CycleId,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Advice for the next attempt.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Give a failed or rejected cycle a fresh set of attempts."""
    show_status(retry(Project.find(), cycle_id, note), as_json)

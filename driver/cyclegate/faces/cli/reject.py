from typing import Annotated

import typer

from cyclegate.faces.cli.arguments import CycleId, show_status
from cyclegate.faces.cli.output import Json
from cyclegate.usecases.owner.decisions import reject
from cyclegate.usecases.project import Project


def command(
    cycle_id: CycleId,
    reason: Annotated[
        str,
        typer.Option(
            metavar="TEXT", help="What is wrong. After a retry, the next attempt is told."
        ),
    ],
    as_json: Json = False,
) -> None:
    """Turn down a draft or a proposal."""
    show_status(reject(Project.find(), cycle_id, reason), as_json)

from typing import Annotated

import typer

from cyclegate.cli.arguments import CycleId, show_status
from cyclegate.cli.output import Json
from cyclegate.engine.project import Project
from cyclegate.review.decisions import reject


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

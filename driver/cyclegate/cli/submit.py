from pathlib import Path
from typing import Annotated

import typer

from cyclegate.backlog.submission import submit
from cyclegate.cli.arguments import CycleId, show_status
from cyclegate.cli.output import Json
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput


def command(
    cycle_id: CycleId,
    only_allowed: Annotated[
        bool, typer.Option("--only-allowed", help="Leave behind all that is outside `allow`.")
    ] = False,
    commit: Annotated[
        str | None, typer.Option(metavar="REV", help="Take what REV adds to the target branch.")
    ] = None,
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take a patch; - is standard input.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Hand in the checkout's differences to HEAD as the work. The checkout is left alone."""
    if commit is not None and patch is not None:
        raise BadInput("--commit and --patch each name the work. Give one.", code="usage")
    status = submit(Project.find(), cycle_id, only_allowed=only_allowed, commit=commit, patch=patch)
    show_status(status, as_json)

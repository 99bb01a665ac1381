from typing import Annotated

import typer

from cyclegate.cli.output import Json, show
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.review.decisions import set_paused


def command(
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the log.")] = None,
    as_json: Json = False,
) -> None:
    """Stop the loop after the steps that are under way. You can still approve."""
    set_paused(Project.find(), True, reason)
    text = "The loop is paused.\nNext: cyclegate resume"
    show(as_json, {"format": FORMAT, "paused": True}, text)

from cyclegate.cli.output import Json, show
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.review.decisions import set_paused


def command(as_json: Json = False) -> None:
    """Let a paused loop go on."""
    set_paused(Project.find(), False)
    show(as_json, {"format": FORMAT, "paused": False}, "The loop goes on at the next run.")

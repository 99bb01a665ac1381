from cyclegate.core.formats import FORMAT
from cyclegate.faces.cli.output import Json, show
from cyclegate.usecases.owner.decisions import set_paused
from cyclegate.usecases.project import Project


def command(as_json: Json = False) -> None:
    """Let a paused loop go on."""
    set_paused(Project.find(), False)
    show(as_json, {"format": FORMAT, "paused": False}, "The loop goes on at the next run.")

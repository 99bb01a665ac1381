from pathlib import Path
from typing import Annotated

import typer

from cyclegate.backlog.proposals import propose
from cyclegate.backlog.registration import from_file
from cyclegate.cli.arguments import Branch
from cyclegate.cli.output import Json
from cyclegate.cli.register import show_frozen
from cyclegate.engine.project import Project


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A cycle file.", show_default=False)],
    branch: Branch = None,
    as_json: Json = False,
) -> None:
    """Freeze a cycle. It is registered if the policy pre-approves it, and else waits."""
    project = Project.find()
    show_frozen(project, propose(project, from_file(file), branch), as_json)

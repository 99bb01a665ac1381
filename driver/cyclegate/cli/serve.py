from typing import Annotated

import typer

from cyclegate.cli.output import Json, show
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.errors import SetupError


def command(
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="N", help="Default: a free one.", show_default=False
        ),
    ] = 0,
    as_json: Json = False,
) -> None:
    """Serve the inbox as a web page, to this machine only, until Ctrl-C."""
    project = Project.find()
    project.log.read()
    try:
        from cyclegate.web.server import serve
    except ModuleNotFoundError as error:
        raise SetupError(
            f"serve can't start: {error.name} isn't installed. "
            "Run `pip install '.[web]'` in a clone of cyclegate."
        ) from None

    def announce(url: str) -> None:
        text = f"The inbox is at {url}\nWhoever has that address can approve. Ctrl-C stops it."
        show(as_json, {"format": FORMAT, "url": url}, text)

    serve(project.repo.root, port, announce)

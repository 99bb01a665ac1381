from typing import Annotated

import typer

from cyclegate.core.errors import SetupError
from cyclegate.core.formats import FORMAT
from cyclegate.faces.cli.output import Json, show
from cyclegate.usecases.project import Project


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
        from cyclegate.faces.web.server import serve
    except ModuleNotFoundError as error:
        raise SetupError(
            f"serve can't start: {error.name} isn't installed. "
            "Run `pip install '.[web]'` in a clone of cyclegate."
        ) from None

    def announce(url: str) -> None:
        text = f"The inbox is at {url}\nWhoever has that address can approve. Ctrl-C stops it."
        show(as_json, {"format": FORMAT, "url": url}, text)

    serve(project.repo.root, port, announce)

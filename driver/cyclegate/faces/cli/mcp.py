from importlib.util import find_spec

from cyclegate.core.errors import SetupError
from cyclegate.faces.cli.output import Json
from cyclegate.usecases.project import Project


def command(as_json: Json = False) -> None:
    """Serve an agent over MCP on stdio: propose, dry-run, submit, and read the status."""
    root = Project.find().repo.root
    if find_spec("mcp") is None:
        raise SetupError(
            "The MCP server can't start: its SDK isn't installed. "
            "Run `pip install '.[mcp]'` in a clone of cyclegate."
        )
    from cyclegate.faces.mcp import serve

    serve(root)

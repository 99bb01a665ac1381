from importlib.util import find_spec

from cyclegate.cli.output import Json
from cyclegate.engine.project import Project
from cyclegate.errors import SetupError


def command(as_json: Json = False) -> None:
    """Serve an agent over MCP on stdio: propose, dry-run, submit, and read the status."""
    root = Project.find().repo.root
    if find_spec("mcp") is None:
        raise SetupError(
            "The MCP server can't start: its SDK isn't installed. "
            "Run `pip install '.[mcp]'` in a clone of cyclegate."
        )
    from cyclegate.mcp import serve

    serve(root)

"""The entry point, and the one handler of expected faults."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from cyclegate import __version__
from cyclegate.cli.group import lazy_group
from cyclegate.cli.output import print_json, tell
from cyclegate.errors import BadInput, CyclegateError, SetupError
from cyclegate.text import well_formed

COMMANDS = {
    "Anyone": {
        "demo": "demo:command",
        "init": "init:command",
        "doctor": "doctor:command",
        "status": "status:command",
        "logs": "logs:command",
        "check": "check:app",
        "bundle": "bundle:command",
        "schema": "schema:command",
    },
    "An agent": {
        "propose": "propose:command",
        "submit": "submit:command",
        "mcp": "mcp:command",
    },
    "Cron": {
        "run": "run:command",
        "schedule": "schedule:command",
        "worker": "worker:command",
    },
    "The owner": {
        "register": "register:command",
        "review": "review:command",
        "approve": "approve:command",
        "reject": "reject:command",
        "retry": "retry:command",
        "withdraw": "withdraw:command",
        "adjudicate": "adjudicate:command",
        "pause": "pause:command",
        "resume": "resume:command",
        "serve": "serve:command",
    },
    "An auditor": {
        "log": "log:command",
        "audit": "audit:command",
    },
}
app = lazy_group("cyclegate.cli", COMMANDS)


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context,
    folder: Annotated[
        str | None, typer.Option("-C", metavar="DIR", help="Run as if started in DIR.")
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Drive registered changes to a drafted commit, unattended. The owner approves."""
    if version or context.invoked_subcommand is None:
        print(f"cyclegate {__version__}" if version else context.get_help())
        raise typer.Exit(0 if version else BadInput.exit_code)
    if folder is not None:
        try:
            os.chdir(folder)
        except OSError as error:
            raise BadInput(f"-C {folder} can't be entered: {error.strerror}.") from None


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    _prepare_process()
    try:
        return int(app(args, prog_name="cyclegate", standalone_mode=False) or 0)
    except typer.TyperException as error:
        fault: CyclegateError = BadInput(f"{error.format_message()} See --help.", code="usage")
    except CyclegateError as error:
        fault = error
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        fault = SetupError(f"The machine is at fault: {error}. Mend that, and run this again.")
    except (KeyboardInterrupt, typer.Abort):
        return 128 + signal.SIGINT
    if "--json" in args:
        print_json({"error": {"code": fault.code, "message": well_formed(fault.message)}})
    else:
        tell(fault.message)
    return fault.exit_code


def program() -> NoReturn:
    """The installed command. It leaves without waiting for Python to free every object."""
    code = main()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except (OSError, AttributeError):  # A closed stream, which Python's own exit knows about.
        sys.exit(code)
    os._exit(code)


def _prepare_process() -> None:
    atexit.register(gc.freeze)  # What is left needn't be collected.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # It would scan every package.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Unwind as for Ctrl-C, so that children are ended and workspaces given back.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

"""The table of commands, and the options that come before a command's name.

To add a command, write its function and give it a line here. Its docstring is its help.
"""

from collections.abc import Sequence
from typing import Annotated

import typer

from cyclegate import __version__
from cyclegate.cli.group import lazy_group
from cyclegate.errors import BadInput
from cyclegate.files import change_directory

COMMANDS = {
    "For anyone": {
        "demo": "onboarding:demo_command",
        "init": "init:init_command",
        "doctor": "onboarding:doctor_command",
        "status": "status:app",
        "logs": "logs:logs_command",
        "check": "check:app",
        "panel": "panel:panel_command",
        "bundle": "bundle:bundle_command",
        "schema": "onboarding:schema_command",
    },
    "For an agent": {
        "propose": "backlog:propose_command",
        "submit": "backlog:submit_command",
        "mcp": "backlog:mcp_command",
    },
    "For running unattended": {
        "run": "run:app",
        "sync": "cron:sync_command",
        "schedule": "cron:schedule_command",
        "worker": "cron:worker_command",
    },
    "For the owner": {
        "add": "backlog:add_command",
        "plan": "plans:plan_command",
        "register": "backlog:register_command",
        "review": "review:review_command",
        "approve": "decisions:approve_command",
        "revise": "decisions:revise_command",
        "reject": "decisions:reject_command",
        "retry": "decisions:retry_command",
        "withdraw": "decisions:withdraw_command",
        "adjudicate": "review:adjudicate_command",
        "pause": "decisions:pause_command",
        "resume": "decisions:resume_command",
        "serve": "review:serve_command",
    },
    "For an auditor": {
        "log": "audit:log_command",
        "audit": "audit:audit_command",
    },
}
app = lazy_group("cyclegate.cli", COMMANDS)


@app.callback(invoke_without_command=True)
def _global_options(
    context: typer.Context,
    folder: Annotated[
        str | None, typer.Option("-C", metavar="DIR", help="Run as if started in DIR.")
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Build and check changes unattended, and stop at a drafted commit for you to approve.

    Each change is a *cycle*, registered with its allowed paths and a test that it must pass.
    To see it work, run `cyclegate demo`.
    """
    if version or context.invoked_subcommand is None:
        print(f"cyclegate {__version__}" if version else context.get_help())
        raise typer.Exit(0 if version else BadInput.exit_code)
    change_directory(folder)


def invoke(args: Sequence[str]) -> int:
    """Parse the arguments, run the command that they name, and return its exit code."""
    try:
        return int(app(args, prog_name="cyclegate", standalone_mode=False) or 0)
    except typer.TyperException as error:
        message = error.format_message().replace("Value error, ", "")  # Pydantic's prefix.
        raise BadInput(f"{message} See --help.", code="usage") from None
    except typer.Abort:
        raise KeyboardInterrupt from None

"""A group of commands that imports only the command that is run, to keep start-up short."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import typer
from typer.core import TyperGroup

SETTINGS: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": "markdown",
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


def lazy_group(package: str, panels: Mapping[str, Mapping[str, str]]) -> typer.Typer:
    """Build a group from a table of ``{help heading: {command name: "module:attribute"}}``.

    The module is relative to ``package``. The attribute is the command's function, or a
    ``typer.Typer`` if the command needs settings or subcommands of its own.
    """
    panel_of = {name: panel for panel, commands in panels.items() for name in commands}

    class LazyGroup(TyperGroup):
        def list_commands(self, ctx: Any) -> list[str]:
            return list(panel_of)

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            if cmd_name not in panel_of:
                # Typer takes its "Did you mean" suggestions from these keys.
                self.commands = dict.fromkeys(panel_of, self)
                return None
            panel = panel_of[cmd_name]
            command = _load_command(f"{package}.{panels[panel][cmd_name]}")
            command.name, command.rich_help_panel = cmd_name, panel
            return command

    return typer.Typer(cls=LazyGroup, **SETTINGS)


def _load_command(location: str) -> Any:
    target = pkgutil.resolve_name(location)
    if isinstance(target, typer.Typer):
        return typer.main.get_command(target)
    app = typer.Typer(**SETTINGS)
    app.command()(target)
    return typer.main.get_command(app)

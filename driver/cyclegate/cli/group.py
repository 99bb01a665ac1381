"""A group of commands that imports only the one that is asked for, to keep start-up short."""

import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import typer
from typer.core import TyperGroup

SETTINGS: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": "markdown",
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


def _spare_validation(command: Any, ctx: Any) -> None:
    """Typer loads pydantic for any parameter but a flag, which an idle tick has no time for.

    What is optional, and absent, at its default or a plain string, has nothing to validate.
    """

    def process(param: Any, validate: Any, ctx: Any, value: Any) -> Any:
        kind = param.type_descriptor.annotation
        if value is None or value == ():
            return () if param.type_descriptor.is_list else None
        is_plain = type(value) is kind and (kind is str or value is param.default)
        return value if is_plain else validate(ctx, value)

    command.get_help_option(ctx).default = False  # Its own is None, which counts as no flag.
    for param in command.params:
        if not (param.required or param.callback):
            param.process_value = functools.partial(process, param, param.process_value)


def lazy_group(package: str, panels: Mapping[str, Sequence[str]]) -> typer.Typer:
    """Each name is a module of the package, with a function ``command`` or a group ``app``."""
    panel_of = {name: panel for panel, names in panels.items() for name in names}

    class Group(TyperGroup):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            _spare_validation(self, ctx)
            return super().parse_args(ctx, args)

        def list_commands(self, ctx: Any) -> list[str]:
            return list(panel_of)

        def get_command(self, ctx: Any, cmd_name: str) -> Any:
            if cmd_name not in panel_of:
                self.commands = dict.fromkeys(panel_of, self)  # For "did you mean".
                return None
            module = importlib.import_module(f"{package}.{cmd_name}")
            app = getattr(module, "app", None)
            if app is None:
                app = typer.Typer(**SETTINGS)
                app.command()(module.command)
            command: Any = typer.main.get_command(app)
            command.name, command.rich_help_panel = cmd_name, panel_of[cmd_name]
            _spare_validation(command, ctx)
            return command

    return typer.Typer(cls=Group, **SETTINGS)

"""Typer's groups and commands, extended to keep start-up short.

A group imports only the command that is run. Typer validates values with pydantic, whose import
would nearly double the time of an idle tick, so what cron and agents call all day validates only
the values that need it.
"""

import functools
import importlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

SETTINGS: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": "markdown",
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


class _QuickParameter:
    """A copy of a parameter that typer made, which passes on its default and any text unchecked."""

    default: Any
    min: float | None
    callback: Any

    def __init__(self, declared: TyperArgument | TyperOption) -> None:
        vars(self).update(vars(declared))

    def process_value(self, ctx: Any, value: Any) -> Any:
        is_plain = self.min is None and self.callback is None
        if is_plain or value == self.default:
            return value
        return super().process_value(ctx, value)  # type: ignore[misc]


class _QuickArgument(_QuickParameter, TyperArgument):
    pass


class _QuickOption(_QuickParameter, TyperOption):
    pass


def _quick(parameter: Any) -> Any:
    if isinstance(parameter, TyperArgument):
        return _QuickArgument(parameter)
    return _QuickOption(parameter)


class QuickCommand(TyperCommand):
    """For a command that has only optional parameters: flags, text or numbers with a ``min``."""

    def get_params(self, ctx: Any) -> list[Any]:
        return [_quick(parameter) for parameter in super().get_params(ctx)]


def lazy_group(package: str, panels: Mapping[str, Mapping[str, str]]) -> typer.Typer:
    """Build a group from a table of ``{help heading: {command name: "module:attribute"}}``.

    The module is relative to ``package``. The attribute is the command's function, or a
    ``typer.Typer`` if the command needs settings or subcommands of its own. The group's own
    options are limited like those of a ``QuickCommand``.
    """
    panel_of = {name: panel for panel, commands in panels.items() for name in commands}

    class LazyGroup(TyperGroup):
        def get_params(self, ctx: Any) -> list[Any]:
            _hide_type_of_flags(self, ctx)
            return [_quick(parameter) for parameter in super().get_params(ctx)]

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
            _hide_type_of_flags(command, ctx)
            return command

    return typer.Typer(cls=LazyGroup, **SETTINGS)


def _hide_type_of_flags(command: Any, ctx: Any) -> None:
    """Typer's help would show ``<bool>`` beside each flag, as if it took a value."""
    for parameter in (*command.params, command.get_help_option(ctx)):
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        if subcommand is not command:
            _hide_type_of_flags(subcommand, ctx)


def _load_command(location: str) -> Any:
    module, _, attribute = location.partition(":")
    target = getattr(importlib.import_module(module), attribute)
    if isinstance(target, typer.Typer):
        return typer.main.get_command(target)
    app = typer.Typer(**SETTINGS)
    app.command()(_freeing_memory(target))
    return typer.main.get_command(app)


def _freeing_memory(command: Callable[..., None]) -> Callable[..., None]:
    """If memory runs out, drop the traceback that holds the command's data before unwinding.

    Python 3.11 needs memory to enter the handlers in typer's long functions, and retries for ever.
    """

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        with suppress(MemoryError):
            return command(**options)
        raise MemoryError

    return wrapper

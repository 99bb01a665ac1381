"""Arguments, options and output that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from cyclegate.errors import BadInput, SetupError


def _refuse_empty(name: str | None) -> str | None:
    """Reject an empty name, so that an unset shell variable can't select the current branch."""
    if name == "":
        raise BadInput("--branch is empty. Give a branch's name, or leave the flag out.")
    return name


Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
CycleId = Annotated[str, typer.Argument(metavar="ID", help="The cycle's id.")]
OneCycle = Annotated[str | None, typer.Argument(metavar="ID", help="Show only this cycle.")]
Branch = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The target branch. Default: the current one.", callback=_refuse_empty
    ),
]
Jobs = Annotated[
    int, typer.Option("--jobs", "-j", min=1, metavar="N", help="How many to run in parallel.")
]


def require_at_most_one(**flags: object) -> None:
    """Raise a usage error if more than one of these flags was given."""
    if sum(value not in (None, False) for value in flags.values()) > 1:
        *others, last = (f"--{name}" for name in flags)
        raise BadInput(f"Give only one of {', '.join(others)} and {last}.", code="usage")


@contextmanager
def parsing(flag: str) -> Iterator[None]:
    """Report a ValueError as a bad value of this flag."""
    try:
        yield
    except ValueError as error:
        raise BadInput(f"{flag}: {error}.") from None


@contextmanager
def importing_extra(command: str, extra: str) -> Iterator[None]:
    """Report a missing module by saying how to install the optional extra that has it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{command} can't start: {error.name} isn't installed. "
            f"Run `pip install '.[{extra}]'` in a clone of cyclegate."
        ) from None

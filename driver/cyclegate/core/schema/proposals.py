"""The policy's ``[proposals]``: what ``propose`` may register without the owner."""

from typing import Annotated

from pydantic import AfterValidator

from cyclegate.core import commands
from cyclegate.core.schema.fields import Command, Line, Many, Pattern, Table


def _plain(command: commands.Command) -> commands.Command:
    if commands.plain_call(command) is None:
        raise ValueError(
            'no plain call can start with this. Give its words: [["python3", "-m", "pytest"]]'
        )
    if isinstance(command, str) and command.startswith("-"):
        raise ValueError('each call is a list of its own: [["python3", "-m", "pytest"]]')
    return command


class Proposals(Table):
    allow: Many[Pattern] = ()
    acceptance: Many[Annotated[Command, AfterValidator(_plain)]] = ()
    agents: Many[Line] = ()

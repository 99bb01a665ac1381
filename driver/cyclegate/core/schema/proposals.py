"""The policy's ``[proposals]``: what ``propose`` may register without the owner."""

from cyclegate.core.schema.fields import Command, Line, Many, Pattern, Table


class Proposals(Table):
    allow: Many[Pattern] = ()
    acceptance: Many[Command] = ()
    agents: Many[Line] = ()

"""The policy's ``[agents.NAME]`` and ``[autonomy]``."""

from cyclegate.core.schema.fields import Command, Flag, Host, Line, Many, Table, Variable


class Agent(Table):
    preset: Line | None = None
    run: Command | None = None
    network: Many[Host] = ()
    pass_env: Many[Variable] = ()


class Autonomy(Table):
    private_data: Flag | None = None
    untrusted_content: Flag | None = None
    override: Line | None = None

"""The policy's ``[notify]``."""

from cyclegate.core.schema.fields import Line, Many, Table, Variable


class Notify(Table):
    urls: Many[Line] = ()
    urls_env: Variable | None = None
    """The name of a variable that holds more of them, since most have a password inside."""

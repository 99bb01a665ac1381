"""The policy's ``[workers]``."""

from cyclegate.core.schema.fields import Line, Table


class Workers(Table):
    url: Line

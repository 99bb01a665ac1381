"""The policy's ``[approvals]``."""

from cyclegate.core.schema.fields import Line, Many, Table


class Approvals(Table):
    keys: Many[Line] = ()

"""The policy's ``[notify]``."""

from cyclegate.core.schema.fields import Line, Many, Table


class Notify(Table):
    urls: Many[Line] = ()

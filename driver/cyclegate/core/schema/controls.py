"""Expectations, and the policy's ``[controls]``."""

from cyclegate.core.schema.fields import Count, Flag, Line, Path, Table


class Expectation(Table):
    name: Line


class Mutants(Table):
    file: Path
    least: Count = 1


class Controls(Table):
    do_nothing: Flag = False

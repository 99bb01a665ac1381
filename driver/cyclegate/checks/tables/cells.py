"""What cells mean: numbers in either convention, truth values, and nothing."""

import re
from collections.abc import Iterable

from cyclegate.checks.tables.table import Table, quoted

LARGEST = 1e100
"""Sums and squares of such numbers still fit a float."""

# Spreadsheets write truth values in the language of their menus.
_TRUE = {"true", "yes", "pass", "passed", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"}
_FALSE = {"false", "no", "fail", "failed", "falsch", "faux", "falso", "onwaar"}
_NOTHING = {"", "-", "\u2013", "\u2014", "null", "none", "na", "n/a", "\\n"} | {
    f"not{joint}applicable" for joint in " -_"
}
_DRESS = re.compile("^[$€£¥']\\s*|\\s*[$€£¥%]$")
_GROUPING = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other}'\u2019\s])\d{{3}}(\2\d{{3}})*)"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in _GROUPING.items()
}
_PLAIN = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)


def flags(table: Table, column: str) -> list[bool]:
    """Whether each cell says anything but no. Data frames write an empty text cell as NaN."""
    unset = _NOTHING | _FALSE | {"nan", "0", "0.0", "0,0", "0.00", "0,00"}
    return [cell != "" and cell.casefold() not in unset for cell in table.columns[column]]


def numbers(table: Table, column: str, skip: Iterable[bool] | None = None) -> list[float | None]:
    """None stands for an empty or not-applicable cell, and for a row to skip."""
    cells = table.columns[column]
    if skip is not None:
        cells = ["" if skipped else cell for cell, skipped in zip(cells, skip, strict=True)]
    point_is_usual = table.delimiter != ";"
    if point_is_usual and all(map(_PLAIN.fullmatch, filter(None, cells))):
        plain = [float(cell) if cell else None for cell in cells]
        if max(map(abs, filter(None, plain)), default=0) <= LARGEST:
            return plain
    return _spelled(table, column, cells, point_is_usual)


def _spelled(
    table: Table, column: str, cells: list[str], point_is_usual: bool
) -> list[float | None]:
    values: dict[str, float | None] = {}
    figures = []
    for cell in dict.fromkeys(cells):
        word = cell.casefold()
        if word in _NOTHING:
            values[cell] = None
        elif word in _TRUE or word in _FALSE:
            values[cell] = float(word in _TRUE)
        else:
            figures.append(cell)
    try:
        values |= _figures(figures, point_is_usual)
    except _Unreadable as error:
        cell, cause = error.args
        raise table.fault(cells.index(cell), f"{column} {quoted(cell)} {cause}") from None
    return [values[cell] for cell in cells]


class _Unreadable(Exception):
    """A cell, and what is wrong with it."""


def _figures(cells: list[str], point_is_usual: bool) -> dict[str, float]:
    mark = _decimal_mark(cells, point_is_usual)
    values = {cell: _value(cell, mark) for cell in cells}
    percentages = any(cell.endswith("%") for cell in cells)
    for cell, value in values.items():
        if abs(value) > LARGEST:
            raise _Unreadable(cell, f"is too large: the limit is {LARGEST:g}.")
        if percentages and value > 1 and not cell.endswith("%"):
            raise _Unreadable(cell, "stands among percentages. Write them all with %, or none.")
    return values


def _bare(cell: str) -> str:
    return _DRESS.sub("", cell).replace("\u2212", "-").replace("\u202f", " ")


def _decimal_mark(cells: list[str], point_is_usual: bool) -> str:
    """A column has one convention, shown by the cells that can be read only one way."""
    witness: dict[str, str] = {}
    doubtful = []
    for cell in cells:
        bare = _bare(cell)
        marks = [mark for mark, number in _NUMBER.items() if number.fullmatch(bare)]
        if not marks:
            raise _Unreadable(cell, "isn't a finite number. Mend it, or drop the row.")
        if len(marks) == 1:
            witness.setdefault(marks[0], cell)
        elif "," in bare or ("." in bare and not point_is_usual):
            doubtful.append(cell)
        if len(witness) == 2:
            other = quoted(witness[_GROUPING[marks[0]]])
            raise _Unreadable(cell, f"has another decimal mark than {other}. Use one throughout.")
    if doubtful and not witness:
        raise _Unreadable(
            doubtful[0],
            "could have a decimal mark or a thousands mark. "
            "Drop the thousands marks, or write one more decimal place.",
        )
    return next(iter(witness), ".")


def _value(cell: str, mark: str) -> float:
    digits = re.sub(rf"[^\deE+\-{mark}]", "", _bare(cell)).replace(mark, ".")
    return float(digits) / 100 if cell.endswith("%") else float(digits)

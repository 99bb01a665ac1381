"""Read a table of results from CSV, JSON or JSON Lines.

``read_table`` finds the rows and columns, and returns every cell as text. ``numbers`` and ``flags``
then interpret a column: numbers with either decimal mark, truth values, and blanks.
"""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.text import listed, one_line, unix_lines, well_formed

LARGEST = 1e100
"""The largest number accepted. Sums and squares of such numbers still fit in a float."""

# Spreadsheets write truth values in the language of their menus.
_TRUE = {"true", "yes", "pass", "passed", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"}
_FALSE = {"false", "no", "fail", "failed", "falsch", "faux", "falso", "onwaar"}
_BLANKS = {"", "-", "\u2013", "\u2014", "null", "none", "na", "n/a", "\\n"} | {
    f"not{joint}applicable" for joint in " -_"
}
_SYMBOLS = re.compile("^[$€£¥']\\s*|\\s*[$€£¥%]$")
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

_DELIMITERS = ",;\t|"

_STARTS_AS_JSON = re.compile(r"""(\s*(#|//).*\n)*+\s*(\{\s*["'}]|\[\s*([\[\]{]|$))""")

Row = tuple[int, Sequence[str]]


class Table(NamedTuple):
    """A table stored by column, so that a million rows need a few lists, not a million objects."""

    name: str
    columns: dict[str, list[str]]
    """The columns that were asked for. A cell that is missing from the file is empty."""
    places: list[int]
    unit: str
    """What ``places`` counts: ``line``, or ``row`` in a JSON list."""
    delimiter: str
    is_cut_short: bool = False
    """Whether the last row, and no other, has fewer cells than there are headings."""

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def row_error(self, row: int, cause: str) -> BadInput:
        return _error_at(self.name, self.place(row), cause)

    def labels(self, column: str) -> list[str]:
        """Return a column in which no cell may be empty."""
        cells = self.columns[column]
        if "" in cells:
            raise self.row_error(
                cells.index(""), f"`{column}` is empty. Fill it in, or drop the row."
            )
        return cells

    def refuse_lookalikes(self, *columns: str) -> None:
        """Reject near-identical labels: one "Idle" among rows of "idle" would become a new arm."""
        for column in columns:
            first: dict[str, str] = {}
            for cell in dict.fromkeys(self.columns[column]):
                key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
                if first.setdefault(key, cell) != cell:
                    cause = f"the {column} {quoted(cell)} looks like {quoted(first[key])}"
                    raise self.row_error(
                        self.columns[column].index(cell), f"{cause}. Spell it one way."
                    )

    def refuse_repeats(self, *columns: str) -> None:
        """Reject rows that agree on all these columns, unless the last column is empty."""
        if not any(self.columns[columns[-1]]):
            return
        first: dict[tuple[str, ...], int] = {}
        for row, key in enumerate(zip(*(self.columns[name] for name in columns), strict=True)):
            if key[-1] and first.setdefault(key, row) != row:
                cells = zip(columns, key, strict=True)
                named = ", ".join(f"{name} {quoted(cell)}" for name, cell in cells if cell)
                raise self.row_error(
                    row, f"it is a duplicate of {self.place(first[key])} ({named}). Drop one."
                )


def quoted(cell: str) -> str:
    """Quote a cell for a message, shortened to 60 characters."""
    return f'"{one_line(cell if len(cell) <= 60 else cell[:59] + "…")}"'


def label(text: str) -> str:
    """Normalise a name, so that names that look the same compare equal."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", well_formed(text)).replace("\xa0", " ").strip(" \t\n\ufeff")


def read_table(text: str, name: str, required: Sequence[str], optional: Sequence[str]) -> Table:
    """Parse a table. The format is detected from the content, so pipes and misnamed files work."""
    text, wanted = _strip_fence(unix_lines(text).removesuffix("\x1a")), (*required, *optional)
    if not text or text.isspace():
        raise BadInput(f"{name} is empty. It needs rows with {listed(required)}.")
    short: list[int] = []
    if _STARTS_AS_JSON.match(text):
        unit, objects = _json_objects(text, name)
        delimiter, rows = "", _object_rows(objects, name, unit, required, wanted)
    else:
        delimiter = _detect_delimiter(text, name, required)
        unit, rows = "line", _delimited_rows(text, name, delimiter, required, wanted, short)
    places, cells = [], list[str]()
    for place, row in rows:
        places.append(place)
        cells += row
    if not places:
        raise BadInput(f"{name} has no rows. It needs rows with {listed(required)}.")
    columns = {
        column: _normalise_cells(cells[at :: len(wanted)]) for at, column in enumerate(wanted)
    }
    return Table(name, columns, places, unit, delimiter, short == places[-1:])


def _strip_fence(text: str) -> str:
    """Strip a Markdown code fence from around the rows, keeping their line numbers."""
    if not text.startswith("```"):
        return text
    return "\n" + text.partition("\n")[2].rstrip().removesuffix("```")


def _normalise_cells(cells: list[str]) -> list[str]:
    return list(map(str.strip if all(map(str.isascii, cells)) else label, cells))


def _error_at(name: str, place: str, cause: str) -> BadInput:
    return BadInput(f"{name} is refused at {place}: {cause}")


def _normalise_heading(text: str) -> str:
    """Normalise a heading, so that ``Input SHA-256`` matches ``input_sha256``."""
    return re.sub(r"[\W_]+", "", text).casefold()


def _positions(
    header: Sequence[str], wanted: Sequence[str], name: str, place: str
) -> list[int | None]:
    headings = [_normalise_heading(cell) for cell in header]
    for column in wanted:
        if headings.count(_normalise_heading(column)) > 1:
            raise _error_at(name, place, f"it names `{column}` twice. Rename one.")
    return [
        headings.index(key) if key in headings else None for key in map(_normalise_heading, wanted)
    ]


def _missing_columns(header: Sequence[str], required: Sequence[str]) -> list[str]:
    headings = set(map(_normalise_heading, header))
    return [column for column in required if _normalise_heading(column) not in headings]


def _json_objects(text: str, name: str) -> tuple[str, Iterable[tuple[int, Any]]]:
    if re.match(r"\s*\{.*\}[ \t]*\n\s*\S", text):
        lines = enumerate(text.split("\n"), 1)
        return "line", ((at, _parse_json(line, name, at)) for at, line in lines if line.strip())
    document = _parse_json(text, name, 1)
    if isinstance(document, dict):  # One row, or a wrapper such as {"trials": [...]}.
        lists = [v for v in document.values() if v and type(v) is list and type(v[0]) is dict]
        document = lists[0] if len(lists) == 1 else [document]
    return "row", enumerate(document, 1)


def _parse_json(text: str, name: str, line: int) -> Any:
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            # The slower parser accepts NaN, which is then rejected with its row number, and it
            # reports the line of a syntax error.
            return json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"it isn't JSON ({error.msg}, column {error.colno}). Fix that line."
        raise _error_at(name, f"line {line + error.lineno - 1}", cause) from None
    except (RecursionError, ValueError):
        raise _error_at(name, f"line {line}", "a value is too deep or too long.") from None


def _object_rows(
    objects: Iterable[tuple[int, Any]],
    name: str,
    unit: str,
    required: Sequence[str],
    wanted: Sequence[str],
) -> Iterator[Row]:
    layouts: dict[tuple[str, ...], list[str | None]] = {}
    for place, row in objects:
        if not isinstance(row, dict):
            raise _error_at(name, f"{unit} {place}", f"it isn't an object with {listed(required)}.")
        if (keys := tuple(row)) not in layouts:
            positions = _positions(keys, wanted, name, f"{unit} {place}")
            layouts[keys] = [None if at is None else keys[at] for at in positions]
        values = map(row.get, layouts[keys])
        yield place, ["" if v is None else v if type(v) is str else _cell(v) for v in values]
    missing = _missing_columns([key for keys in layouts for key in keys], required)
    if layouts and missing:
        raise _missing_columns_error(name, missing, next(iter(layouts)))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value) if value or isinstance(value, int) else ""


def _missing_columns_error(name: str, missing: Sequence[str], header: Sequence[str]) -> BadInput:
    return BadInput(
        f"{name} is refused: it has no column {listed(missing)}. "
        f"It has: {listed([quoted(cell) for cell in header], 10) or 'none'}. Add or rename one."
    )


def _detect_delimiter(text: str, name: str, required: Sequence[str]) -> str:
    """Choose the delimiter that splits one of the first lines into the required headings."""
    headers = [
        (delimiter, line.split(delimiter))
        for line in islice(io.StringIO(text[:1_000_000]), limits.TITLE_ROWS)
        for delimiter in _DELIMITERS
    ]
    delimiter, header = min(
        headers, key=lambda h: (len(_missing_columns(h[1], required)), -len(h[1]))
    )
    if missing := _missing_columns(header, required):
        raise _missing_columns_error(name, missing, [cell.strip() for cell in header])
    return delimiter


def _records(text: str, name: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # An error may hold a whole log.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for record in reader:
            if "".join(record).strip():
                yield line, record
            line = reader.line_num + 1
    except csv.Error as error:
        raise _error_at(name, f"line {line}", f"its quotes don't pair up ({error}).") from None


def _delimited_rows(
    text: str,
    name: str,
    delimiter: str,
    required: Sequence[str],
    wanted: Sequence[str],
    short: list[int],
) -> Iterator[Row]:
    """Yield the wanted cells of each row, and add the lines that lack cells to ``short``."""
    records = _records(text, name, delimiter)
    line, header = next(
        ((at, r) for at, r in records if not _missing_columns(r, required)), (0, [])
    )
    positions = [-1 if p is None else p for p in _positions(header, wanted, name, f"line {line}")]
    width = max((at + 1 for at, cell in enumerate(header) if cell.strip()), default=0)
    for line, record in records:
        if record == header:  # A repeated header, from concatenated exports.
            continue
        # An unquoted 0,5 in a file of commas would otherwise be read as 0.
        if len(record) > width and "".join(record[width:]).strip():
            cause = f"it has {len(record)} cells under {width} headings"
            raise _error_at(
                name, f"line {line}", f"{cause}. Quote any cell that holds {delimiter!r}."
            )
        if len(record) < width:
            short.append(line)
        record += [""] * max(1, width + 1 - len(record))  # Absent columns read the last cell.
        yield line, [record[at] for at in positions]


def flags(table: Table, column: str) -> list[bool]:
    """Read a column as booleans: anything but a blank, a zero or a word for "no" is true.

    NaN counts as blank, because data frames write an empty text cell that way.
    """
    unset = _BLANKS | _FALSE | {"nan", "0", "0.0", "0,0", "0.00", "0,00"}
    return [cell != "" and cell.casefold() not in unset for cell in table.columns[column]]


def numbers(table: Table, column: str, skip: Iterable[bool] | None = None) -> list[float | None]:
    """Read a column as numbers. A blank, not-applicable or skipped cell becomes None."""
    cells = table.columns[column]
    if skip is not None:
        cells = ["" if skipped else cell for cell, skipped in zip(cells, skip, strict=True)]
    point_is_usual = table.delimiter not in (";", "\t")  # Spreadsheets of any locale write those.
    if point_is_usual and all(map(_PLAIN.fullmatch, filter(None, cells))):
        plain = [float(cell) if cell else None for cell in cells]
        if max(map(abs, filter(None, plain)), default=0) <= LARGEST:
            return plain
    return _formatted_numbers(table, column, cells, point_is_usual)


def _formatted_numbers(
    table: Table, column: str, cells: list[str], point_is_usual: bool
) -> list[float | None]:
    """Read cells that may be words, percentages, currency amounts or grouped digits."""
    values: dict[str, float | None] = {}
    figures = []
    for cell in dict.fromkeys(cells):
        word = cell.casefold()
        if word in _BLANKS:
            values[cell] = None
        elif word in _TRUE or word in _FALSE:
            values[cell] = float(word in _TRUE)
        else:
            figures.append(cell)
    try:
        values |= _parse_numbers(figures, point_is_usual)
    except _BadCell as error:
        cell, cause = error.args
        raise table.row_error(cells.index(cell), f"{column} {quoted(cell)} {cause}") from None
    return [values[cell] for cell in cells]


class _BadCell(Exception):
    """Raised with two arguments: a cell, and what is wrong with it."""


def _parse_numbers(cells: list[str], point_is_usual: bool) -> dict[str, float]:
    mark = _detect_decimal_mark(cells, point_is_usual)
    values = {cell: _value(cell, mark) for cell in cells}
    percentages = any(cell.endswith("%") for cell in cells)
    for cell, value in values.items():
        if abs(value) > LARGEST:
            raise _BadCell(cell, f"is too large: the limit is {LARGEST:g}.")
        if percentages and value > 1 and not cell.endswith("%"):
            raise _BadCell(cell, "is in a column of percentages. Write them all with %, or none.")
    return values


def _strip_symbols(cell: str) -> str:
    return _SYMBOLS.sub("", cell).replace("\u2212", "-").replace("\u202f", " ")


def _detect_decimal_mark(cells: list[str], point_is_usual: bool) -> str:
    """Infer a column's decimal mark from the cells that can be read in only one way."""
    examples: dict[str, str] = {}
    ambiguous = []
    for cell in cells:
        bare = _strip_symbols(cell)
        marks = [mark for mark, number in _NUMBER.items() if number.fullmatch(bare)]
        if not marks:
            raise _BadCell(cell, "isn't a finite number. Fix it, or drop the row.")
        if len(marks) == 1:
            examples.setdefault(marks[0], cell)
        elif "," in bare or ("." in bare and not point_is_usual):
            ambiguous.append(cell)
        if len(examples) == 2:
            other = quoted(examples[_GROUPING[marks[0]]])
            raise _BadCell(cell, f"has another decimal mark than {other}. Use one throughout.")
    if ambiguous and not examples:
        raise _BadCell(
            ambiguous[0],
            "could have a decimal mark or a thousands mark. "
            "Drop the thousands marks, or write one more decimal place.",
        )
    return next(iter(examples), ".")


def _value(cell: str, mark: str) -> float:
    digits = re.sub(rf"[^\deE+\-{mark}]", "", _strip_symbols(cell)).replace(mark, ".")
    return float(digits) / 100 if cell.endswith("%") else float(digits)

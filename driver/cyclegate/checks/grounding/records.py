"""Read the records in a source: JSON objects, and the rows of Markdown and CSV tables."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cyclegate.checks.grounding.passage import Passage

_LONGEST_CELL = 6
"""A value with more words than this is prose."""
_BLOCK = re.compile(r"(?:^(?!#)(?=[^|,;\t\n]*+[|,;\t]).++\n?){2,}+", re.MULTILINE)
_WORDY = re.compile(r"^[^\W\d]|\d[a-z]{3}")
_EMPTY_ROWS = re.compile(r"\n(?:[ \t]*+\n){1,9}+(?=.*[,;\t]-?[\d.]{1,30}$)", re.MULTILINE)
_RULE = re.compile(r"[-:| ]+")
_STARTS_JSON = re.compile(r"[\[{]")


class Cell(NamedTuple):
    """A short value in a record."""

    names: tuple[str, ...]
    """The values that distinguish its record from the others, such as a player's name."""
    key: str
    text: str


def read_records(source: str) -> tuple[list[Cell], str]:
    """Split a source into the cells of its records, and its prose."""
    passage = Passage(source)
    if passage.is_json:
        data, prose = _json_values(source), ""
    else:
        text = _EMPTY_ROWS.sub("\n", passage.text)
        tables = {block: _table(block) for block in _BLOCK.findall(text)}
        data = (row for rows in tables.values() for row in rows)
        prose = _BLOCK.sub(lambda block: "\n" if tables[block[0]] else block[0], text)
    try:
        cells = list(_cells(list(data), (), ()))
    except RecursionError:
        cells = []
    long = [Passage(cell.text).text for cell in cells if not _is_short(cell.text)]
    return [cell for cell in cells if _is_short(cell.text)], "\n\n".join([prose, *long])


def _json_values(text: str) -> Iterator[Any]:
    """Yield each JSON value in the text, with its numbers as they were written."""
    decoder, at = json.JSONDecoder(parse_int=str, parse_float=str), 0
    while start := _STARTS_JSON.search(text, at):
        value, at = decoder.raw_decode(text, start.start())
        yield value


def _table(block: str) -> list[dict[str, str]]:
    """Return the rows of a table by column, or nothing if the lines aren't a table."""
    lines = [line.strip("| ") for line in block.splitlines() if not _RULE.fullmatch(line)]
    for delimiter in "|\t;,":
        try:
            rows = [
                [cell.strip("* ") for cell in r] for r in csv.reader(lines, delimiter=delimiter)
            ]
        except csv.Error:
            continue
        is_prose = delimiter in ";," and f"{delimiter} " in "".join(lines[:1])
        if not is_prose and len({*map(len, rows)}) == 1 and len(rows[0]) > 1:
            # A title above the header leaves cells empty.
            first = next((at for at, row in enumerate(rows[:-1]) if row[1]), 0)
            return [dict(zip(rows[first], row, strict=True)) for row in rows[first + 1 :]]
    return []


def _cells(value: Any, names: tuple[str, ...], path: tuple[str, ...]) -> Iterator[Cell]:
    """Yield the values below this one. A record with no name belongs to the record around it."""
    if isinstance(value, str):
        yield Cell(names, " ".join(path), value)
    elif isinstance(value, list):
        for item, own in zip(value, _distinct_names(value), strict=True):
            yield from _cells(item, own or names, () if own else path)
    elif isinstance(value, dict):
        # In {"Ann": 3, "Bo": 4} and {"Ann": {"goals": 3}}, the keys are the names.
        by_name = not names and all(key.istitle() for key in value)
        for key, item in value.items():
            if by_name:
                yield from _cells(item, (key,), path)
            else:
                own = _distinct_names([item])[0]
                yield from _cells(item, own or names, (*path, key))


def _distinct_names(records: Sequence[Any]) -> list[tuple[str, ...]]:
    """Return the values that distinguish each record from the others, such as its name."""
    fields = [
        [pair for pair in record.items() if _is_label(pair[1])] if isinstance(record, dict) else []
        for record in records
    ]
    counts = Counter(pair for pairs in fields for pair in pairs)
    names = []
    for pairs in fields:
        distinct = [pair for pair in pairs if counts[pair] == 1]
        # A record may be one of several rows for the same owner. Then nothing in it is distinct.
        names.append(tuple(value for _, value in distinct or pairs))
    return names


def _is_label(value: object) -> bool:
    return isinstance(value, str) and _is_short(value) and bool(_WORDY.search(value))


def _is_short(text: str) -> bool:
    return len(text) < 200 and len(text.split()) <= _LONGEST_CELL

"""Numbers in digits, with the thousands and decimal marks of either convention."""

import re
from collections.abc import Iterator
from decimal import Decimal

DIGITS = (
    r"\d{1,3}(?:[ ']\d{3}(?!\d))++(?:[.,]\d++)?"
    r"|(?:\d++|(?<![^\s(=$€£+\u2212-])(?=[.,]\d))(?:[.,]\d++)*+(?:[eE][+-]?\d{1,4}(?!\w))?"
)
_GROUPED = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}})"
        rf"(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_MARKED = re.compile(r"(?<![\d.,])\d++(?:[.,]\d++)++")
_SAMPLE = 100_000


def _readings(digits: str) -> dict[str, Decimal]:
    """Its value under each decimal mark that fits it."""
    return {
        mark: Decimal(re.sub(rf"[^\d{mark}eE+-]", "", digits).replace(",", "."))
        for mark, pattern in _GROUPED.items()
        if pattern.fullmatch(digits)
    }


def read_digits(digits: str, marks: str) -> Iterator[tuple[int, int, tuple[Decimal, ...]]]:
    """The span and values of each number: 22,24,26 fits no convention, so it is three.

    ``marks`` are the decimal marks to believe where either would fit, as in 1,234.
    """
    if digits.isdecimal():
        yield 0, len(digits), (Decimal(digits),)
    elif readings := _readings(digits):
        believed = [readings[mark] for mark in marks if mark in readings] or readings.values()
        yield 0, len(digits), tuple(dict.fromkeys(believed))
    else:
        separator = next((mark for mark in ",. " if mark in digits), "'")
        for part in re.finditer(f"[^{separator}]+", digits):
            for start, end, values in read_digits(part[0], marks):
                yield part.start() + start, part.start() + end, values


def shown_mark(text: str) -> str:
    """The decimal mark that the text's clear cases agree on, if there is one."""
    fits = [_readings(digits) for digits in set(_MARKED.findall(text[:_SAMPLE]))]
    marks = {mark for readings in fits if len(readings) == 1 for mark in readings}
    return marks.pop() if len(marks) == 1 else ""

"""Digits and commas that belong to a text's form, and state no number."""

import re
from collections.abc import Iterator

from cyclegate.checks.grounding.passage import LINK

_MARKUP = re.compile(
    rf"{LINK}|\]\([^()\s]{{1,2000}}\)"
    r"|\[\^\w{1,20}\]"  # A footnote.
    r"|&#\w{1,8};|</?[a-zA-Z]\w{0,20}(?:\s[\w-]{1,40}=\"[^\"<>]{0,2000}\"){0,20} ?/?>"
    r"|#(?=\d{0,5}[a-fA-F])[\da-fA-F]{6}\b|^#[\da-fA-F]{6}$|rgba?\([\d., %]{5,30}\)",  # Colours.
    re.MULTILINE,
)
_MARKER = re.compile(
    r"^[ \t>]*+(?:[-*] )?(?:#{1,6} (?P<section>\d{1,2}(?:\.\d{1,2})*\.)"
    r"|[*_]{0,2}\(?(?P<item>\d{1,3})[.)][*_]{0,2})(?=[ \t]+\S)",
    re.MULTILINE,
)
_HEADER = re.compile(r"(?!.*, )(?!.*;)(?:.*[^\W\d],[\w\"]|.*\",\S|[\d\0]{4,},\d)")
_FIELD = re.compile(r'"[^"]*"|(,)')


def markup(text: str) -> Iterator[tuple[int, int]]:
    return (match.span() for match in _MARKUP.finditer(text))


def list_markers(text: str) -> Iterator[tuple[int, int]]:
    """A number that a wrapped sentence ends on is no marker, though it opens a line."""
    expected = {0, 1}
    for marker in _MARKER.finditer(text):
        above = text[max(0, marker.start() - 3) : marker.start()]
        number = int(marker["item"] or 0)
        if number in expected or not above[-2:].strip() or above.rstrip().endswith((":", ".")):
            expected.add(number + 1)
            yield marker.span()


def field_separators(text: str) -> Iterator[tuple[int, int]]:
    """The commas of CSV, which would otherwise join 2021,350 into one number."""
    table = False
    for line in re.finditer(r"^.*", text, re.MULTILINE):
        opens = "," in line[0] and _HEADER.match(line[0])
        if table := "," in line[0] and (table or bool(opens)):
            fields = _FIELD.finditer(text, *line.span())
            yield from (field.span() for field in fields if field[1])

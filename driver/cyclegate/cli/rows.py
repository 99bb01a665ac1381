"""Text for a terminal, as rows that their content can't forge.

A row is a margin that is ours, and a text that may be anybody's. The text is made inert, and is
wrapped here and not by the terminal, so that no part of it ever stands in the margin.
"""

import os
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import chop_cells

from cyclegate.text import escape_controls

_STYLES = {"good": "32", "warn": "33", "bad": "31", "hunk": "36", "dim": "2", "bold": "1"}
_STYLES |= {"alarm": "1;7;31", "mark": "1;7;33", "bar": "7"}
_NARROWEST = 8


class Row(NamedTuple):
    margin: str = ""
    text: str = ""
    style: str = "plain"
    prose: bool = True
    """Whether to break it between words."""
    mark: range = range(0)
    """The places in the text to pick out."""


def lines(rows: Iterable[Row], width: int | None) -> Iterator[str]:
    """Without a width they are plain, and as long as they come."""
    colour = width is not None and not os.environ.get("NO_COLOR")
    for row in rows:
        margin, indent, place = row.margin, " " * (len(row.margin) or 2), 0
        room = width and max(width - len(indent), _NARROWEST)
        for line in escape_controls(row.text).expandtabs(4).split("\n"):
            for piece in _wrapped(line, room, row.prose) if room else [line]:
                yield _coloured(margin, piece, row, place) if colour else (margin + piece)
                margin, place = indent, place + len(piece)


def _wrapped(line: str, room: int, prose: bool) -> list[str]:
    if len(line) <= room and line.isascii():
        return [line]
    pieces = [line]
    if prose:
        pieces = textwrap.wrap(line, room, drop_whitespace=False, break_on_hyphens=False)
    return [part for piece in pieces for part in chop_cells(piece, room)]


def _coloured(margin: str, piece: str, row: Row, place: int) -> str:
    start, end = (max(edge - place, 0) for edge in (row.mark.start, row.mark.stop))
    parts = (piece[:start], row.style), (piece[start:end], "mark"), (piece[end:], row.style)
    return "".join(painted(text, style) for text, style in ((margin, "dim"), *parts))


def painted(text: str, style: str) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[m" if text.strip() and style in _STYLES else text

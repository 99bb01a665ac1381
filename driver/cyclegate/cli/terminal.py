"""Rendering for a terminal: rows of text, the pager, and a full-screen view that reads keys.

Text from a cycle must not be able to imitate cyclegate's own output. So its control characters
are escaped, and it is wrapped here and not by the terminal, which keeps it out of the margin.
"""

import itertools
import os
import select
import shutil
import signal
import subprocess
import sys
import termios
import textwrap
import tty
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TextIO

from rich.cells import chop_cells, set_cell_size

from cyclegate.text import escape_controls, one_line

_STYLES = {"good": "32", "warn": "33", "bad": "31", "hunk": "36", "dim": "2", "bold": "1"}
_STYLES |= {"alarm": "1;7;31", "mark": "1;7;33", "bar": "7", "added": "7;32", "removed": "7;31"}
_STYLES |= {"keyword": "35", "string": "33", "number": "36", "name": "94", "comment": "3;36"}
_MIN_WIDTH = 8


class Row(NamedTuple):
    """A margin that cyclegate writes, and a text that may come from anyone."""

    margin: str = ""
    text: str = ""
    style: str = "plain"
    prose: bool = True
    """Whether to wrap the text between words."""
    parts: Sequence[tuple[str, str]] = ()
    """For a text with several styles: its pieces, each with its own style."""


def render(rows: Iterable[Row], width: int | None) -> Iterator[str]:
    """Render rows as lines. Without a width, they are neither coloured nor wrapped."""
    colour = width is not None and not os.environ.get("NO_COLOR")
    for row in rows:
        margin, indent, offset = row.margin, " " * (len(row.margin) or 2), 0
        room = width and max(width - len(indent), _MIN_WIDTH)
        styles = _character_styles(row) if colour else []
        for line in escape_controls(row.text).expandtabs(4).split("\n"):
            for piece in _wrap(line, room, row.prose) if room else [line]:
                own = styles[offset : offset + len(piece)]
                yield _colour_line(margin, piece, own, row.style) if colour else margin + piece
                margin, offset = indent, offset + len(piece)


def _wrap(line: str, room: int, prose: bool) -> list[str]:
    if len(line) <= room and line.isascii():
        return [line]
    pieces = [line]
    if prose:
        pieces = textwrap.wrap(line, room, drop_whitespace=False, break_on_hyphens=False)
    return [part for piece in pieces for part in chop_cells(piece, room)]


def _character_styles(row: Row) -> list[str]:
    """Return the style of each character of a row's parts, as they are displayed."""
    shown, styles = "", list[str]()
    for text, style in row.parts:
        shown = (shown + escape_controls(text)).expandtabs(4)
        styles += [style] * (len(shown) - len(styles))
    return styles


def _colour_line(margin: str, piece: str, styles: Sequence[str], default: str) -> str:
    runs = itertools.groupby(zip(piece, styles, strict=False), lambda pair: pair[1])
    parts = [("".join(character for character, _ in run), style) for style, run in runs]
    rest = piece[len(styles) :], default
    return "".join(_colour(text, style) for text, style in ((margin, "dim"), *parts, rest))


def _colour(text: str, style: str) -> str:
    is_visible = text.strip() or (text and style in ("added", "removed"))
    return f"\x1b[{_STYLES[style]}m{text}\x1b[m" if is_visible and style in _STYLES else text


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM", "dumb") != "dumb"


def _terminal_size(stream: TextIO) -> os.terminal_size:
    columns, height = os.get_terminal_size(stream.fileno())
    return os.terminal_size((columns or 80, height or 24))


def page(rows: Iterable[Row], stream: TextIO) -> None:
    """Print rows: plainly into a pipe, and in colour at a terminal, with a pager if needed."""
    if not _is_terminal(stream):
        stream.writelines(f"{line}\n" for line in render(rows, None))
    else:
        width, height = _terminal_size(stream)
        text = "".join(f"{line}\n" for line in render(rows, width))
        is_long = text.count("\n") >= height
        if not (is_long and sys.stdin.isatty() and _run_pager(text, stream)):
            stream.write(text)
    stream.flush()


def _run_pager(text: str, stream: TextIO) -> bool:
    """Return False if there is no pager, or if it failed and may have shown nothing."""
    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    if not pager.strip():
        return False
    settings = {"LESS": f"{os.environ.get('LESS', '-FX')} -R"}
    # Let the pager handle Ctrl-C. Killing it would leave the terminal in raw mode.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        data = text.encode(stream.encoding, "backslashreplace")
        done = subprocess.run(
            pager, shell=True, input=data, stdout=stream, env=os.environ | settings
        )
    finally:
        signal.signal(signal.SIGINT, before)
    return done.returncode == 0


_QUIET_SECONDS = 0.3
"""After something new is shown, keys are ignored until none has been pressed for this long."""

_ENTER, _LEAVE = "\x1b[?1049h", "\x1b[?1049l"  # The alternate screen.
# How far each key scrolls. The escape sequences are the arrows, Page Down and Page Up.
_LINES = {"j": 1, "\n": 1, "\x1b[B": 1, "\x1bOB": 1, "k": -1, "\x1b[A": -1, "\x1bOA": -1}
_PAGES = {" ": 1, "\x1b[6~": 1, "u": -1, "\x1b[5~": -1, "G": sys.maxsize, "g": -sys.maxsize}


def is_interactive() -> bool:
    return sys.stdin.isatty() and _is_terminal(sys.stdout)


def discard_typed_keys() -> None:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)


@contextmanager
def full_screen() -> Iterator["Screen"]:
    saved_mode = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        _write(_ENTER)
        yield Screen(saved_mode)
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, saved_mode)
        _write(_LEAVE)


class Screen:
    """The whole terminal, showing scrollable rows above a status bar and the keys to press."""

    def __init__(self, saved_mode: list[Any]) -> None:
        self._saved_mode = saved_mode

    def choose(self, title: str, rows: Sequence[Row], choices: Mapping[str, str]) -> str:
        """Let the owner scroll through the rows, until one of the choices' keys is pressed."""
        labels = [f"[{key.strip() or 'enter'}] {label}" for key, label in choices.items()]
        width, text, top, is_new = 0, [""], 0, True
        while True:
            columns, height = _terminal_size(sys.stdout)
            if columns != width:
                width, text = columns, list(render(rows, columns))
            keys = _pack(labels, width - 1)
            room = max(height - 1 - len(keys), 1)
            top = max(min(top, len(text) - room), 0)
            shown = [*text[top : top + room], *[""] * (room - len(text))]
            bar = _status_bar(title, len(text) - top - room, width)
            _write("\x1b[H" + "".join(f"\x1b[2K{line}\n" for line in (*shown, bar)) + "\x1b[J")
            while is_new and select.select([sys.stdin], [], [], _QUIET_SECONDS)[0]:
                _read_key()  # Discard a key that was typed ahead or is still held down.
            _write("\n".join(keys))
            is_new, key = False, _read_key()
            if key in choices:
                return key
            # A mouse wheel sends several arrows at once.
            top += sum(key.count(each) * step for each, step in _LINES.items())
            top += _PAGES.get(key, 0) * room

    def ask(self, question: str, is_optional: bool = False) -> str | None:
        """Read a line of text. Returns None if the owner goes back."""
        termios.tcsetattr(sys.stdin, termios.TCSANOW, self._saved_mode)
        try:
            hint = "optional; Ctrl-D goes back" if is_optional else "empty to go back"
            _write(f"\r\x1b[2K{question} ({hint}): ")
            typed = os.read(sys.stdin.fileno(), 65536).decode(errors="replace")
            return typed.strip() if typed.strip() or (typed and is_optional) else None
        finally:
            tty.setcbreak(sys.stdin)


def _pack(labels: Sequence[str], width: int) -> list[str]:
    """Put labels side by side, on as many lines as they need."""
    packed: list[str] = []
    for label in labels:
        if packed and len(joined := f"{packed[-1]}  {label}") <= width:
            packed[-1] = joined
        else:
            packed.append(label[:width])
    return packed


def _status_bar(title: str, lines_below: int, width: int) -> str:
    position = f"{lines_below} more lines (space or j scrolls)" if lines_below > 0 else "end"
    return _colour(set_cell_size(one_line(f"{position} | {title}"), width), "bar")


def _read_key() -> str:
    """Read all pending input as one key, so a paste or an arrow key can't match a choice."""
    if not (data := os.read(sys.stdin.fileno(), 4096)):
        raise KeyboardInterrupt  # The terminal is gone.
    return data.decode(errors="replace")


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()

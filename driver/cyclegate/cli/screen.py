"""The whole terminal, for reading one thing and deciding it with one key."""

import os
import select
import sys
import termios
import tty
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import set_cell_size

from cyclegate.cli.pager import is_terminal, size
from cyclegate.cli.rows import Row, lines, painted
from cyclegate.text import one_line

QUIET_SECONDS = 0.3
"""How long the keyboard must rest after something new is shown, before a key decides it."""

_ENTER, _LEAVE = "\x1b[?1049h", "\x1b[?1049l"
_LINES = {"j": 1, "\n": 1, "\x1b[B": 1, "\x1bOB": 1, "k": -1, "\x1b[A": -1, "\x1bOA": -1}
_PAGES = {" ": 1, "\x1b[6~": 1, "u": -1, "\x1b[5~": -1, "G": sys.maxsize, "g": -sys.maxsize}


def is_available() -> bool:
    return sys.stdin.isatty() and is_terminal(sys.stdout)


def forget_typed_keys() -> None:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)


@contextmanager
def full_screen() -> Iterator["Screen"]:
    usual = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        _write(_ENTER)
        yield Screen(usual)
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, usual)
        _write(_LEAVE)


class Screen:
    def __init__(self, usual: list[Any]) -> None:
        self._usual = usual

    def choose(self, title: str, rows: Sequence[Row], choices: Mapping[str, str]) -> str:
        """Let the owner scroll through the rows, until one of the choices' keys is pressed."""
        keys = "  ".join(f"[{key}] {meaning}" for key, meaning in choices.items())
        width, text, top, is_new = 0, [""], 0, True
        while True:
            columns, height = size(sys.stdout)
            if columns != width:
                width, text = columns, list(lines(rows, columns))
            room = max(height - 2, 1)
            top = max(min(top, len(text) - room), 0)
            shown = [*text[top : top + room], *[""] * (room - len(text))]
            bar = _bar(f"{_position(top + room, len(text))} | {title}", width)
            _write("\x1b[H" + "".join(f"\x1b[2K{line}\n" for line in (*shown, bar)) + "\x1b[J")
            while is_new and select.select([sys.stdin], [], [], QUIET_SECONDS)[0]:
                _key()  # It was typed ahead, or is still held down, and isn't about this.
            _write(keys[: width - 1])
            is_new, key = False, _key()
            if key in choices:
                return key
            # A mouse wheel sends several arrows at once.
            top += sum(key.count(each) * step for each, step in _LINES.items())
            top += _PAGES.get(key, 0) * room

    def ask(self, question: str) -> str:
        """A line of text. An empty one takes the choice back."""
        termios.tcsetattr(sys.stdin, termios.TCSANOW, self._usual)
        try:
            _write(f"\r\x1b[2K{question} (empty to go back): ")
            return os.read(sys.stdin.fileno(), 65536).decode(errors="replace").strip()
        finally:
            tty.setcbreak(sys.stdin)


def _position(seen: int, total: int) -> str:
    return "end" if seen >= total else f"{total - seen} more lines: space, u, j, k"


def _bar(text: str, width: int) -> str:
    return painted(set_cell_size(one_line(text), width), "bar")


def _key() -> str:
    """What arrives in one piece is one key, so neither a paste nor an arrow can decide."""
    if not (data := os.read(sys.stdin.fileno(), 4096)):
        raise KeyboardInterrupt  # The terminal is gone.
    return data.decode(errors="replace")


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()

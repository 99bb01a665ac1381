"""Printing rows: plainly into a pipe, and in colour through a pager at a terminal."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable
from typing import TextIO

from cyclegate.cli.rows import Row, lines


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM", "dumb") != "dumb"


def size(stream: TextIO) -> os.terminal_size:
    columns, height = os.get_terminal_size(stream.fileno())
    return os.terminal_size((columns or 80, height or 24))


def page(rows: Iterable[Row], stream: TextIO) -> None:
    if not is_terminal(stream):
        stream.writelines(f"{line}\n" for line in lines(rows, None))
    else:
        text = "".join(f"{line}\n" for line in lines(rows, size(stream).columns))
        is_long = text.count("\n") >= size(stream).lines
        if not (is_long and sys.stdin.isatty() and _paged(text, stream)):
            stream.write(text)
    stream.flush()


def _paged(text: str, stream: TextIO) -> bool:
    """False if there is no pager, or it failed and so may have shown nothing."""
    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    if not pager.strip():
        return False
    settings = {"LESS": f"{os.environ.get('LESS', '-FX')} -R"}
    # Ctrl-C is the pager's to handle. Ending it from here would leave the terminal raw.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        data = text.encode(stream.encoding, "backslashreplace")
        done = subprocess.run(
            pager, shell=True, input=data, stdout=stream, env=os.environ | settings
        )
    finally:
        signal.signal(signal.SIGINT, before)
    return done.returncode == 0

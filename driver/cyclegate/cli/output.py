"""Printing for every command. Results go to stdout, and everything else to stderr."""

import sys
from collections.abc import Sequence

import msgspec

from cyclegate.text import escape_controls


def as_document(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(as_document(value))
    sys.stdout.flush()


def say(text: str) -> None:
    """Print a result on stdout."""
    print(escape_controls(text), flush=True)


def tell(text: str) -> None:
    """Print progress, a warning or an error on stderr."""
    sys.stderr.write(escape_controls(text) + "\n")
    sys.stderr.flush()


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Pad the cells of a table so that its columns line up."""
    *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join(map(str.ljust, row, [*widths, 0])).rstrip() for row in rows]


def show(as_json: bool, document: object, text: str) -> None:
    """Print a result as JSON or as text."""
    if as_json:
        print_json(document)
    elif text:
        say(text)

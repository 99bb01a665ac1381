"""What every command prints with: results on stdout, everything else on stderr."""

import sys
from collections.abc import Sequence
from typing import Annotated

import msgspec
import typer

from cyclegate.text import escape_controls

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


def as_document(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(as_document(value))
    sys.stdout.flush()


def say(text: str) -> None:
    print(escape_controls(text), flush=True)


def tell(text: str) -> None:
    """Progress or a diagnosis."""
    sys.stderr.write(escape_controls(text) + "\n")
    sys.stderr.flush()


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join(map(str.ljust, row, [*widths, 0])).rstrip() for row in rows]


def show(as_json: bool, document: object, text: str) -> None:
    if as_json:
        print_json(document)
    elif text:
        say(text)

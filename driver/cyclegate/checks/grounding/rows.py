"""Items from JSON Lines."""

from collections.abc import Iterator

import msgspec

from cyclegate.checks.grounding.languages import language
from cyclegate.checks.grounding.results import Item
from cyclegate.core.errors import BadInput
from cyclegate.core.text import one_line, unix_lines


class _Row(msgspec.Struct):
    id: str | int
    output: msgspec.Raw
    source: msgspec.Raw = msgspec.Raw(b"null")
    lang: str | None = None


def parse_rows(text: str, name: str, *, lang: str | None, sourced: bool) -> Iterator[Item]:
    """``lang`` is for rows that name none. With ``sourced``, each row must have a source."""
    seen: dict[str, int] = {}
    for number, line in enumerate(unix_lines(text).split("\n"), 1):
        if not line.strip():
            continue
        where = f"{name}, line {number},"
        try:
            row = msgspec.json.decode(line, type=_Row)
            output, source = _text(row.output), _text(row.source)
        except (ValueError, RecursionError) as error:
            raise _unreadable(where, str(error), sourced) from None
        if output is None or (sourced and source is None):
            raise _unreadable(
                where, f"it has no `{'output' if output is None else 'source'}`", sourced
            )
        if (first := seen.setdefault(str(row.id), number)) != number:
            raise BadInput(
                f"{where} repeats the id '{one_line(str(row.id))}' of line {first}. "
                "Give each row its own."
            )
        code = language(row.lang, where) if row.lang and sourced else lang
        yield Item(id=row.id, output=output, sources=(source or "",), lang=code)


def _text(value: msgspec.Raw) -> str | None:
    """A string's content. Other JSON stays as it was written, so that 2.50 keeps its zero."""
    written = bytes(value)
    if written.startswith(b'"'):
        return msgspec.json.decode(written, type=str)
    return None if written == b"null" else written.decode()


def _unreadable(where: str, cause: str, sourced: bool) -> BadInput:
    keys = "id, source and output" if sourced else "id and output"
    return BadInput(f"{where} isn't a row: {cause}. Write one JSON object a line, with {keys}.")

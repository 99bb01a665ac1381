"""Reading generated texts, each with the facts that its writer was given.

Items from JSON Lines.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from cyclegate.checks.grounding.languages import language
from cyclegate.checks.grounding.results import Item
from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.files import read_text
from cyclegate.text import listed, one_line, unix_lines, well_formed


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


def read_items(
    outputs: list[Path] | None,
    rows: Path | None,
    sources: Sequence[Path] | None,
    lang: str | None = None,
) -> list[Item]:
    """``sources`` is None for a check that needs none."""
    if rows and (outputs or sources):
        raise BadInput(
            "--jsonl can't be mixed with files: its rows hold them. Give one or the other."
        )
    if rows:
        text = read_text(rows, limits.TABLE_BYTES)
        return list(parse_rows(text, str(rows), lang=lang, sourced=sources is not None))
    if not outputs:
        raise BadInput("Nothing would be checked: no output was named. Name one, or use --jsonl.")
    if sources is not None and not sources:
        raise BadInput("There is nothing to check against. Add --source FILE, or use --jsonl.")
    facts = tuple(read_text(path, limits.TEXT_BYTES) for path in sources or ())
    if both := {path.resolve() for path in sources or ()} & {path.resolve() for path in outputs}:
        raise BadInput(
            f"A file can't be its own source: {listed(sorted(path.name for path in both))}. "
            "Name it once."
        )
    return [
        Item(
            id=well_formed(str(path)),
            output=read_text(path, limits.TEXT_BYTES),
            sources=facts,
            lang=lang,
        )
        for path in dict.fromkeys(outputs)
    ]

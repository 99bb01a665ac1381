"""Reading generated texts, each with the facts that its writer was given."""

from collections.abc import Sequence
from pathlib import Path

from cyclegate.checks.grounding.results import Item
from cyclegate.checks.grounding.rows import parse_rows
from cyclegate.core import limits
from cyclegate.core.errors import BadInput
from cyclegate.core.text import listed, well_formed
from cyclegate.effects.files import read_text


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

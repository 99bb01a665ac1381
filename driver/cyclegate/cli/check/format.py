from typing import Annotated

import typer

from cyclegate.checks.grounding.format import Band, Format, check_format
from cyclegate.checks.grounding.rows import read_items
from cyclegate.cli.check import texts
from cyclegate.cli.output import Json


def command(
    outputs: texts.Outputs = None,
    rows: texts.Rows = None,
    ban: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD", help="A word or phrase that may not appear. Repeatable."),
    ] = None,
    body_words: Annotated[
        str | None, typer.Option(metavar="MIN-MAX", help="How many words the body may have.")
    ] = None,
    headline_words: Annotated[
        str | None, typer.Option(metavar="MIN-MAX", help="How many words the first line may have.")
    ] = None,
    placeholder: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A placeholder that must be there, intact. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check generated text for banned words, its length, and its placeholders."""
    rules = Format(
        banned=tuple(ban or ()),
        body=None if body_words is None else Band.parse(body_words, "--body-words"),
        headline=None if headline_words is None else Band.parse(headline_words, "--headline-words"),
        placeholders=tuple(placeholder or ()),
    )
    texts.report(check_format(read_items(outputs, rows, None), rules), "rule", as_json)

from typing import Annotated

import typer

from cyclegate.checks.grounding.languages import LANGUAGES, language
from cyclegate.checks.grounding.numbers.check import check_numbers
from cyclegate.checks.grounding.rows import read_items
from cyclegate.cli.check import texts
from cyclegate.cli.output import Json


def command(
    outputs: texts.Outputs = None,
    sources: texts.Sources = None,
    rows: texts.Rows = None,
    lang: Annotated[
        str | None,
        typer.Option(
            metavar="CODE",
            help=f"The outputs' language: {', '.join(LANGUAGES)}. Default: told from each text.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find numbers in generated text or JSON that don't trace to its source."""
    code = None if lang is None else language(lang, "--lang")
    result = check_numbers(read_items(outputs, rows, sources or [], code))
    texts.report(result, "number", as_json, texts.source_hint(sources, outputs))


app = texts.with_source_list(command)

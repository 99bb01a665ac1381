"""The commands that check generated text: `check names`, `check numbers` and `check format`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from cyclegate.checks.arms import Disclosure
from cyclegate.checks.grounding.items import ItemResult, Result, apply_disclosure, read_items
from cyclegate.checks.grounding.languages import LANGUAGES, language_code
from cyclegate.checks.grounding.names import check_names
from cyclegate.checks.grounding.numbers import check_numbers
from cyclegate.checks.grounding.sources import with_changed_sources
from cyclegate.checks.grounding.text_format import Band, Format, check_format
from cyclegate.cli.arguments import Json
from cyclegate.cli.check.options import Excluded, Pooled
from cyclegate.cli.check.reporting import conclude
from cyclegate.cli.group import SETTINGS
from cyclegate.text import counted, one_line

_LINES_SHOWN = 20

Outputs = Annotated[
    list[Path] | None, typer.Argument(metavar="OUTPUT", help="The generated files to check.")
]
Sources = Annotated[
    list[Path] | None,
    typer.Option(
        "--source",
        metavar="FILE",
        help="A file of facts that the writer was given. For several, repeat it, or end the "
        "list with `--`.",
    ),
]
Rows = Annotated[
    Path | None,
    typer.Option(
        "--jsonl", metavar="FILE", help="Rows of id, source and output, instead of files."
    ),
]


def names_command(
    outputs: Outputs = None,
    sources: Sources = None,
    rows: Rows = None,
    exclude: Excluded = None,
    aggregate_only: Pooled = None,
    as_json: Json = False,
) -> None:
    """Find names in generated text that aren't in its source."""
    items = read_items(outputs, rows, sources or [])
    result = check_names(apply_disclosure(items, Disclosure.of(exclude, aggregate_only)))
    result = with_changed_sources(result, sources or [])
    _report(result, "name", as_json, _source_hint(sources, outputs))


def numbers_command(
    outputs: Outputs = None,
    sources: Sources = None,
    rows: Rows = None,
    lang: Annotated[
        str | None,
        typer.Option(
            metavar="CODE",
            help=f"The outputs' language: {', '.join(LANGUAGES)}. Detected by default.",
        ),
    ] = None,
    owners: Annotated[
        bool,
        typer.Option(
            "--owners", help="Also find numbers that the source gives to another owner or unit."
        ),
    ] = False,
    exclude: Excluded = None,
    aggregate_only: Pooled = None,
    as_json: Json = False,
) -> None:
    """Find numbers in generated text or JSON that its source doesn't support."""
    code = None if lang is None else language_code(lang, "--lang")
    items = read_items(outputs, rows, sources or [], code)
    result = check_numbers(
        apply_disclosure(items, Disclosure.of(exclude, aggregate_only)), owners=owners
    )
    result = with_changed_sources(result, sources or [])
    _report(result, "number", as_json, _source_hint(sources, outputs))


def format_command(
    outputs: Outputs = None,
    rows: Rows = None,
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
    exclude: Excluded = None,
    aggregate_only: Pooled = None,
    as_json: Json = False,
) -> None:
    """Check generated text for banned words, its length, and its placeholders."""
    rules = Format(
        banned=tuple(ban or ()),
        body=None if body_words is None else Band.parse(body_words, "--body-words"),
        headline=None if headline_words is None else Band.parse(headline_words, "--headline-words"),
        placeholders=tuple(placeholder or ()),
    )
    items = apply_disclosure(
        read_items(outputs, rows, None), Disclosure.of(exclude, aggregate_only)
    )
    _report(check_format(items, rules), "rule", as_json)


class _SourceListCommand(TyperCommand):
    """Reads ``--source a b -- out`` as ``--source a --source b out``."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        expanded: list[str] = []
        listing = False
        end = args.index("--") if "--" in args else 0
        for arg in args[:end]:
            if arg.startswith("-") and arg != "-":
                listing = arg.partition("=")[0] == "--source"
            elif listing and expanded[-1] != "--source":
                expanded.append("--source")
            expanded.append(arg)
        return super().parse_args(ctx, expanded + args[end:])


def _with_source_list(command: Callable[..., None]) -> typer.Typer:
    app = typer.Typer(**SETTINGS)
    app.command(cls=_SourceListCommand)(command)
    return app


def _report(result: Result, noun: str, as_json: bool, hint: str = "") -> NoReturn:
    """Print the result and exit. ``noun`` is what the check counts in each output."""
    totals = result.totals
    found = f"{counted(totals.occurrences, 'finding')} in {totals.affected} of"
    lines = [
        f"{result.verdict}: {found if totals.occurrences else 'no findings in'} "
        f"{counted(totals.checked, 'output')} checked ({counted(totals.read, noun)} in all)."
    ]
    if totals.unscorable:
        lines[0] += f" {totals.unscorable} unscorable."
    if totals.unowned:
        lines[0] += f" The owner of {counted(totals.unowned, noun)} couldn't be checked."
    if not totals.items:
        lines = [f"{result.verdict}: there are no rows, so nothing was checked."]
    lines += (
        f"  {one_line(arm)}: {counted(own.occurrences, 'finding')} in {own.affected} of "
        f"{counted(own.checked, 'output')}"
        for arm, own in result.arms.items()
    )
    details = [line for item in result.items for line in _details(item)]
    changed = (each for each in result.findings if each.basis == "changed-source")
    lines += (f"  {one_line(each.sentence)}" for each in changed)
    lines += details[:_LINES_SHOWN]
    if len(details) > _LINES_SHOWN:
        lines.append(f"  and {len(details) - _LINES_SHOWN} more; --json lists them.")
    if hint and not result.verdict.clear:
        lines.append(hint)
    conclude(result, "\n".join(lines), as_json)


def _source_hint(sources: Sequence[Path] | None, outputs: Sequence[Path] | None) -> str:
    """Return a hint for ``--source a b out``, where b may have been meant as a source."""
    if len(sources or ()) != 1 or len(outputs or ()) < 2:
        return ""
    return "Only the first file was a source. For several, write: --source A B -- OUTPUT"


def _details(item: ItemResult) -> list[str]:
    name = one_line(f"{item.arm}, {item.id}" if item.arm else str(item.id))
    lines = [f"  {name}: {item.verdict}: {item.reason}"] if item.reason else []
    for finding in item.findings:
        place = finding.place or 0
        near = finding.sentence[max(0, place - 60) : place + len(finding.text) + 60]
        quote = "" if near == finding.text else f" in: {near}"
        lines.append(one_line(f'  {name}: "{finding.text}" ({finding.basis}){quote}'))
    return lines


names_app = _with_source_list(names_command)
numbers_app = _with_source_list(numbers_command)

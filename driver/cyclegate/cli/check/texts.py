"""What `check names`, `check numbers` and `check format` share: their arguments and report."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from cyclegate.checks.grounding.results import ItemResult, Result
from cyclegate.cli.check.report import conclude
from cyclegate.cli.group import SETTINGS
from cyclegate.text import counted, one_line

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
        "--jsonl", metavar="FILE", help="Rows of id, source and output, in place of files."
    ),
]
_SHOWN = 20


class _SourceList(TyperCommand):
    """Reads ``--source a b -- out`` as ``--source a --source b out``."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled: list[str] = []
        listing = False
        end = args.index("--") if "--" in args else 0
        for arg in args[:end]:
            if arg.startswith("-") and arg != "-":
                listing = arg.partition("=")[0] == "--source"
            elif listing and spelled[-1] != "--source":
                spelled.append("--source")
            spelled.append(arg)
        return super().parse_args(ctx, spelled + args[end:])


def with_source_list(command: Callable[..., None]) -> typer.Typer:
    app = typer.Typer(**SETTINGS)
    app.command(cls=_SourceList)(command)
    return app


def report(result: Result, noun: str, as_json: bool, hint: str = "") -> NoReturn:
    """``noun`` is what the check reads in each output."""
    totals = result.totals
    found = f"{counted(totals.occurrences, 'finding')} in {totals.affected} of"
    lines = [
        f"{result.verdict}: {found if totals.occurrences else 'no findings in'} "
        f"{counted(totals.checked, 'output')} checked ({counted(totals.read, noun)} in all)."
    ]
    if totals.unscorable:
        lines[0] += f" {totals.unscorable} unscorable."
    if not totals.items:
        lines = [f"{result.verdict}: there are no rows, so nothing was checked."]
    details = [line for item in result.items for line in _details(item)]
    lines += details[:_SHOWN]
    if len(details) > _SHOWN:
        lines.append(f"  and {len(details) - _SHOWN} more; --json lists them.")
    if hint and not result.verdict.clear:
        lines.append(hint)
    conclude(result, "\n".join(lines), as_json)


def source_hint(sources: Sequence[Path] | None, outputs: Sequence[Path] | None) -> str:
    """For ``--source a b out``, where b may have been meant as a source."""
    if len(sources or ()) != 1 or len(outputs or ()) < 2:
        return ""
    return "Only the first file was a source. For several, write: --source A B -- OUTPUT"


def _details(item: ItemResult) -> list[str]:
    name = one_line(str(item.id))
    lines = [f"  {name}: {item.verdict}: {item.reason}"] if item.reason else []
    for finding in item.findings:
        place = finding.place or 0
        near = finding.sentence[max(0, place - 60) : place + len(finding.text) + 60]
        quote = "" if near == finding.text else f" in: {near}"
        lines.append(one_line(f'  {name}: "{finding.text}" ({finding.basis}){quote}'))
    return lines

"""The `panel` command: ask a panel's judges, or exchange a sheet with a person."""

from pathlib import Path
from typing import Annotated

import typer

from cyclegate.agents.panel import run_panel
from cyclegate.checks.panel.questions import Panel, load_panel
from cyclegate.checks.panel.record import Answer, Judge, Record
from cyclegate.checks.panel.sheet import export_sheet, import_sheet
from cyclegate.checks.tables import label
from cyclegate.cli.arguments import Json
from cyclegate.cli.output import show, tell
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused, SetupError
from cyclegate.text import counted, one_line


def panel_command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The panel file.")],
    retry: Annotated[
        bool, typer.Option("--retry", help="Ask again where an answer couldn't be read.")
    ] = False,
    export: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="Write a blind CSV sheet for a person.")
    ] = None,
    filled: Annotated[
        Path | None, typer.Option("--import", metavar="SHEET", help="Record a filled-in sheet.")
    ] = None,
    rater: Annotated[str, typer.Option(metavar="NAME", help="Who filled in the sheet.")] = "",
    as_json: Json = False,
) -> None:
    """Put outputs to a blind panel of judges, and record their verdicts. Run it again to resume."""
    if bool(filled) != bool(label(rater)) or sum(map(bool, (export, filled, retry))) > 1:
        raise BadInput(
            "Give at most one of --retry, --export SHEET and --import SHEET --rater NAME."
        )
    panel = load_panel(file)
    if export:
        export_sheet(panel, export)
        text = (
            f"Wrote {counted(len(panel.questions), 'question')} to {export}. Once it is filled in, "
            f"run `cyclegate panel {file} --import {export} --rater NAME`."
        )
        show(as_json, _document(panel, sheet=str(export)), text)
    elif filled:
        _import(panel, filled, label(rater), as_json)
    else:
        _run(panel, retry, as_json)


def _document(panel: Panel, **fields: object) -> dict[str, object]:
    common = {"format": FORMAT, "record": str(panel.record), "questions": len(panel.questions)}
    return common | fields


def _next_step(panel: Panel) -> str:
    return f"For the result, run `cyclegate check panel {panel.record}`."


def _import(panel: Panel, sheet: Path, rater: str, as_json: bool) -> None:
    if rater in panel.settings.judges:
        raise BadInput(f"{rater} is one of the panel's judges. Give the rater another name.")
    added = import_sheet(Record(panel), sheet, Judge(rater))
    text = f"Recorded {counted(added, 'new answer')} from {one_line(rater)}. {_next_step(panel)}"
    show(as_json, _document(panel, added=added), text)


def _run(panel: Panel, retry: bool, as_json: bool) -> None:
    def progress(number: int, total: int, answer: Answer) -> None:
        # Verdicts aren't shown: whoever is watching may be a rater, or may be tempted to stop.
        tell(f"[{number}/{total}] {one_line(answer.judge)}: {answer.error or 'answered'}")

    ran = run_panel(Project.find(), panel, retry=retry, progress=progress)
    lines = [f"Recorded {counted(ran.added, 'new answer')}. The panel's cost so far: {ran.cost}."]
    if ran.unreadable:
        lines.append(f"{counted(ran.unreadable, 'answer')} couldn't be read; --retry asks again.")
    lines += [stop.message for stop in ran.stops]
    left = f"{counted(ran.missing, 'answer')} still missing. Run the same command to resume."
    lines.append(left if ran.missing else _next_step(panel))
    show(as_json, _document(panel, **ran._asdict()), "\n".join(lines))
    if ran.missing:
        is_budget = all(stop.code == "budget" for stop in ran.stops)
        raise typer.Exit(Refused.exit_code if is_budget else SetupError.exit_code)

"""The `check controls` command. It is separate because it loads the engine, which is slow."""

from collections.abc import Iterator
from typing import Annotated

import typer

from cyclegate.cli import live
from cyclegate.cli.arguments import Jobs, Json
from cyclegate.cli.check.reporting import conclude
from cyclegate.controls.of_repository import Result, check_controls
from cyclegate.plugins import PLUGINS
from cyclegate.text import one_line

_REASONS = {
    "no-expectations": "checks/*.toml has no [[mutants]] or [[controls]], so nothing was checked",
    "within-a-control": "this is already a control's copy of the tree, so nothing was run",
}
_LINES_SHOWN = 8


def controls_command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="Run only these: a name, where `*` matches any text, or a file in checks/.",
            show_default=False,
        ),
    ] = None,
    jobs: Jobs = 1,
    as_json: Json = False,
) -> None:
    """Show that your checks can fail, by running the mutants and controls in checks/ on copies."""
    with live.progress() as progress:
        result = check_controls(names or (), jobs, PLUGINS, progress)
    conclude(result, "\n".join(_report_lines(result)), as_json)


def _report_lines(result: Result) -> Iterator[str]:
    summary = _REASONS[result.reason] if result.reason else ", ".join(map(str, result.counts))
    yield f"{result.verdict}: {summary}."
    shown = set()
    for finding in result.findings:
        yield f"- {one_line(finding.item)}: {one_line(finding.text)}"
        if finding.sentence not in shown:
            shown.add(finding.sentence)
            yield from (f"    {line}" for line in finding.sentence.splitlines()[-_LINES_SHOWN:])

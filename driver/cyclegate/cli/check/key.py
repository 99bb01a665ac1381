"""The `check key` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from cyclegate.checks.arms import Disclosure
from cyclegate.checks.grounding.items import read_items
from cyclegate.checks.key.marking import KeyResult, check_key
from cyclegate.checks.tables import label
from cyclegate.checks.trials.readers import Mark
from cyclegate.cli.arguments import Json
from cyclegate.cli.check.options import Excluded, Pooled, ScoresFile, write_scores
from cyclegate.cli.check.reporting import conclude, format_number, summary, table_lines
from cyclegate.cli.check.texts import Outputs
from cyclegate.text import counted


def key_command(
    key: Annotated[Path, typer.Argument(metavar="KEY", help="The answer key, a TOML file.")],
    outputs: Outputs = None,
    rows: Annotated[
        Path | None,
        typer.Option(
            "--jsonl", metavar="FILE", help="Rows of id, arm and output, instead of files."
        ),
    ] = None,
    control: Annotated[
        list[str] | None,
        typer.Option(metavar="ARM", help="An arm that is scored, but needn't meet the thresholds."),
    ] = None,
    exclude: Excluded = None,
    aggregate_only: Pooled = None,
    scores: ScoresFile = None,
    as_json: Json = False,
) -> None:
    """Score generated text against an answer key: its facts, data, attributions and traps."""
    controls = [*map(label, control or [])]
    disclosure = Disclosure.of(exclude, aggregate_only, controls)
    result = check_key(key, read_items(outputs, rows, None), controls, disclosure)
    marks = (Mark(row.arm, row.axis, row.check, row.score) for row in result.rows)
    write_scores(scores, marks, inputs=filter(None, [key, rows, *(outputs or ())]))
    conclude(result, "\n".join(_lines(result)), as_json)


def _lines(result: KeyResult) -> Iterator[str]:
    arms = list(dict.fromkeys(row.arm for row in result.rows))
    checks = counted(len({row.check for row in result.rows}), "check")
    yield summary(result.verdict, result.findings, f"{checks} of {counted(len(arms), 'arm')}")
    names = (f"{arm} (control)" if arm in result.controls else arm for arm in arms)
    rows = (
        [
            each.measure,
            "" if each.threshold is None else format_number(each.threshold),
            *(format_number(each.scores[arm]) for arm in arms),
            "not discriminating" if each.discriminates is False else "",
        ]
        for each in result.measures
    )
    if arms:
        yield from table_lines([["measure", "needs", *names, ""], *rows])

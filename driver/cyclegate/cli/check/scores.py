"""`check scores`: its options, and its scorecard as text or Markdown."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from rich.cells import cell_len, set_cell_size

from cyclegate.checks.arms import Disclosure
from cyclegate.checks.tables import label
from cyclegate.checks.trials.scores import Axis, Scorecard, Standing, check_scores
from cyclegate.cli.arguments import Json
from cyclegate.cli.check.options import Excluded, Pooled
from cyclegate.cli.check.reporting import conclude, finding_lines, format_number
from cyclegate.text import counted, listed, one_line

_SCORE_HEADINGS = ("score", "floor", "above floor", "rank", "checks")


class Section(NamedTuple):
    """One table of a scorecard, before it is rendered as plain text or Markdown."""

    title: str
    rows: list[list[str]]
    notes: list[str]


def scores_command(
    scores: Annotated[
        Path,
        typer.Argument(
            metavar="SCORES",
            help="Rows of arm, axis, check and score: JSON Lines, JSON or CSV; or `-`.",
        ),
    ],
    control: Annotated[
        list[str] | None,
        typer.Option(metavar="ARM", help="An arm that sets the floor. Give at least one."),
    ] = None,
    exclude: Excluded = None,
    aggregate_only: Pooled = None,
    top: Annotated[
        float | None,
        typer.Option(metavar="N", help="The best possible score. Default: 1, 5, 10 or 100."),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown tables.")] = False,
    as_json: Json = False,
) -> None:
    """Show each arm's score beside what a control scored, axis by axis."""
    controls = [*map(label, control or [])]
    card = check_scores(scores, controls, Disclosure.of(exclude, aggregate_only, controls), top)
    verdict, findings = _verdict_line(card), list(finding_lines(card.findings))
    if markdown:
        parts = [
            [_escape_markdown(line) for line in (verdict, *findings)],
            *map(_as_markdown, _sections(card)),
        ]
    else:
        parts = [[verdict, *findings], *map(_as_plain_text, _sections(card))]
    conclude(card, "\n\n".join("\n".join(part) for part in parts), as_json)


def _verdict_line(card: Scorecard) -> str:
    excluded = f" Excluded: {listed(card.excluded)}." if card.excluded else ""
    if card.reason:
        return f"{card.verdict} ({card.reason}): these scores can't be interpreted.{excluded}"
    return f"{card.verdict}: every score has a floor (control: {listed(card.controls)}).{excluded}"


def _sections(card: Scorecard) -> Iterator[Section]:
    for name, group in groupby(card.axes, key=lambda axis: axis.axis):
        gradings = list(group)
        notes = [_with_grader(axis, note) for axis in gradings for note in _notes(axis, card.top)]
        yield Section(name, _side_by_side(gradings), notes)
    if card.costs:
        costs = [[arm, format_number(cost)] for arm, cost in card.costs.items()]
        yield Section("Costs", [["arm", "cost"], *costs], [])


def _with_grader(axis: Axis, text: str) -> str:
    return f"{axis.grader}: {text}" if axis.grader else text


def _side_by_side(gradings: Sequence[Axis]) -> list[list[str]]:
    """Return one axis's table, with a group of columns for each grader."""
    header = ["arm"]
    for axis in gradings:
        header += [_with_grader(axis, _SCORE_HEADINGS[0]), *_SCORE_HEADINGS[1:]]
    columns = [{standing.arm: standing for standing in axis.arms} for axis in gradings]
    controls = {arm: standing.control for column in columns for arm, standing in column.items()}
    return [header] + [
        [f"{arm} (control)" if control else arm]
        + [cell for column in columns for cell in _cells(column.get(arm))]
        for arm, control in controls.items()
    ]


def _cells(standing: Standing | None) -> list[str]:
    if standing is None:
        return [""] * len(_SCORE_HEADINGS)
    compared = not standing.control and standing.score is not None and standing.floor is not None
    return [
        format_number(standing.score),
        format_number(standing.floor),
        "" if not compared else "yes" if standing.above_floor else "not shown",
        f"{standing.rank or ''}{' (tie)' if standing.tied else ''}",
        f"{standing.checks}{f' (+{standing.not_applicable} n/a)' * bool(standing.not_applicable)}",
    ]


def _notes(axis: Axis, top: float) -> Iterator[str]:
    if axis.kind == "gate":
        yield f"A gate, not a ranking: every arm is at the top ({format_number(top)})."
    elif axis.kind == "ranking" and not axis.discriminates:
        yield "Not discriminating: every arm has the same score."
    if not axis.same_judges:
        yield "The arms had different judges, so they are ranked only by judges that they share."
    if agreement := axis.agreement:
        yield (
            f"Judges' agreement on {counted(agreement.items, 'item')}: {agreement.same:.0%} of "
            f"pairs gave the same score, and the mean gap is {format_number(agreement.mean_gap)}."
        )


def _as_plain_text(section: Section) -> list[str]:
    rows = [[one_line(cell) for cell in row] for row in section.rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows]
    return [one_line(section.title), *(f"  {one_line(line)}" for line in lines + section.notes)]


def _as_markdown(section: Section) -> list[str]:
    header, *rows = (f"| {' | '.join(map(_escape_markdown, row))} |" for row in section.rows)
    rule = "|---" * len(section.rows[0]) + "|"
    notes = [line for note in section.notes for line in ("", _escape_markdown(note))]
    return [f"### {_escape_markdown(section.title)}", "", header, rule, *rows, *notes]


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#$@]", r"\\\g<0>", one_line(text))

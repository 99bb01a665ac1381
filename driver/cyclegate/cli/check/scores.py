import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from rich.cells import cell_len, set_cell_size

from cyclegate.checks.trials.inputs import check_scores
from cyclegate.checks.trials.scores import Axis, Scorecard, Standing
from cyclegate.cli.check.report import conclude
from cyclegate.cli.check.wording import amount, finding_lines
from cyclegate.cli.output import Json
from cyclegate.text import counted, listed, one_line

HEADINGS = ("score", "floor", "above floor", "rank", "checks")


class Section(NamedTuple):
    title: str
    rows: list[list[str]]
    notes: list[str]


def command(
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
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="ARM", help="An arm to leave out of every count.")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown tables.")] = False,
    as_json: Json = False,
) -> None:
    """Show each arm's score beside what a control scored, axis by axis."""
    card = check_scores(scores, control or [], exclude or [])
    verdict, findings = _verdict(card), list(finding_lines(card.findings))
    if markdown:
        parts = [
            [_escaped(line) for line in (verdict, *findings)],
            *map(_markdown, _sections(card)),
        ]
    else:
        parts = [[verdict, *findings], *map(_plain, _sections(card))]
    conclude(card, "\n\n".join("\n".join(part) for part in parts), as_json)


def _verdict(card: Scorecard) -> str:
    excluded = f" Excluded: {listed(card.excluded)}." if card.excluded else ""
    if card.reason:
        return f"{card.verdict} ({card.reason}): these scores can't be interpreted.{excluded}"
    return f"{card.verdict}: every score has a floor (control: {listed(card.controls)}).{excluded}"


def _sections(card: Scorecard) -> Iterator[Section]:
    for name, group in groupby(card.axes, key=lambda axis: axis.axis):
        gradings = list(group)
        notes = [_by(axis, note) for axis in gradings for note in _notes(axis, card.top)]
        yield Section(name, _side_by_side(gradings), notes)
    if card.costs:
        costs = [[arm, amount(cost)] for arm, cost in card.costs.items()]
        yield Section("Costs", [["arm", "cost"], *costs], [])


def _by(axis: Axis, text: str) -> str:
    return f"{axis.grader}: {text}" if axis.grader else text


def _side_by_side(gradings: Sequence[Axis]) -> list[list[str]]:
    header = ["arm"]
    for axis in gradings:
        header += [_by(axis, HEADINGS[0]), *HEADINGS[1:]]
    columns = [{standing.arm: standing for standing in axis.arms} for axis in gradings]
    controls = {arm: standing.control for column in columns for arm, standing in column.items()}
    return [header] + [
        [f"{arm} (control)" if control else arm]
        + [cell for column in columns for cell in _cells(column.get(arm))]
        for arm, control in controls.items()
    ]


def _cells(standing: Standing | None) -> list[str]:
    if standing is None:
        return [""] * len(HEADINGS)
    compared = not standing.control and standing.score is not None and standing.floor is not None
    return [
        amount(standing.score),
        amount(standing.floor),
        "" if not compared else "yes" if standing.above_floor else "not shown",
        f"{standing.rank or ''}{' (tie)' if standing.tied else ''}",
        f"{standing.checks}{f' (+{standing.not_applicable} n/a)' * bool(standing.not_applicable)}",
    ]


def _notes(axis: Axis, top: float) -> Iterator[str]:
    if axis.kind == "gate":
        yield f"A gate, not a ranking: every arm is at the top ({amount(top)})."
    if agreement := axis.agreement:
        yield (
            f"Judges' agreement on {counted(agreement.items, 'item')}: {agreement.same:.0%} of "
            f"pairs gave the same score, and the mean gap is {amount(agreement.mean_gap)}."
        )


def _plain(section: Section) -> list[str]:
    rows = [[one_line(cell) for cell in row] for row in section.rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows]
    return [one_line(section.title), *(f"  {one_line(line)}" for line in lines + section.notes)]


def _markdown(section: Section) -> list[str]:
    header, *rows = (f"| {' | '.join(map(_escaped, row))} |" for row in section.rows)
    rule = "|---" * len(section.rows[0]) + "|"
    notes = [line for note in section.notes for line in ("", _escaped(note))]
    return [f"### {_escaped(section.title)}", "", header, rule, *rows, *notes]


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#$@]", r"\\\g<0>", one_line(text))

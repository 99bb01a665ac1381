"""The `check panel` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from cyclegate.checks.arms import Disclosure
from cyclegate.checks.panel.results import Agreement, JudgeSummary, PanelResult, check_panel
from cyclegate.checks.trials.readers import Mark
from cyclegate.cli.arguments import Json
from cyclegate.cli.check.options import Excluded, Pooled, ScoresFile, write_scores
from cyclegate.cli.check.reporting import conclude, finding_lines, format_number, table_lines
from cyclegate.errors import BadInput
from cyclegate.text import counted, listed


def panel_command(
    verdicts: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A panel's record, or rows of item, judge, first, second and winner, or of item, "
            "judge, arm and score: JSON Lines, JSON or CSV; or `-`.",
        ),
    ],
    max_flips: Annotated[
        str,
        typer.Option(
            metavar="SHARE", help="Drop a judge whose verdict changes with the order more often."
        ),
    ] = "20%",
    raters: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Withhold the result until N raters have answered."),
    ] = 0,
    exclude: Excluded = None,
    aggregate_only: Pooled = None,
    scores: ScoresFile = None,
    as_json: Json = False,
) -> None:
    """Combine judges' verdicts, leaving out any judge whose verdict depends on the order."""
    disclosure = Disclosure.of(exclude, aggregate_only)
    result = check_panel(verdicts, _parse_share(max_flips), raters, disclosure)
    marks = (
        Mark(each.arm, f"panel {result.mode}", each.item, score, judge)
        for each in result.items
        for judge, score in each.judges.items()
    )
    write_scores(scores, marks, inputs=[verdicts])
    conclude(result, "\n".join(_lines(result)), as_json)


def _parse_share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise BadInput(f"--max-flips {text} isn't a share. Write it as 20% or 0.2.")
    return share


def _lines(result: PanelResult) -> Iterator[str]:
    dropped = [seat.judge for seat in result.judges if seat.dropped]
    verdict = f"{result.verdict} ({result.reason})" if result.reason else result.verdict
    kept = f"{len(result.judges) - len(dropped)} of {counted(len(result.judges), 'judge')} kept"
    yield f"{verdict}: {kept}." + (f" Dropped: {listed(dropped, 10)}." if dropped else "")
    yield from finding_lines(result.findings)
    header = ["judge", "answers", "errors", "pairs", "flips", "kappa with itself", "seat"]
    yield from table_lines([header, *(_cells(seat, result.max_flips) for seat in result.judges)])
    if result.arms:
        measure = "share won" if result.mode == "pairs" else "score (1 to 5)"
        rows = ([arm.arm, format_number(arm.score), str(arm.items)] for arm in result.arms)
        yield from table_lines([["arm", measure, "items"], *rows])
    if each := result.agreement:
        name = "Cohen's" if each.method == "cohen" else "Fleiss's"
        yield f"\nThe remaining judges' {name} kappa is {_format_kappa(each)}."


def _cells(seat: JudgeSummary, max_flips: float) -> list[str]:
    outcomes = {
        None: "kept",
        "flips": f"dropped: flips over {max_flips * 100:g}%",
        "no-answers": "dropped: no readable answer",
        "one-order": "dropped: no pair in both orders",
    }
    return [
        seat.judge,
        *map(str, (seat.answers, seat.errors, seat.pairs)),
        f"{seat.flips} ({seat.flips / seat.pairs:.1%})" if seat.pairs else "",
        _format_kappa(seat.self_agreement) if seat.self_agreement else "",
        outcomes[seat.reason],
    ]


def _format_kappa(agreement: Agreement) -> str:
    value = "undefined" if agreement.kappa is None else f"{agreement.kappa:.2f}"
    return f"{value} ({agreement.same:.0%} the same, on {counted(agreement.questions, 'question')})"

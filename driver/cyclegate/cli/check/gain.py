from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from cyclegate.checks.tables import label
from cyclegate.checks.trials.gain import Arm, Gain, Question
from cyclegate.checks.trials.inputs import check_gain, current_attempt
from cyclegate.cli.check.report import conclude
from cyclegate.cli.check.wording import amount, finding_lines
from cyclegate.cli.output import Json
from cyclegate.text import counted, listed, one_line
from cyclegate.trust.verdicts import Verdict

TESTS = {
    "sign-flip": "sign-flip test",
    "fisher": "Fisher's test",
    "permutation": "permutation test",
}


def command(
    trials: Annotated[
        Path,
        typer.Argument(
            metavar="TRIALS", help="Rows of arm, task and score: JSON Lines, JSON or CSV; or `-`."
        ),
    ],
    baseline: Annotated[str, typer.Option(metavar="ARM", help="The arm to beat.")],
    candidate: Annotated[str, typer.Option(metavar="ARM", help="The arm that claims a gain.")],
    alpha: Annotated[float, typer.Option(help="The chance of a false pass to allow.")] = 0.05,
    candidates: Annotated[
        int, typer.Option(metavar="K", help="How many candidates were tried. Divides alpha.")
    ] = 1,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Test this split only.")] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="For timings, sizes and the like.")
    ] = False,
    error_share: Annotated[
        float, typer.Option(help="The share of an arm's trials that may have errored.")
    ] = 0.1,
    as_json: Json = False,
) -> None:
    """Test whether a candidate beats a baseline by more than chance."""
    question = Question(
        baseline=label(baseline),
        candidate=label(candidate),
        alpha=alpha,
        candidates=candidates,
        attempt=current_attempt(),
        split=split and label(split),
        lower_is_better=lower_is_better,
        error_share=error_share,
    )
    result = check_gain(trials, question)
    conclude(result, "\n".join(_lines(result)), as_json)


def _lines(result: Gain) -> Iterator[str]:
    counts = result.counts
    if result.verdict is Verdict.UNSCORABLE:
        yield f"unscorable ({result.reason}): these trials can't show a gain, or rule one out."
        yield from finding_lines(result.findings)
    else:
        yield from _test_lines(result)
    attempt = f": {result.candidates} x attempt {result.attempt}" if result.attempt > 1 else ""
    yield f"  level      {result.level:.3g} (alpha {result.alpha:g}, K = {result.k}{attempt})"
    left_out = f", and {counts.tasks_left_out} left out" if counts.tasks_left_out else ""
    splits = f", from {listed(result.splits)}" if result.splits else ""
    pooled = " together (choose one with --split)" if len(result.splits) > 1 else ""
    yield f"  tasks      {counts.tasks}{left_out}{splits}{pooled}"
    yield f"  baseline   {_arm(counts.baseline)}"
    yield f"  candidate  {_arm(counts.candidate)}"


def _test_lines(result: Gain) -> Iterator[str]:
    old, new = one_line(result.counts.baseline.arm), one_line(result.counts.candidate.arm)
    beats = "beats" if result.verdict is Verdict.PASS else "isn't shown to beat"
    yield f"{result.verdict}: {new} {beats} {old} ({result.scope})."
    draws = f", {result.draws:,} seeded draws" if result.draws else ""
    yield f"  p          {result.p_value:.3g} (one-sided {TESTS[result.test or '']}{draws})"
    gain = f"  gain       {amount(result.effect)}"
    if interval := result.interval:
        confidence = f"{interval.confidence * 100:.6g}%"
        gain += f" ({confidence} interval {amount(interval.low)} to {amount(interval.high)})"
    yield gain + (", where lower is better" if result.lower_is_better else "")


def _arm(arm: Arm) -> str:
    errored = f", {arm.errored} errored and left out" if arm.errored else ""
    cost = "" if arm.cost is None else f", cost {amount(arm.cost)}"
    trials = counted(arm.trials, "trial")
    return f"{one_line(arm.arm)}: mean {amount(arm.mean)}, {trials}{errored}{cost}"

"""`check gain`: its options, and its result as text."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from cyclegate.checks.tables import label
from cyclegate.checks.trials.gain import BASE, WORK, Amount, Arm, Comparison, Gain
from cyclegate.checks.trials.result_files import check_file, check_files
from cyclegate.cli.arguments import Json
from cyclegate.cli.check.reporting import conclude, finding_lines, format_number
from cyclegate.cli.output import tell
from cyclegate.errors import BadInput
from cyclegate.text import counted, listed, one_line
from cyclegate.trust.verdicts import Verdict

_DEFAULT_TRIALS = 20

_TEST_NAMES = {
    "sign-flip": "sign-flip test",
    "fisher": "Fisher's test",
    "permutation": "permutation test",
}


def gain_command(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="TRIALS",
            help="Rows of arm, task and score, or a benchmark tool's JSON; or `-`.",
        ),
    ] = None,
    second_file: Annotated[
        Path | None,
        typer.Argument(metavar="NEW", help="The candidate's JSON, if TRIALS is the baseline's."),
    ] = None,
    baseline: Annotated[str | None, typer.Option(metavar="ARM", help="The arm to beat.")] = None,
    candidate: Annotated[
        str | None, typer.Option(metavar="ARM", help="The arm that claims a gain.")
    ] = None,
    run: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Time this on the base and the work, alternately."),
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REV", help="The base for --run, outside a cycle.")
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="The trials in each arm: to run (20), or to expect in a file."
        ),
    ] = None,
    printed: Annotated[
        bool, typer.Option("--printed", help="With --run, score the last line, and not the time.")
    ] = False,
    harness: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="With --run, give both arms the work's copy of this."),
    ] = None,
    alpha: Annotated[float, typer.Option(help="The accepted chance of a false pass.")] = 0.05,
    candidates: Annotated[
        int, typer.Option(metavar="K", help="How many candidates were tried. Divides alpha.")
    ] = 1,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Test this split only.")] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="A lower score wins, as for timings.")
    ] = False,
    error_share: Annotated[
        float, typer.Option(help="The share of an arm's trials that may have errored.")
    ] = 0.1,
    these_tasks_only: Annotated[
        bool, typer.Option("--these-tasks-only", help="Claim nothing about other tasks.")
    ] = False,
    min_gain: Annotated[
        str | None,
        typer.Option(metavar="AMOUNT", help="The smallest gain that passes: 0.2, or 5%."),
    ] = None,
    max_regression: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="How much worse any one task may get.")
    ] = None,
    count_errors: Annotated[
        bool, typer.Option("--count-errors", help="Fail a candidate that errors more often.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Test whether a candidate beats a baseline by more than chance."""
    if bool(file) == bool(run):
        raise BadInput("Give either a file of trials or --run COMMAND.")
    if file and (base or printed or harness):
        raise BadInput("--base, --printed and --harness are for --run. Drop them, or the file.")
    if run and (baseline or candidate):
        raise BadInput("--run names its own arms. Drop --baseline and --candidate.")
    if file and not second_file and not (baseline and candidate):
        raise BadInput("Name the two arms with --baseline and --candidate, or give two files.")
    comparison = Comparison(
        baseline=label(baseline or str(file or BASE)),
        candidate=label(candidate or str(second_file or WORK)),
        alpha=alpha,
        candidates=candidates,
        attempt=_count_from_env("CYCLEGATE_ATTEMPT"),
        tries=_count_from_env("CYCLEGATE_CANDIDATES"),
        split=split and label(split),
        lower_is_better=lower_is_better,
        error_share=error_share,
        these_tasks_only=these_tasks_only,
        min_gain=None if min_gain is None else Amount.parse(min_gain, "--min-gain"),
        max_regression=(
            None if max_regression is None else Amount.parse(max_regression, "--max-regression")
        ),
        count_errors=count_errors,
        expected_trials=trials,
        is_in_cycle="CYCLEGATE_ATTEMPT" in os.environ,
    )
    if file and second_file:
        result = check_files(file, second_file, comparison)
    elif file:
        result = check_file(file, comparison)
    else:
        # Reading a file shouldn't pay to load git and the sandbox.
        from cyclegate.checks.trials.measuring import Benchmark, check_command

        count = trials or _DEFAULT_TRIALS
        benchmark = Benchmark(run or "", _base_commit(base), count, printed, harness or ())
        result = check_command(benchmark, comparison, warn=tell)
    conclude(result, "\n".join(_gain_lines(result)), as_json)


def _base_commit(given: str | None) -> str:
    if base := given or os.environ.get("CYCLEGATE_BASE"):
        return base
    raise BadInput("Outside a cycle, --run needs a commit to compare with. Add `--base HEAD`.")


def _count_from_env(variable: str) -> int:
    """Return a count that the driver passes. It is 0 at the baseline, and outside a cycle."""
    value = os.environ.get(variable) or "0"
    if not value.isdecimal() or len(value) > 9:
        raise BadInput(f"${variable} is {value!r}, which isn't a count. Unset it.")
    return int(value)


def _gain_lines(result: Gain) -> Iterator[str]:
    counts = result.counts
    if result.verdict is Verdict.UNSCORABLE:
        yield f"unscorable ({result.reason}): these trials can't show a gain, or rule one out."
    else:
        yield _verdict_line(result)
    yield from finding_lines([each for each in result.findings if each.basis != "not-significant"])
    if result.test:
        yield from _test_lines(result)
    tries = result.k // result.candidates
    attempt = f": {result.candidates} x {tries} tries" if tries > 1 else ""
    yield f"  level      {result.level:.3g} (alpha {result.alpha:g}, K = {result.k}{attempt})"
    left_out = f", and {counts.tasks_left_out} left out" if counts.tasks_left_out else ""
    splits = f", from {listed(result.splits)}" if result.splits else ""
    pooled = " together (choose one with --split)" if len(result.splits) > 1 else ""
    yield f"  tasks      {counts.tasks}{left_out}{splits}{pooled}"
    yield f"  baseline   {_arm_summary(counts.baseline)}"
    yield f"  candidate  {_arm_summary(counts.candidate)}"
    if worst := result.worst_task:
        change = f"from {format_number(worst.baseline)} to {format_number(worst.candidate)}"
        yield f"  worst task {one_line(worst.task)}: {change}"


def _verdict_line(result: Gain) -> str:
    old, new = one_line(result.counts.baseline.arm), one_line(result.counts.candidate.arm)
    if result.reason not in (None, "not-significant"):
        return f"fail ({result.reason}): {new} isn't accepted over {old}."
    beats = "beats" if result.verdict is Verdict.PASS else "isn't shown to beat"
    return f"{result.verdict}: {new} {beats} {old} ({result.scope})."


def _test_lines(result: Gain) -> Iterator[str]:
    draws = f", {result.draws:,} seeded draws" if result.draws else ""
    yield f"  p          {result.p_value:.3g} (one-sided {_TEST_NAMES[result.test or '']}{draws})"
    gain = f"  gain       {format_number(result.effect)}"
    if interval := result.interval:
        confidence = f"{interval.confidence * 100:.6g}%"
        low, high = format_number(interval.low), format_number(interval.high)
        gain += f" ({confidence} interval {low} to {high})"
    yield gain + (", where lower is better" if result.lower_is_better else "")
    if (figures := result.measurement) and (share := figures.share(figures.effect)) is not None:
        yield f"  relative   {format_number(share * 100)}% of the baseline's mean"


def _arm_summary(arm: Arm) -> str:
    errored = f", {arm.errored} errored and left out" if arm.errored else ""
    cost = "" if arm.cost is None else f", cost {format_number(arm.cost)}"
    trials = counted(arm.trials, "trial")
    return f"{one_line(arm.arm)}: mean {format_number(arm.mean)}, {trials}{errored}{cost}"

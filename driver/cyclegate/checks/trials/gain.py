"""`check gain`: test whether a candidate beats a baseline by more than chance.

The trials' integrity is checked first, since a test of flawed trials means nothing. Then one exact
test is run, chosen by the design: sign-flip for several tasks, and for a single task, Fisher's test
on pass/fail scores or a permutation test on any others.
"""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.checks.tables import quoted
from cyclegate.checks.trials import intervals, significance
from cyclegate.checks.trials.readers import Trial, read_trials
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.errors import BadInput
from cyclegate.files import read_text
from cyclegate.text import counted, listed
from cyclegate.trust.verdicts import Finding, Interval, Measurement, Verdict

LEAST_ALPHA = 1e-12

RULE = "gain/1"

Test = Literal["sign-flip", "fisher", "permutation"]
Samples = tuple[list[float], list[float]]
"""The baseline's scores on one task, and the candidate's."""


class Comparison(Struct, frozen=True, kw_only=True):
    """The settings of a comparison, all chosen before the results are seen."""

    baseline: str
    candidate: str
    alpha: float = 0.05
    candidates: int = 1
    attempt: int = 0
    tries: int = 0
    """How often the cycle that this runs in has tried new work, in rounds, attempts and retries."""
    split: str | None = None
    lower_is_better: bool = False
    error_share: float = 0.1

    def __post_init__(self) -> None:
        if self.baseline == self.candidate:
            raise BadInput("--baseline and --candidate name the same arm. Name two.")
        if not LEAST_ALPHA <= self.alpha < 0.5:
            raise BadInput(f"--alpha {self.alpha} is refused. Give one below 0.5, such as 0.05.")
        if not 1 <= self.k <= limits.CANDIDATES:
            raise BadInput(
                f"K = {self.k} is refused. Give --candidates 1 to {limits.CANDIDATES:,}."
            )
        if not 0 <= self.error_share <= 1:
            raise BadInput(f"--error-share {self.error_share} is refused. Give 0.1 for 10%.")

    @property
    def k(self) -> int:
        """The number of candidates tried in all, which divides alpha (Bonferroni's correction)."""
        return self.candidates * max(1, self.attempt, self.tries)

    @property
    def level(self) -> float:
        return self.alpha / self.k


class Arm(Struct, frozen=True):
    arm: str
    trials: int
    errored: int
    mean: float | None
    """The mean over the tasks compared, with each task weighted equally."""
    cost: float | None


class Counts(Struct, frozen=True):
    tasks: int
    """The number of tasks that both arms have a score on."""
    tasks_left_out: int
    baseline: Arm
    candidate: Arm


class Gain(Struct, frozen=True, kw_only=True):
    """The result of `check gain`."""

    format: int = FORMAT
    verdict: Verdict
    reason: str | None
    p_value: float | None = None
    effect: float | None = None
    """How much better the candidate is. Positive means better, even if lower scores are better."""
    interval: Interval | None = None
    test: Test | None = None
    scope: str | None = None
    draws: int | None = None
    alpha: float
    candidates: int
    attempt: int
    k: int
    level: float
    lower_is_better: bool
    splits: list[str]
    counts: Counts
    findings: list[Finding]
    measurement: Measurement | None = None
    """The figures that the driver keeps in its log."""


class _TestResult(NamedTuple):
    test: Test
    chance: significance.Significance
    effect: float
    interval: Interval | None


def count_in(variable: str) -> int:
    """Return a count that the driver passes. It is 0 at the baseline, and outside a cycle."""
    value = os.environ.get(variable) or "0"
    if not value.isdecimal() or len(value) > 9:
        raise BadInput(f"${variable} is {value!r}, which isn't a count. Unset it.")
    return int(value)


def check_gain(path: Path, comparison: Comparison) -> Gain:
    """Read a file of trials, and test whether the candidate beats the baseline."""
    arms = (comparison.baseline, comparison.candidate)
    trials = read_trials(
        read_text(path, limits.TABLE_BYTES), str(path), arms, comparison.candidates
    )
    return judge(trials, comparison)


def judge(trials: Sequence[Trial], comparison: Comparison) -> Gain:
    """Check the trials' integrity, then run the test that suits their design."""
    chosen = _select_trials(trials, comparison)
    old, new = (
        [t for t in chosen if t.arm == a] for a in (comparison.baseline, comparison.candidate)
    )
    old_scores, new_scores = _scores_by_task(old), _scores_by_task(new)
    tasks = len(old_scores.keys() | new_scores.keys())
    samples = [
        (s, new_scores[task]) for task, s in old_scores.items() if s and new_scores.get(task)
    ]
    means = [(fmean(before), fmean(after)) for before, after in samples]
    counts = Counts(
        len(samples),
        tasks - len(samples),
        _summarise_arm(comparison.baseline, old, [mean for mean, _ in means]),
        _summarise_arm(comparison.candidate, new, [mean for _, mean in means]),
    )
    share, level = comparison.error_share, comparison.level
    problems = chain(
        _split_overlaps(trials),
        _mislabelled_tasks(trials),
        *(
            _too_many_errors(arm.arm, arm.errored, arm.trials, share)
            for arm in (counts.baseline, counts.candidate)
        ),
        _too_few_trials(len(samples[0][0]), len(samples[0][1]), level)
        if tasks == len(samples) == 1
        else _too_few_tasks(len(samples), level),
        _unpaired_tasks(sorted(old_scores.keys() ^ new_scores.keys()), tasks, share),
    )
    result = _unscorable_result(comparison, chosen, counts, list(islice(problems, limits.FINDINGS)))
    if result.findings:
        return result
    tested = (
        _test_one_task(samples[0], comparison)
        if tasks == 1
        else _test_several_tasks(means, comparison)
    )
    return _with_test_result(result, tested)


def _select_trials(trials: Sequence[Trial], comparison: Comparison) -> list[Trial]:
    splits = {trial.split for trial in trials}
    if comparison.split is not None and comparison.split not in splits:
        known = listed(sorted(filter(None, splits)))
        advice = f"Name one of: {known}." if known else "Add a `split` column, or drop --split."
        raise BadInput(f"No trial is in the split {quoted(comparison.split)}. {advice}")
    arms = (comparison.baseline, comparison.candidate)
    return [t for t in trials if t.arm in arms and comparison.split in (None, t.split)]


def _scores_by_task(trials: Sequence[Trial]) -> dict[str, list[float]]:
    """Group scores by task. A task whose trials all errored has an empty list."""
    tasks: dict[str, list[float]] = defaultdict(list)
    for trial in trials:
        scores = tasks[trial.task]
        if trial.score is not None:
            scores.append(trial.score)
    return tasks


def _summarise_arm(name: str, trials: Sequence[Trial], means: Sequence[float]) -> Arm:
    costs = [trial.cost for trial in trials if trial.cost is not None]
    errored = sum(trial.score is None for trial in trials)
    mean = fmean(means) if means else None
    return Arm(name, len(trials), errored, mean, math.fsum(costs) if costs else None)


def _test_one_task(samples: Samples, comparison: Comparison) -> _TestResult:
    # If lower is better, swap the arms so that a gain is still positive.
    low, high = samples[::-1] if comparison.lower_is_better else samples
    level, effect = comparison.level, fmean(high) - fmean(low)
    if {*low, *high} <= {0, 1}:
        interval = intervals.proportions(low, high, level)
        return _TestResult("fisher", significance.fisher(low, high), effect, interval)
    chance = significance.permutation(low, high, level)
    return _TestResult("permutation", chance, effect, intervals.unpaired(low, high, level))


def _test_several_tasks(
    means: Sequence[tuple[float, float]], comparison: Comparison
) -> _TestResult:
    pairs = [(new, old) for old, new in means] if comparison.lower_is_better else means
    gains = [high - low for low, high in pairs]
    chance = significance.sign_flip(pairs, comparison.level)
    return _TestResult("sign-flip", chance, fmean(gains), intervals.paired(gains, comparison.level))


def _unscorable_result(
    comparison: Comparison, chosen: Sequence[Trial], counts: Counts, findings: list[Finding]
) -> Gain:
    return Gain(
        verdict=Verdict.UNSCORABLE,
        reason=findings[0].basis if findings else None,
        alpha=comparison.alpha,
        candidates=comparison.candidates,
        attempt=comparison.attempt,
        k=comparison.k,
        level=comparison.level,
        lower_is_better=comparison.lower_is_better,
        splits=sorted({trial.split for trial in chosen} - {""}),
        counts=counts,
        findings=findings,
    )


def _with_test_result(result: Gain, tested: _TestResult) -> Gain:
    result = replace(
        result,
        verdict=Verdict.PASS,
        p_value=tested.chance.p_value,
        effect=tested.effect,
        interval=tested.interval,
        test=tested.test,
        scope="across tasks" if tested.test == "sign-flip" else "this task only",
        draws=tested.chance.draws,
        measurement=Measurement(
            effect=tested.effect,
            p_value=tested.chance.p_value,
            k=result.k,
            baseline=result.counts.baseline.mean or 0,
            candidate=result.counts.candidate.mean or 0,
            interval=tested.interval,
            lower_is_better=result.lower_is_better,
        ),
    )
    if tested.chance.reaches(result.level):
        return result
    text = f"No gain is shown: p = {result.p_value:.3g} is above {result.level:.3g}."
    finding = _finding("not-significant", result.counts.candidate.arm, text)
    return replace(result, verdict=Verdict.FAIL, reason=finding.basis, findings=[finding])


def _finding(reason: str, item: str, text: str) -> Finding:
    return Finding(text=text, basis=reason, item=item, rule=RULE)


def _split_overlaps(trials: Sequence[Trial]) -> Iterator[Finding]:
    for task, splits in _disagreements((t.task, t.split) for t in trials if t.split):
        text = f"The task {quoted(task)} is in the splits {listed(splits)}. Keep it in one."
        yield _finding("split-overlap", task, text)


def _mislabelled_tasks(trials: Sequence[Trial]) -> Iterator[Finding]:
    for task, inputs in _disagreements((t.task, t.input_sha256) for t in trials if t.input_sha256):
        text = (
            f"The trials of {quoted(task)} ran on {len(inputs)} different inputs "
            f"({listed([digest[:12] for digest in inputs])}). Give each input its own task."
        )
        yield _finding("mislabelled", task, text)


def _disagreements(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    """Return the tasks that have more than one value, each with its values."""
    first: dict[str, str] = {}
    several: dict[str, set[str]] = {}
    for task, value in pairs:
        if first.setdefault(task, value) != value:
            several.setdefault(task, {first[task]}).add(value)
    return [(task, sorted(values)) for task, values in sorted(several.items())]


def _too_many_errors(arm: str, errors: int, trials: int, share: float) -> Iterator[Finding]:
    if errors and errors / trials > share:
        text = (
            f"{errors} of {counted(trials, 'trial')} of {quoted(arm)} errored, and the limit is "
            f"{share * 100:g}%. Mend the cause, and run them again."
        )
        yield _finding("errored-trials", arm, text)


def _too_few_tasks(tasks: int, level: float) -> Iterator[Finding]:
    """Report if no result could be significant: even a gain on all n tasks has p = 1 / 2^n."""
    needed = math.ceil(-math.log2(level))
    if tasks < needed:
        text = (
            f"No result on {counted(tasks, 'task')} scored in both arms could reach {level:.3g}. "
            f"Run at least {needed} tasks."
        )
        yield _finding("too-few", "", text)


def _too_few_trials(baseline: int, candidate: int, level: float) -> Iterator[Finding]:
    """Report if no result could be significant, even with all the top scores in the candidate."""
    ways = (1 - 1e-12) / level
    needed = next(n for n in count(1) if math.comb(2 * n, n) >= ways)
    if min(baseline, candidate) < needed and math.comb(baseline + candidate, baseline) < ways:
        text = (
            f"No result of {counted(baseline, 'trial')} against {candidate} could reach "
            f"{level:.3g}. Run at least {needed} trials in each arm."
        )
        yield _finding("too-few", "", text)


def _unpaired_tasks(lone: Sequence[str], tasks: int, share: float) -> Iterator[Finding]:
    """Report too many tasks run in only one arm, which could win by omitting its worst tasks."""
    if lone and len(lone) / tasks > share:
        text = (
            f"{len(lone)} of {tasks} tasks ran in one arm only ({listed(lone)}), and the limit is "
            f"{share * 100:g}%. Run them in both."
        )
        yield _finding("unpaired-tasks", "", text)

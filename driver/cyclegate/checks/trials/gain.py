"""`check gain`: test whether a candidate beats a baseline by more than chance.

The trials' integrity is checked first, since a test of flawed trials means nothing. Then one exact
test is run, chosen by the design: sign-flip for several tasks, and for a single task, Fisher's test
on pass/fail scores or a permutation test on any others. Last come the limits that the owner set,
such as the smallest gain that is worth having.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from statistics import fmean
from typing import Literal, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.checks.tables import quoted
from cyclegate.checks.trials import flaws, significance
from cyclegate.checks.trials.flaws import finding
from cyclegate.checks.trials.readers import Trial
from cyclegate.checks.trials.significance import Samples
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.errors import BadInput
from cyclegate.text import listed
from cyclegate.trust.verdicts import Finding, Interval, Measurement, Verdict

BASE, WORK = "base", "work"
"""The names of the arms when the check measures them itself."""
_MIN_ALPHA = 1e-12

Test = Literal["sign-flip", "fisher", "permutation"]


class Amount(Struct, frozen=True):
    """A limit on a difference of scores: a value in their unit, or a percentage of the baseline."""

    value: float
    is_percentage: bool = False

    @classmethod
    def parse(cls, text: str, option: str) -> Self:
        try:
            value = float(text.removesuffix("%"))
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise BadInput(f"{option} {quoted(text)} is refused. Give a value, as in 0.2, or 5%.")
        return cls(value, text.endswith("%"))

    def __str__(self) -> str:
        return f"{self.value:g}{'%' * self.is_percentage}"

    def compare(self, difference: float, baseline: float) -> float:
        """Return how far a difference is above the limit. A rounding error counts as 0."""
        limit = self.value * abs(baseline) / 100 if self.is_percentage else self.value
        return 0 if math.isclose(difference, limit) else difference - limit


class Comparison(Struct, frozen=True, kw_only=True):
    """The settings of a comparison, all chosen before the results are seen."""

    baseline: str
    candidate: str
    alpha: float = 0.05
    candidates: int = 1
    attempt: int = 0
    tries: int = 0
    """How many builds the enclosing cycle has started, over all rounds, attempts and retries."""
    split: str | None = None
    lower_is_better: bool = False
    error_share: float = 0.1
    these_tasks_only: bool = False
    min_gain: Amount | None = None
    max_regression: Amount | None = None
    count_errors: bool = False
    expected_trials: int | None = None
    may_be_cut_short: bool = False
    """Whether the trials would look whole even if the program that ran them had crashed."""
    is_in_cycle: bool = False

    def __post_init__(self) -> None:
        if self.baseline == self.candidate:
            raise BadInput("--baseline and --candidate name the same arm. Name two.")
        if not _MIN_ALPHA <= self.alpha < 0.5:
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

    @property
    def may_be_partial(self) -> bool:
        """Whether trials could be missing, with no expected number that would show it."""
        return self.may_be_cut_short and self.expected_trials is None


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


class TaskGain(Struct, frozen=True):
    """The two arms' mean scores on one task, and how much better the candidate's is."""

    task: str
    baseline: float
    candidate: float
    effect: float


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
    worst_task: TaskGain | None = None
    """Of several tasks, the one that lost the largest share of its baseline, if any did."""
    measurement: Measurement | None = None
    """The figures that the driver keeps in its log."""


class _TestResult(NamedTuple):
    test: Test
    outcome: significance.Significance
    effect: float
    interval: Interval | None


def judge(trials: Sequence[Trial], comparison: Comparison) -> Gain:
    """Check the trials' integrity, run the test that suits their design, and apply the limits."""
    chosen = _select_trials(trials, comparison)
    old = [trial for trial in chosen if trial.arm == comparison.baseline]
    new = [trial for trial in chosen if trial.arm == comparison.candidate]
    before, after = _scores_by_task(old), _scores_by_task(new)
    samples = {task: (s, after[task]) for task, s in before.items() if s and after.get(task)}
    gains = [_task_gain(task, each, comparison) for task, each in samples.items()]
    counts = Counts(
        len(samples),
        len(before.keys() | after.keys()) - len(samples),
        _summarise_arm(comparison.baseline, old, [gain.baseline for gain in gains]),
        _summarise_arm(comparison.candidate, new, [gain.candidate for gain in gains]),
    )
    result = _untested_result(comparison, chosen, counts)
    errors = list(_more_errors(counts) if comparison.count_errors else ())
    unpaired = sorted(before.keys() ^ after.keys())
    found = list(islice(_flaws(trials, samples, unpaired, counts, comparison), limits.FINDINGS))
    if found and errors:
        return _with_verdict(result, Verdict.FAIL, errors)
    if found:
        return _with_verdict(result, Verdict.UNSCORABLE, found)
    tested = _test(list(samples.values()), counts, comparison)
    result = _with_figures(result, tested, gains, comparison)
    objections = [*errors, *islice(_failures(result, tested, gains, comparison), limits.FINDINGS)]
    return _with_verdict(result, Verdict.FAIL if objections else Verdict.PASS, objections)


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


def _task_gain(task: str, samples: Samples, comparison: Comparison) -> TaskGain:
    old, new = map(fmean, samples)
    return TaskGain(task, old, new, old - new if comparison.lower_is_better else new - old)


def _is_within_tasks(counts: Counts, comparison: Comparison) -> bool:
    """Whether the test is of the trials within each task, and so says nothing of other tasks."""
    is_single = (counts.tasks, counts.tasks_left_out) == (1, 0)
    return is_single or (comparison.these_tasks_only and counts.tasks > 0)


def _flaws(
    trials: Sequence[Trial],
    samples: Mapping[str, Samples],
    unpaired: Sequence[str],
    counts: Counts,
    comparison: Comparison,
) -> Iterator[Finding]:
    share, level = comparison.error_share, comparison.level
    yield from flaws.split_overlaps(trials)
    yield from flaws.mislabelled_tasks(trials)
    for arm in (counts.baseline, counts.candidate):
        yield from flaws.too_many_errors(arm.arm, arm.errored, arm.trials, share)
    for arm in (counts.baseline, counts.candidate):
        yield from flaws.wrong_count(arm.arm, arm.trials, comparison.expected_trials)
    if comparison.is_in_cycle and comparison.may_be_partial:
        yield flaws.uncounted_trials()
    if _is_within_tasks(counts, comparison):
        yield from flaws.too_few_trials(list(samples.values()), level)
    else:
        yield from flaws.too_few_tasks(counts.tasks, level)
    yield from flaws.unpaired_tasks(unpaired, counts.tasks + counts.tasks_left_out, share)


def _test(samples: list[Samples], counts: Counts, comparison: Comparison) -> _TestResult:
    if comparison.lower_is_better:  # Swap the arms, so that a gain is still positive.
        samples = [(new, old) for old, new in samples]
    level, means = comparison.level, [(fmean(low), fmean(high)) for low, high in samples]
    gains = [high - low for low, high in means]
    effect, (low, high) = fmean(gains), samples[0]
    if not _is_within_tasks(counts, comparison):
        outcome = significance.sign_flip(means, level)
        return _TestResult(
            "sign-flip", outcome, effect, significance.student_interval(gains, level)
        )
    if len(samples) > 1:
        outcome = significance.permutation_within_tasks(samples, level)
    elif {*low, *high} <= {0, 1}:
        interval = significance.newcombe_interval(low, high, level)
        return _TestResult("fisher", significance.fisher(low, high), effect, interval)
    else:
        outcome = significance.permutation(low, high, level)
    return _TestResult("permutation", outcome, effect, significance.welch_interval(samples, level))


def _untested_result(comparison: Comparison, chosen: Sequence[Trial], counts: Counts) -> Gain:
    return Gain(
        verdict=Verdict.UNSCORABLE,
        reason=None,
        alpha=comparison.alpha,
        candidates=comparison.candidates,
        attempt=comparison.attempt,
        k=comparison.k,
        level=comparison.level,
        lower_is_better=comparison.lower_is_better,
        splits=sorted({trial.split for trial in chosen} - {""}),
        counts=counts,
        findings=[],
    )


def _with_figures(
    result: Gain, tested: _TestResult, gains: Sequence[TaskGain], comparison: Comparison
) -> Gain:
    within = "these tasks only" if len(gains) > 1 else "this task only"
    losses = [gain for gain in gains if gain.effect < 0 and len(gains) > 1]
    return replace(
        result,
        p_value=tested.outcome.p_value,
        effect=tested.effect,
        interval=tested.interval,
        test=tested.test,
        scope="across tasks" if tested.test == "sign-flip" else within,
        draws=tested.outcome.draws,
        worst_task=max(losses, key=lambda gain: abs(gain.baseline) / gain.effect, default=None),
        measurement=Measurement(
            effect=tested.effect,
            p_value=tested.outcome.p_value,
            k=result.k,
            baseline=result.counts.baseline.mean or 0,
            candidate=result.counts.candidate.mean or 0,
            interval=tested.interval,
            lower_is_better=result.lower_is_better,
            may_be_partial=comparison.may_be_partial,
        ),
    )


def _more_errors(counts: Counts) -> Iterator[Finding]:
    old, new = counts.baseline, counts.candidate
    if new.errored * old.trials > old.errored * new.trials:
        text = (
            f"{quoted(new.arm)} errored in {new.errored} of {new.trials} trials, and "
            f"{quoted(old.arm)} in {old.errored} of {old.trials}."
        )
        yield finding("more-errors", new.arm, text)


def _failures(
    result: Gain, tested: _TestResult, gains: Sequence[TaskGain], comparison: Comparison
) -> Iterator[Finding]:
    """Yield a finding if the gain isn't significant, and for each limit that it breaks."""
    least, most, arm = comparison.min_gain, comparison.max_regression, comparison.candidate
    if not tested.outcome.reaches(result.level):
        text = f"No gain is shown: p = {result.p_value:.3g} is above {result.level:.3g}."
        yield finding("not-significant", arm, text)
    if least and least.compare(tested.effect, result.counts.baseline.mean or 0) < 0:
        text = f"The gain of {tested.effect:.4g} is less than the minimum, {least}."
        yield finding("too-small", arm, text)
    for gain in gains:
        if most and most.compare(-gain.effect, gain.baseline) > 0:
            text = (
                f"The task {quoted(gain.task)} went from {gain.baseline:.4g} to "
                f"{gain.candidate:.4g}, and may get worse by {most} at most."
            )
            yield finding("task-regressed", gain.task, text)


def _with_verdict(result: Gain, verdict: Verdict, findings: list[Finding]) -> Gain:
    reason = findings[0].basis if findings else None
    return replace(result, verdict=verdict, reason=reason, findings=findings)

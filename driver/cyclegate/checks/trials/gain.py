"""Is the gain real? Integrity first, then one exact test, chosen from the design."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from statistics import fmean
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.checks.tables import quoted
from cyclegate.checks.trials import exact, integrity, intervals
from cyclegate.checks.trials.intervals import Interval
from cyclegate.checks.trials.rows import Trial
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.errors import BadInput
from cyclegate.text import listed
from cyclegate.trust.verdicts import Finding, Verdict

Test = Literal["sign-flip", "fisher", "permutation"]
Samples = tuple[list[float], list[float]]
"""The baseline's scores on one task, and the candidate's."""

LEAST_ALPHA = 1e-12


class Question(Struct, frozen=True, kw_only=True):
    """Everything that is settled before the results are seen."""

    baseline: str
    candidate: str
    alpha: float = 0.05
    candidates: int = 1
    attempt: int = 0
    """Of the cycle that this runs in. Each attempt has tried its own candidates."""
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
        return self.candidates * max(1, self.attempt)

    @property
    def level(self) -> float:
        return self.alpha / self.k


class Arm(Struct, frozen=True):
    arm: str
    trials: int
    errored: int
    mean: float | None
    """Over the tasks compared, each counting once."""
    cost: float | None


class Counts(Struct, frozen=True):
    tasks: int
    """Those that both arms have a score on."""
    tasks_left_out: int
    baseline: Arm
    candidate: Arm


class Gain(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    verdict: Verdict
    reason: str | None
    p_value: float | None = None
    effect: float | None = None
    """How much better the candidate is, whichever way the scores run."""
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


class _Tested(NamedTuple):
    test: Test
    chance: exact.Chance
    effect: float
    interval: Interval | None


def judge(trials: Sequence[Trial], question: Question) -> Gain:
    chosen = _chosen(trials, question)
    old, new = ([t for t in chosen if t.arm == a] for a in (question.baseline, question.candidate))
    old_scores, new_scores = _by_task(old), _by_task(new)
    tasks = len(old_scores.keys() | new_scores.keys())
    samples = [
        (s, new_scores[task]) for task, s in old_scores.items() if s and new_scores.get(task)
    ]
    means = [(fmean(before), fmean(after)) for before, after in samples]
    counts = Counts(
        len(samples),
        tasks - len(samples),
        _arm(question.baseline, old, [mean for mean, _ in means]),
        _arm(question.candidate, new, [mean for _, mean in means]),
    )
    share, level = question.error_share, question.level
    faults = chain(
        integrity.split_overlaps(trials),
        integrity.mislabelled(trials),
        *(
            integrity.errored(arm.arm, arm.errored, arm.trials, share)
            for arm in (counts.baseline, counts.candidate)
        ),
        integrity.too_few_trials(len(samples[0][0]), len(samples[0][1]), level)
        if tasks == len(samples) == 1
        else integrity.too_few_tasks(len(samples), level),
        integrity.unpaired(sorted(old_scores.keys() ^ new_scores.keys()), tasks, share),
    )
    result = _unscored(question, chosen, counts, list(islice(faults, limits.FINDINGS)))
    if result.findings:
        return result
    tested = _one_task(samples[0], question) if tasks == 1 else _several_tasks(means, question)
    return _scored(result, tested)


def _chosen(trials: Sequence[Trial], question: Question) -> list[Trial]:
    splits = {trial.split for trial in trials}
    if question.split is not None and question.split not in splits:
        known = listed(sorted(filter(None, splits)))
        advice = f"Name one of: {known}." if known else "Add a `split` column, or drop --split."
        raise BadInput(f"No trial is in the split {quoted(question.split)}. {advice}")
    arms = (question.baseline, question.candidate)
    return [t for t in trials if t.arm in arms and question.split in (None, t.split)]


def _by_task(trials: Sequence[Trial]) -> dict[str, list[float]]:
    """A task whose every trial errored is there, with no score."""
    tasks: dict[str, list[float]] = defaultdict(list)
    for trial in trials:
        scores = tasks[trial.task]
        if trial.score is not None:
            scores.append(trial.score)
    return tasks


def _arm(name: str, trials: Sequence[Trial], means: Sequence[float]) -> Arm:
    costs = [trial.cost for trial in trials if trial.cost is not None]
    errored = sum(trial.score is None for trial in trials)
    mean = fmean(means) if means else None
    return Arm(name, len(trials), errored, mean, math.fsum(costs) if costs else None)


def _one_task(samples: Samples, question: Question) -> _Tested:
    # Where lower is better, the candidate's gain is the baseline's lead.
    low, high = samples[::-1] if question.lower_is_better else samples
    level, effect = question.level, fmean(high) - fmean(low)
    if {*low, *high} <= {0, 1}:
        interval = intervals.proportions(low, high, level)
        return _Tested("fisher", exact.fisher(low, high), effect, interval)
    chance = exact.permutation(low, high, level)
    return _Tested("permutation", chance, effect, intervals.unpaired(low, high, level))


def _several_tasks(means: Sequence[tuple[float, float]], question: Question) -> _Tested:
    pairs = [(new, old) for old, new in means] if question.lower_is_better else means
    gains = [high - low for low, high in pairs]
    chance = exact.sign_flip(pairs, question.level)
    return _Tested("sign-flip", chance, fmean(gains), intervals.paired(gains, question.level))


def _unscored(
    question: Question, chosen: Sequence[Trial], counts: Counts, findings: list[Finding]
) -> Gain:
    return Gain(
        verdict=Verdict.UNSCORABLE,
        reason=findings[0].basis if findings else None,
        alpha=question.alpha,
        candidates=question.candidates,
        attempt=question.attempt,
        k=question.k,
        level=question.level,
        lower_is_better=question.lower_is_better,
        splits=sorted({trial.split for trial in chosen} - {""}),
        counts=counts,
        findings=findings,
    )


def _scored(result: Gain, tested: _Tested) -> Gain:
    result = replace(
        result,
        verdict=Verdict.PASS,
        p_value=tested.chance.p_value,
        effect=tested.effect,
        interval=tested.interval,
        test=tested.test,
        scope="across tasks" if tested.test == "sign-flip" else "this task only",
        draws=tested.chance.draws,
    )
    if tested.chance.reaches(result.level):
        return result
    text = f"No gain is shown: p = {result.p_value:.3g} is above {result.level:.3g}."
    finding = integrity.finding("not-significant", result.counts.candidate.arm, text)
    return replace(result, verdict=Verdict.FAIL, reason=finding.basis, findings=[finding])

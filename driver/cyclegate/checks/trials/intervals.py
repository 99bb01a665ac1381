"""Approximate two-sided confidence intervals for a gain.

They only describe the gain. The verdict comes from the exact test in ``significance``.
"""

import functools
import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from cyclegate.checks.trials.significance import Samples
from cyclegate.trust.verdicts import Interval

_MAX_DEGREES_OF_FREEDOM = 1000  # Beyond this, Student's quantiles barely change.


def paired(gains: Sequence[float], level: float) -> Interval:
    """Return Student's interval for the mean of the gains."""
    margin = _t_quantile(level, len(gains) - 1) * math.sqrt(_variance_of_mean(gains))
    return Interval(fmean(gains) - margin, fmean(gains) + margin, 1 - level)


def unpaired(samples: Sequence[Samples], level: float) -> Interval | None:
    """Return Welch's interval for the tasks' mean gain, or None if an arm has only one trial."""
    arms = [scores for task in samples for scores in task]
    if min(map(len, arms)) < 2:
        return None
    parts = [(_variance_of_mean(scores) / len(samples) ** 2, len(scores) - 1) for scores in arms]
    variance = sum(part for part, _ in parts)
    freedom = 1 / sum((part / variance) ** 2 / n for part, n in parts) if variance else 1
    margin = _t_quantile(level, int(freedom + 1e-9)) * math.sqrt(variance)
    gain = fmean(fmean(candidate) - fmean(baseline) for baseline, candidate in samples)
    return Interval(gain - margin, gain + margin, 1 - level)


def proportions(baseline: Sequence[float], candidate: Sequence[float], level: float) -> Interval:
    """Return Newcombe's interval for a difference of pass rates, which is sound at 0% and 100%."""
    z = -NormalDist().inv_cdf(level / 2)
    (old_down, old_up), (new_down, new_up) = _wilson(baseline, z), _wilson(candidate, z)
    gain = fmean(candidate) - fmean(baseline)
    return Interval(
        gain - math.hypot(new_down, old_up), gain + math.hypot(new_up, old_down), 1 - level
    )


def _wilson(scores: Sequence[float], z: float) -> tuple[float, float]:
    """Return how far Wilson's interval extends below and above the pass rate."""
    n, rate = len(scores), fmean(scores)
    centre = (rate + z * z / (2 * n)) / (1 + z * z / n)
    margin = z * math.sqrt(rate * (1 - rate) / n + z * z / (4 * n * n)) / (1 + z * z / n)
    return rate - centre + margin, centre + margin - rate


def _variance_of_mean(values: Sequence[float]) -> float:
    mean, n = fmean(values), len(values)
    return math.fsum((value - mean) ** 2 for value in values) / (n - 1) / n


@functools.cache
def _t_quantile(level: float, freedom: int) -> float:
    """Return the t whose two tails have probability ``level``, by bisecting on its angle."""
    freedom = min(freedom, _MAX_DEGREES_OF_FREEDOM)
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (
            (angle, high) if _t_central_probability(angle, freedom) < 1 - level else (low, angle)
        )
    return math.sqrt(freedom) * math.tan(high)


def _t_central_probability(angle: float, freedom: int) -> float:
    """Return the probability that |t| < sqrt(freedom) tan(angle): a finite series in cos(angle)."""
    odd, cos = freedom % 2, math.cos(angle)
    term, series = cos**odd, 0.0
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cos * cos * (power + 1) / (power + 2)
    series *= math.sin(angle)
    return (angle + series) * 2 / math.pi if odd else series

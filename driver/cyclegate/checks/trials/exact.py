"""Exact one-sided tests. Each p-value is the chance, with no gain, of a result this good or better.

Sign-flip and permutation tests both ask how often a random subset of some weights reaches the
observed sum: a subset of any size for the first, of the candidate's size for the second. The
answer is counted where that is affordable, and otherwise drawn (see `draws`).

Weights are whole numbers, so that the noise of floating point is never taken for a gain.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from cyclegate.checks.trials import draws

DIGITS = 14
"""Scores that agree to this many digits of the largest are equal."""
COUNTING_STEPS = 300_000
"""What counting one half may cost. Any 34 tasks fit, and far more where scores repeat."""
COUNTED_TRIALS = 1000


class Chance(NamedTuple):
    p_value: float
    draws: int | None = None
    """How many random draws it rests on. None where every outcome was counted."""

    def reaches(self, level: float) -> bool:
        return self.p_value <= _rounded(level)


def fisher(baseline: Sequence[float], candidate: Sequence[float]) -> Chance:
    """For two samples in which every score is one of two values. The higher is a win."""
    high = max(*baseline, *candidate)
    observed, size, others = candidate.count(high), len(candidate), len(baseline)
    wins = observed + baseline.count(high)
    chances = _distribution(
        range(max(0, wins - others), min(wins, size) + 1),
        (size + 1) * (wins + 1) // (size + others + 2),
        lambda k: (wins - k) * (size - k) / ((k + 1) * (others - wins + k + 1)),
    )
    return Chance(_rounded(math.fsum(p for k, p in chances.items() if k >= observed)))


def sign_flip(pairs: Sequence[tuple[float, float]], level: float) -> Chance:
    """For a baseline's and a candidate's score on each of several tasks."""
    unit = _unit([score for pair in pairs for score in pair])
    gains = [round((candidate - baseline) / unit) for baseline, candidate in pairs]
    weights, target = _reduced([abs(g) for g in gains if g], sum(g for g in gains if g > 0))
    groups = Counter(weights).most_common()
    halves = _subset_sums(groups[::2]), _subset_sums(groups[1::2])
    if halves[0] and halves[1]:
        return Chance(_rounded(_reaching(halves[0], halves[1], target)))
    return Chance(*draws.share_reaching(weights, target, None, level))


def permutation(baseline: Sequence[float], candidate: Sequence[float], level: float) -> Chance:
    """For two samples of scores on one task."""
    scores, size = [*candidate, *baseline], len(candidate)
    unit, lowest = _unit(scores), min(scores)
    units = [round((score - lowest) / unit) for score in scores]
    weights, target = _reduced(units, sum(units[:size]))
    if len(weights) <= COUNTED_TRIALS:
        middle = len(weights) // 2
        left, right = _sized_sums(weights[:middle], size), _sized_sums(weights[middle:], size)
        if left and right:
            ways = sum(_reaching(sums, right.get(size - k, {}), target) for k, sums in left.items())
            return Chance(_rounded(ways / math.comb(len(weights), size)))
    return Chance(*draws.share_reaching(weights, target, size, level))


def _unit(scores: Sequence[float]) -> float:
    largest = max(max(map(abs, scores), default=0), 1e-200)
    return 10.0 ** (math.floor(math.log10(largest)) + 1 - DIGITS)


def _reduced(weights: list[int], observed: int) -> tuple[list[int], int]:
    """Weights in lowest terms, and the sum to reach. What rounding may have split is a tie."""
    divisor = math.gcd(*weights) or 1
    slack = len(weights) // divisor
    return sorted(weight // divisor for weight in weights), observed // divisor - slack


def _rounded(chance: float) -> float:
    """So that one in twenty is 0.05, whichever way it was summed."""
    return min(1.0, float(f"{chance:.12g}"))


def _distribution(support: range, mode: int, ratio: Callable[[int], float]) -> dict[int, float]:
    """Chances from the ratio of each to the one before, outward from the mode until they vanish.

    With a million trials `math.comb` takes seconds a call.
    """
    weights = {mode: 1.0}
    for k in range(mode, support[-1]):
        if weights[k] < 1e-300:
            break
        weights[k + 1] = weights[k] * ratio(k)
    for k in range(mode, support[0], -1):
        if weights[k] < 1e-300:
            break
        weights[k - 1] = weights[k] / ratio(k - 1)
    total = math.fsum(weights.values())
    return {k: weight / total for k, weight in weights.items()}


def _heads(coins: int) -> dict[int, float]:
    return _distribution(range(coins + 1), coins // 2, lambda k: (coins - k) / (k + 1))


def _subset_sums(groups: Sequence[tuple[int, int]]) -> dict[int, float] | None:
    """The chance of each sum, given weights and how often each occurs. None if it costs much."""
    sums, steps = {0: 1.0}, 0
    for weight, count in groups:
        heads = _heads(count)
        steps += len(sums) * len(heads)
        if steps > COUNTING_STEPS:
            return None
        grown: dict[int, float] = defaultdict(float)
        for taken, share in heads.items():
            for total, chance in sums.items():
                grown[total + taken * weight] += chance * share
        sums = grown
    return sums


def _sized_sums(weights: Sequence[int], most: int) -> dict[int, dict[int, int]] | None:
    """For each size of subset, the ways to reach each sum. None if it costs too much."""
    ways: dict[int, dict[int, int]] = {0: {0: 1}}
    steps = 0
    for weight in weights:
        for size in reversed(range(min(len(ways), most))):
            steps += len(ways[size])
            larger = ways.setdefault(size + 1, defaultdict(int))
            for total, count in ways[size].items():
                larger[total + weight] += count
        if steps > COUNTING_STEPS:
            return None
    return ways


def _reaching(left: Mapping[int, float], right: Mapping[int, float], target: int) -> float:
    """The weight of all pairs, one sum from each half, that together reach the target."""
    sums = sorted(right)
    from_here_up = [*accumulate((right[total] for total in reversed(sums)), initial=0)][::-1]
    return sum(w * from_here_up[bisect_left(sums, target - total)] for total, w in left.items())

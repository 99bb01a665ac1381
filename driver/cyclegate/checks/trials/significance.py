"""Exact one-sided tests of a gain, and approximate two-sided confidence intervals for it.

A p-value is the chance of a result at least this good if there is no gain. Only it decides a
verdict; the intervals just describe the gain.

The sign-flip and permutation tests both ask how often a random subset of some weights reaches the
observed sum: a subset of any size for the first, and of the candidate's size for the second. The
subsets are counted where that is affordable, and otherwise sampled with a fixed seed.

Weights are whole numbers, so that floating-point noise is never mistaken for a gain.
"""

import functools
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from random import Random
from statistics import NormalDist, fmean
from typing import NamedTuple

from cyclegate.errors import BadInput
from cyclegate.trust.verdicts import Interval

_DIGITS = 14
"""Scores are compared to this many significant digits of the largest one."""
_COUNTING_STEPS = 300_000
"""The budget for counting each half. Any 34 tasks fit, and far more if scores repeat."""
_MAX_COUNTED_TRIALS = 1000

_DRAWS_RANGE = range(400, 100_000)
_DRAWING_BUDGET = 50_000_000
"""The cap on draws times weights, as long as the draws stay within ``_DRAWS_RANGE``."""
_SHUFFLING_BUDGET, _MAX_SHUFFLES = 1_000_000, 10_000
"""The same for shuffling scores within tasks, which is slower."""
_MIN_TAIL_DRAWS = 20
"""With no gain, at least this many draws are expected beyond the significance level."""
_MAX_DRAWS = 2_000_000
_MAX_DEGREES_OF_FREEDOM = 1000
"""Beyond this, Student's quantiles barely change."""

Samples = tuple[list[float], list[float]]
"""The baseline's scores on one task, and the candidate's."""


class Significance(NamedTuple):
    p_value: float
    draws: int | None = None
    """How many random draws the p-value is based on, or None if every outcome was counted."""

    def reaches(self, level: float) -> bool:
        return self.p_value <= _round_probability(level)


def fisher(baseline: Sequence[float], candidate: Sequence[float]) -> Significance:
    """Run Fisher's exact test on two samples whose scores take two values. The higher is a win."""
    high = max(*baseline, *candidate)
    observed, size, others = candidate.count(high), len(candidate), len(baseline)
    wins = observed + baseline.count(high)
    chances = _distribution(
        range(max(0, wins - others), min(wins, size) + 1),
        (size + 1) * (wins + 1) // (size + others + 2),
        lambda k: (wins - k) * (size - k) / ((k + 1) * (others - wins + k + 1)),
    )
    return Significance(
        _round_probability(math.fsum(p for k, p in chances.items() if k >= observed))
    )


def sign_flip(pairs: Sequence[tuple[float, float]], level: float) -> Significance:
    """Run a sign-flip test on pairs of baseline and candidate scores, one pair for each task."""
    unit = _unit([score for pair in pairs for score in pair])
    gains = [round((candidate - baseline) / unit) for baseline, candidate in pairs]
    weights, target = _lowest_terms([abs(g) for g in gains if g], sum(g for g in gains if g > 0))
    groups = Counter(weights).most_common()
    halves = _subset_sums(groups[::2]), _subset_sums(groups[1::2])
    if halves[0] and halves[1]:
        return Significance(_round_probability(_tail_weight(halves[0], halves[1], target)))
    return Significance(*estimate_p_value(weights, target, None, level))


def permutation(
    baseline: Sequence[float], candidate: Sequence[float], level: float
) -> Significance:
    """Run a permutation test on two samples of scores from one task."""
    scores, size = [*candidate, *baseline], len(candidate)
    unit, lowest = _unit(scores), min(scores)
    units = [round((score - lowest) / unit) for score in scores]
    weights, target = _lowest_terms(units, sum(units[:size]))
    if len(weights) <= _MAX_COUNTED_TRIALS:
        middle = len(weights) // 2
        left, right = _sized_sums(weights[:middle], size), _sized_sums(weights[middle:], size)
        if left and right:
            ways = sum(
                _tail_weight(sums, right.get(size - k, {}), target) for k, sums in left.items()
            )
            return Significance(_round_probability(ways / math.comb(len(weights), size)))
    return Significance(*estimate_p_value(weights, target, size, level))


def permutation_within_tasks(samples: Sequence[Samples], level: float) -> Significance:
    """Test the tasks' mean gain, by shuffling each task's scores between the arms."""
    # A task's gain is a constant plus the sum of these weights over the candidate's trials.
    tasks = [
        ([score * (1 / len(old) + 1 / len(new)) for score in (*new, *old)], len(new))
        for old, new in samples
    ]
    every = [weight for weights, _ in tasks for weight in weights]
    rounding = len(every) * _unit(every)
    target = math.fsum(math.fsum(weights[:size]) for weights, size in tasks) - rounding
    tasks = sorted((sorted(weights), size) for weights, size in tasks)
    draws = _draw_count(min(_SHUFFLING_BUDGET // len(every), _MAX_SHUFFLES), level)
    random = Random(0)
    reached = sum(
        math.fsum(math.fsum(random.sample(weights, size)) for weights, size in tasks) >= target
        for _ in range(draws)
    )
    return Significance((reached + 1) / (draws + 1), draws)


def _unit(scores: Sequence[float]) -> float:
    """Return the step size that turns the scores into whole numbers of ``_DIGITS`` digits."""
    largest = max(max(map(abs, scores), default=0), 1e-200)
    return 10.0 ** (math.floor(math.log10(largest)) + 1 - _DIGITS)


def _lowest_terms(weights: list[int], observed: int) -> tuple[list[int], int]:
    """Reduce the weights and the sum to reach. Rounding errors count as ties."""
    divisor = math.gcd(*weights) or 1
    slack = len(weights) // divisor
    return sorted(weight // divisor for weight in weights), observed // divisor - slack


def _round_probability(chance: float) -> float:
    """Round a probability, so that one in twenty is 0.05 however it was summed."""
    return min(1.0, float(f"{chance:.12g}"))


def _distribution(support: range, mode: int, ratio: Callable[[int], float]) -> dict[int, float]:
    """Build a distribution from the ratio of each probability to the one before it.

    It works outward from the mode until the terms vanish. This avoids ``math.comb``, which takes
    seconds for each call with a million trials.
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


def _binomial(coins: int) -> dict[int, float]:
    return _distribution(range(coins + 1), coins // 2, lambda k: (coins - k) / (k + 1))


def _subset_sums(groups: Sequence[tuple[int, int]]) -> dict[int, float] | None:
    """Return the probability of each sum of (weight, count) groups, or None if over budget."""
    sums, steps = {0: 1.0}, 0
    for weight, count in groups:
        heads = _binomial(count)
        steps += len(sums) * len(heads)
        if steps > _COUNTING_STEPS:
            return None
        grown: dict[int, float] = defaultdict(float)
        for taken, share in heads.items():
            for total, chance in sums.items():
                grown[total + taken * weight] += chance * share
        sums = grown
    return sums


def _sized_sums(weights: Sequence[int], most: int) -> dict[int, dict[int, int]] | None:
    """Count the ways to reach each sum with each size of subset, or return None if over budget."""
    ways: dict[int, dict[int, int]] = {0: {0: 1}}
    steps = 0
    for weight in weights:
        for size in reversed(range(min(len(ways), most))):
            steps += len(ways[size])
            larger = ways.setdefault(size + 1, defaultdict(int))
            for total, count in ways[size].items():
                larger[total + weight] += count
        if steps > _COUNTING_STEPS:
            return None
    return ways


def _tail_weight(left: Mapping[int, float], right: Mapping[int, float], target: int) -> float:
    """Return the total weight of the pairs of sums, one from each half, that reach the target."""
    sums = sorted(right)
    from_here_up = [*accumulate((right[total] for total in reversed(sums)), initial=0)][::-1]
    return sum(w * from_here_up[bisect_left(sums, target - total)] for total, w in left.items())


def estimate_p_value(
    weights: Sequence[int], target: int, size: int | None, level: float
) -> tuple[float, int]:
    """Estimate how often a random subset reaches the target. Return that and the number of draws.

    Subsets have ``size`` members, or any number if it is None. The observed outcome counts as one
    of the draws, which keeps the test valid however few there are.

    A subset is stored as the bits of one large integer, and so is each binary digit of the weights.
    Summing a subset then takes a few ANDs and bit counts, not a loop over a million weights.
    """
    count = len(weights)
    draws = _draw_count(_DRAWING_BUDGET // count, level)
    random = Random(0)
    planes = _bit_planes(weights, target)
    reached = 0
    for _ in range(draws):
        subset = random.getrandbits(count) if size is None else random_subset(size, count, random)
        total, needed = 0, target
        for plane, needed in planes:
            total = 2 * total + (plane & subset).bit_count()
            if not 0 < needed - total <= count:  # The lower digits can't change the outcome.
                break
        reached += total >= needed
    return (reached + 1) / (draws + 1), draws


def _draw_count(affordable: int, level: float) -> int:
    """Return the affordable number of draws, or more if the significance level needs more."""
    usual = min(max(affordable, _DRAWS_RANGE.start), _DRAWS_RANGE.stop)
    if level * _MAX_DRAWS < _MIN_TAIL_DRAWS:
        raise BadInput(
            f"A level of {level:.3g} is too small: these scores need random draws, which resolve "
            f"{_MIN_TAIL_DRAWS / _MAX_DRAWS:g} at best. Raise --alpha, or try fewer candidates."
        )
    return max(usual, math.ceil(_MIN_TAIL_DRAWS / level))


def _bit_planes(weights: Sequence[int], target: int) -> list[tuple[int, int]]:
    """Return, for each binary digit from the highest, the set of weights that have it.

    With each set comes the target, in units of that digit and rounded up.
    """
    width = max(weights).bit_length()
    digits = "".join(f"{weight:0{width}b}" for weight in weights)
    return [(int(digits[at::width], 2), -(-target >> (width - 1 - at))) for at in range(width)]


def random_subset(size: int, count: int, random: Random) -> int:
    """Return a uniformly random subset of ``size`` out of ``count`` positions, as a bit mask.

    Toss a biased coin for each bit, then flip random bits until exactly ``size`` are set. No step
    favours any position, so all subsets of that size are equally likely.
    """
    precision = count.bit_length() // 2
    bias, subset = min(round(size / count * 2**precision), 2**precision - 1), 0
    for digit in range(precision):
        if bias >> digit & 1:
            subset |= random.getrandbits(count)
        elif subset:
            subset &= random.getrandbits(count)
    excess = subset.bit_count() - size
    bits = bytearray(subset.to_bytes(count // 8 + 1, "little"))
    while excess:
        byte, bit = divmod(random.randrange(count), 8)
        if (bits[byte] >> bit & 1) == (excess > 0):
            bits[byte] ^= 1 << bit
            excess += -1 if excess > 0 else 1
    return int.from_bytes(bits, "little")


def student_interval(gains: Sequence[float], level: float) -> Interval:
    """Return Student's interval for the mean of the gains."""
    margin = _t_quantile(level, len(gains) - 1) * math.sqrt(_variance_of_mean(gains))
    return Interval(fmean(gains) - margin, fmean(gains) + margin, 1 - level)


def welch_interval(samples: Sequence[Samples], level: float) -> Interval | None:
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


def newcombe_interval(
    baseline: Sequence[float], candidate: Sequence[float], level: float
) -> Interval:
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
        if _t_central_probability(angle, freedom) < 1 - level:
            low = angle
        else:
            high = angle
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

"""Exact one-sided tests. A p-value is the chance of a result at least this good, given no gain.

The sign-flip and permutation tests both ask how often a random subset of some weights reaches the
observed sum: a subset of any size for the first, and of the candidate's size for the second. The
subsets are counted where that is affordable, and otherwise sampled with a fixed seed.

Weights are whole numbers, so that floating-point noise is never mistaken for a gain.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from random import Random
from typing import NamedTuple

from cyclegate.errors import BadInput

DIGITS = 14
"""Scores are compared to this many significant digits of the largest one."""
COUNTING_STEPS = 300_000
"""The budget for counting each half. Any 34 tasks fit, and far more if scores repeat."""
COUNTED_TRIALS = 1000

_DRAWS_RANGE = range(400, 100_000)
_DRAWING_BUDGET = 50_000_000
"""The cap on draws times weights, as long as the draws stay within ``_DRAWS_RANGE``."""
_DEALING_BUDGET, _MOST_DEALS = 1_000_000, 10_000
"""The same for dealing scores within tasks, which is slower."""
_MIN_TAIL_DRAWS = 20
"""With no gain, at least this many draws are expected beyond the significance level."""
_MAX_DRAWS = 2_000_000

Samples = tuple[list[float], list[float]]
"""The baseline's scores on one task, and the candidate's."""


class Significance(NamedTuple):
    """The result of a test."""

    p_value: float
    draws: int | None = None
    """How many random draws the p-value is based on, or None if every outcome was counted."""

    def reaches(self, level: float) -> bool:
        return self.p_value <= _rounded(level)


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
    return Significance(_rounded(math.fsum(p for k, p in chances.items() if k >= observed)))


def sign_flip(pairs: Sequence[tuple[float, float]], level: float) -> Significance:
    """Run a sign-flip test on pairs of baseline and candidate scores, one pair for each task."""
    unit = _unit([score for pair in pairs for score in pair])
    gains = [round((candidate - baseline) / unit) for baseline, candidate in pairs]
    weights, target = _reduced([abs(g) for g in gains if g], sum(g for g in gains if g > 0))
    groups = Counter(weights).most_common()
    halves = _subset_sums(groups[::2]), _subset_sums(groups[1::2])
    if halves[0] and halves[1]:
        return Significance(_rounded(_reaching(halves[0], halves[1], target)))
    return Significance(*estimate_p_value(weights, target, None, level))


def permutation(
    baseline: Sequence[float], candidate: Sequence[float], level: float
) -> Significance:
    """Run a permutation test on two samples of scores from one task."""
    scores, size = [*candidate, *baseline], len(candidate)
    unit, lowest = _unit(scores), min(scores)
    units = [round((score - lowest) / unit) for score in scores]
    weights, target = _reduced(units, sum(units[:size]))
    if len(weights) <= COUNTED_TRIALS:
        middle = len(weights) // 2
        left, right = _sized_sums(weights[:middle], size), _sized_sums(weights[middle:], size)
        if left and right:
            ways = sum(_reaching(sums, right.get(size - k, {}), target) for k, sums in left.items())
            return Significance(_rounded(ways / math.comb(len(weights), size)))
    return Significance(*estimate_p_value(weights, target, size, level))


def permutation_within_tasks(samples: Sequence[Samples], level: float) -> Significance:
    """Test the tasks' mean gain, by dealing each task's scores between the arms at random."""
    # A task's gain is a constant plus the sum of these weights over the candidate's trials.
    tasks = [
        ([score * (1 / len(old) + 1 / len(new)) for score in (*new, *old)], len(new))
        for old, new in samples
    ]
    every = [weight for weights, _ in tasks for weight in weights]
    rounding = len(every) * _unit(every)
    target = math.fsum(math.fsum(weights[:size]) for weights, size in tasks) - rounding
    tasks = sorted((sorted(weights), size) for weights, size in tasks)
    draws, random = _draws(min(_DEALING_BUDGET // len(every), _MOST_DEALS), level), Random(0)
    reached = sum(
        math.fsum(math.fsum(random.sample(weights, size)) for weights, size in tasks) >= target
        for _ in range(draws)
    )
    return Significance((reached + 1) / (draws + 1), draws)


def _unit(scores: Sequence[float]) -> float:
    """Return the step size that turns the scores into whole numbers of ``DIGITS`` digits."""
    largest = max(max(map(abs, scores), default=0), 1e-200)
    return 10.0 ** (math.floor(math.log10(largest)) + 1 - DIGITS)


def _reduced(weights: list[int], observed: int) -> tuple[list[int], int]:
    """Return the weights in lowest terms and the sum to reach, treating rounding errors as ties."""
    divisor = math.gcd(*weights) or 1
    slack = len(weights) // divisor
    return sorted(weight // divisor for weight in weights), observed // divisor - slack


def _rounded(chance: float) -> float:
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
        if steps > COUNTING_STEPS:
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
        if steps > COUNTING_STEPS:
            return None
    return ways


def _reaching(left: Mapping[int, float], right: Mapping[int, float], target: int) -> float:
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
    Summing a subset then takes a few dozen ANDs and bit counts, not a loop over a million weights.
    """
    count = len(weights)
    draws = _draws(_DRAWING_BUDGET // count, level)
    planes, random = _bit_planes(weights), Random(0)
    reached = 0
    for _ in range(draws):
        subset = random.getrandbits(count) if size is None else random_subset(size, count, random)
        total = 0
        for plane in planes:
            total = 2 * total + (plane & subset).bit_count()
        reached += total >= target
    return (reached + 1) / (draws + 1), draws


def _draws(affordable: int, level: float) -> int:
    """Return how many draws to make: those that are affordable, or more if the level needs them."""
    usual = min(max(affordable, _DRAWS_RANGE.start), _DRAWS_RANGE.stop)
    if level * _MAX_DRAWS < _MIN_TAIL_DRAWS:
        raise BadInput(
            f"A level of {level:.3g} is too small: these scores need random draws, which resolve "
            f"{_MIN_TAIL_DRAWS / _MAX_DRAWS:g} at best. Raise --alpha, or try fewer candidates."
        )
    return max(usual, math.ceil(_MIN_TAIL_DRAWS / level))


def _bit_planes(weights: Sequence[int]) -> list[int]:
    """Return, for each binary digit from the highest, the set of weights that have it."""
    width = max(weights).bit_length()
    digits = "".join(f"{weight:0{width}b}" for weight in weights)
    return [int(digits[digit::width], 2) for digit in range(width)]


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

"""The seeded Monte Carlo behind a test with too many outcomes to count.

The observed outcome counts as one of the draws, which keeps the test valid however few they are.
A subset is the bits of one large integer, and each binary digit of the weights is another, so a
subset's sum is a few dozen ANDs and bit counts and not a loop over a million weights.
"""

import math
from collections.abc import Sequence
from random import Random

from cyclegate.errors import BadInput

USUAL = range(400, 100_000)
WEIGHTS_DRAWN = 50_000_000
"""Within the usual range, draws times weights is kept to this."""
BELOW_LEVEL = 20
"""At least this many draws are expected beyond the level, when there is no gain."""
MOST = 2_000_000


def share_reaching(
    weights: Sequence[int], target: int, size: int | None, level: float
) -> tuple[float, int]:
    """How often a random subset, of this size or of any, reaches the target; and the draws."""
    count = len(weights)
    usual = min(max(WEIGHTS_DRAWN // count, USUAL.start), USUAL.stop)
    if level * MOST < BELOW_LEVEL:
        raise BadInput(
            f"A level of {level:.3g} is too small: these scores need random draws, which resolve "
            f"{BELOW_LEVEL / MOST:g} at best. Raise --alpha, or try fewer candidates."
        )
    draws = max(usual, math.ceil(BELOW_LEVEL / level))
    planes, random = _planes(weights), Random(0)
    reached = 0
    for _ in range(draws):
        subset = random.getrandbits(count) if size is None else subset_of(size, count, random)
        total = 0
        for plane in planes:
            total = 2 * total + (plane & subset).bit_count()
        reached += total >= target
    return (reached + 1) / (draws + 1), draws


def _planes(weights: Sequence[int]) -> list[int]:
    """For each binary digit, highest first, the set of weights that have it."""
    width = max(weights).bit_length()
    digits = "".join(f"{weight:0{width}b}" for weight in weights)
    return [int(digits[digit::width], 2) for digit in range(width)]


def subset_of(size: int, count: int, random: Random) -> int:
    """Toss a biased coin for each bit, then flip random bits until just `size` are set.

    No step favours a position, so every subset of that size is as likely as any other.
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

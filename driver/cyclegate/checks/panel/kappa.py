"""Kappa: how much raters agree, beyond what their habits would give by chance.

1 is full agreement, and 0 is chance. It is undefined if every answer is the same.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

Ratings = Sequence[Sequence[Hashable]]
"""For each question, the answer of each rater, with the raters always in the same order."""


def observed(ratings: Ratings) -> float:
    """Return the share of pairs of raters who gave the same answer."""
    raters = len(ratings[0])
    same = sum(count * (count - 1) for row in ratings for count in Counter(row).values())
    return same / (len(ratings) * raters * (raters - 1))


def cohen(ratings: Ratings) -> float | None:
    """Return the kappa of two raters, each with their own habits."""
    one, other = map(Counter, zip(*ratings, strict=True))
    return _kappa(ratings, sum(one[answer] * other[answer] for answer in one) / len(ratings) ** 2)


def fleiss(ratings: Ratings) -> float | None:
    """Return the kappa of any number of raters, with their habits pooled."""
    counts = Counter(answer for row in ratings for answer in row)
    return _kappa(ratings, sum(count**2 for count in counts.values()) / counts.total() ** 2)


def _kappa(ratings: Ratings, chance: float) -> float | None:
    return None if chance == 1 else (observed(ratings) - chance) / (1 - chance)

"""`check panel`: drop the unreliable judges, and combine the verdicts of the rest.

A judge's score for an arm on an item is the mean of the points that it gave: scores from 1 to 5,
or the share of comparisons won. The item's score is the median over the remaining judges.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Literal

from msgspec import Struct

from cyclegate.checks.arms import Disclosure, require_arms
from cyclegate.checks.panel.verdicts import Verdicts, Vote, read_verdicts
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.files import read_text
from cyclegate.text import counted
from cyclegate.trust.verdicts import Finding, Verdict

RULE = "panel/1"
_NO_JUDGE = Finding(text="Every judge was dropped. Add another.", basis="no-judge", rule=RULE)

Ratings = Sequence[Sequence[Hashable]]
"""For each question, the answer of each rater, with the raters always in the same order."""


class Agreement(Struct, frozen=True):
    """How well judges, or one judge's runs, agree on the questions that all of them answered."""

    method: Literal["cohen", "fleiss"]
    kappa: float | None
    same: float
    questions: int


class JudgeSummary(Struct, frozen=True, kw_only=True):
    judge: str
    family: str | None
    answers: int
    errors: int
    pairs: int
    """The pairs with a readable verdict in both orders."""
    flips: int
    """The pairs whose winner changed with the order."""
    dropped: bool
    reason: Literal["flips", "no-answers", "one-order"] | None
    self_agreement: Agreement | None
    usd: float | None


class ItemScore(Struct, frozen=True):
    item: str
    arm: str
    median: float
    judges: dict[str, float]


class ArmScore(Struct, frozen=True):
    arm: str
    score: float
    items: int


class PanelResult(Struct, frozen=True, kw_only=True):
    """The result of `check panel`. Unless it passes, it has no scores."""

    format: int = FORMAT
    verdict: Verdict
    reason: str | None
    mode: Literal["pairs", "scores"]
    rubric_sha256: str | None
    max_flips: float
    judges: list[JudgeSummary]
    agreement: Agreement | None
    arms: list[ArmScore]
    items: list[ItemScore]
    findings: list[Finding]


def check_panel(path: Path, max_flips: float, raters: int, disclosure: Disclosure) -> PanelResult:
    """Read a file of verdicts, and work out the panel's result."""
    verdicts = read_verdicts(read_text(path, limits.TABLE_BYTES), str(path))
    arms = dict.fromkeys(arm for vote in verdicts.votes for arm in vote.arms)
    require_arms(disclosure.named, arms, str(path))
    return judge(verdicts._replace(raters=max(raters, verdicts.raters)), max_flips, disclosure)


def judge(verdicts: Verdicts, max_flips: float, disclosure: Disclosure) -> PanelResult:
    votes = [vote for vote in verdicts.votes if disclosure.excluded.isdisjoint(vote.arms)]
    by_judge = defaultdict(list)
    for vote in votes:
        by_judge[vote.judge].append(vote)
    seats = [_summarise_judge(own, verdicts, max_flips) for own in by_judge.values()]
    counted_votes = [
        v for seat in seats if not seat.dropped for v in _usable_votes(by_judge[seat.judge])
    ]
    finding = _missing_answers(verdicts, votes)
    if finding is None and not counted_votes:
        finding = _NO_JUDGE
    items = [] if finding else _item_scores(counted_votes, disclosure)
    return PanelResult(
        verdict=Verdict.UNSCORABLE if finding else Verdict.PASS,
        reason=finding.basis if finding else None,
        mode="pairs" if len(verdicts.votes[0].arms) == 2 else "scores",
        rubric_sha256=verdicts.rubric,
        max_flips=max_flips,
        judges=seats,
        agreement=None if finding else _agreement(counted_votes, between="judge"),
        arms=_arm_scores(items),
        items=items,
        findings=[finding] if finding else [],
    )


def _missing_answers(verdicts: Verdicts, votes: Sequence[Vote]) -> Finding | None:
    """Return a finding if some question has fewer readable answers than were registered."""
    raters: dict[object, set[str]] = {(vote.item, vote.arms): set() for vote in votes}
    for vote in votes:
        if vote.points:
            raters[vote.item, vote.arms].add(vote.judge)
    unasked = max(0, verdicts.questions - len({(v.item, v.arms) for v in verdicts.votes}))
    waiting = unasked + sum(len(each) < verdicts.raters for each in raters.values())
    text = (
        f"The result is withheld until each question has {counted(verdicts.raters, 'rater')}; "
        f"it is waiting on {counted(waiting, 'question')}. Run `cyclegate panel`, with --retry "
        "if answers were unreadable, or import a sheet."
    )
    return Finding(text=text, basis="withheld", rule=RULE) if waiting else None


def _both_orders(votes: Iterable[Vote]) -> list[tuple[Vote, Vote]]:
    """Match each of one judge's readable comparisons with the same one in the other order."""
    read = {(vote.item, vote.run, vote.arms): vote for vote in votes if vote.points}
    return [
        (vote, read[item, run, arms[::-1]])
        for (item, run, arms), vote in read.items()
        if arms < arms[::-1] and (item, run, arms[::-1]) in read
    ]


def _usable_votes(votes: Sequence[Vote]) -> list[Vote]:
    """Return the votes of one judge that count. One order alone would carry its position bias."""
    if len(votes[0].arms) == 1:
        return [vote for vote in votes if vote.points]
    return [vote for pair in _both_orders(votes) for vote in pair]


def _summarise_judge(votes: Sequence[Vote], verdicts: Verdicts, max_flips: float) -> JudgeSummary:
    name, pairs = votes[0].judge, _both_orders(votes)
    read = [vote for vote in votes if vote.points]
    flips = sum(_points(one) != _points(other) for one, other in pairs)
    reason: Literal["flips", "no-answers", "one-order"] | None = None
    if not _usable_votes(votes):
        reason = "one-order" if read else "no-answers"
    elif pairs and round(flips / len(pairs), 12) > round(max_flips, 12):
        reason = "flips"
    return JudgeSummary(
        judge=name,
        family=verdicts.families.get(name) or None,
        answers=len(read),
        errors=len(votes) - len(read),
        pairs=len(pairs),
        flips=flips,
        dropped=reason is not None,
        reason=reason,
        self_agreement=_agreement(read, between="run"),
        usd=verdicts.usd.get(name),
    )


def _points(vote: Vote) -> Mapping[str, float]:
    return dict(zip(vote.arms, vote.points or (), strict=True))


def _agreement(votes: Sequence[Vote], between: Literal["judge", "run"]) -> Agreement | None:
    """Compare judges by their first runs, or one judge's runs with each other.

    For pairs, the answers compared are the ones that judges gave: first, second or a tie.
    """
    answers = defaultdict[object, dict[str, object]](dict)
    for vote in sorted(votes, key=lambda vote: vote.run):
        answers[vote.item, vote.arms].setdefault(getattr(vote, between), vote.points)
    raters = sorted({getattr(vote, between) for vote in votes})
    ratings = [[*map(each.get, raters)] for each in answers.values() if len(each) == len(raters)]
    if len(raters) < 2 or not ratings:
        return None
    same = _observed_agreement(ratings)
    if len(raters) == 2:
        return Agreement("cohen", cohens_kappa(ratings), same, len(ratings))
    return Agreement("fleiss", fleiss_kappa(ratings), same, len(ratings))


def _item_scores(votes: Iterable[Vote], disclosure: Disclosure) -> list[ItemScore]:
    points = defaultdict[tuple[str, str], dict[str, list[float]]](lambda: defaultdict(list))
    for vote in votes:
        for arm, earned in _points(vote).items():
            points[vote.item, disclosure.shown(arm)][vote.judge].append(earned)
    means = {key: {name: fmean(p) for name, p in each.items()} for key, each in points.items()}
    return [ItemScore(*key, median(each.values()), each) for key, each in sorted(means.items())]


def _arm_scores(items: Iterable[ItemScore]) -> list[ArmScore]:
    medians = defaultdict(list)
    for item in items:
        medians[item.arm].append(item.median)
    arms = (ArmScore(arm, fmean(each), len(each)) for arm, each in medians.items())
    return sorted(arms, key=lambda each: (-each.score, each.arm))


def _observed_agreement(ratings: Ratings) -> float:
    """Return the share of pairs of raters who gave the same answer."""
    raters = len(ratings[0])
    same = sum(count * (count - 1) for row in ratings for count in Counter(row).values())
    return same / (len(ratings) * raters * (raters - 1))


def cohens_kappa(ratings: Ratings) -> float | None:
    """Return the kappa of two raters, taking chance from each one's own answers."""
    one, other = map(Counter, zip(*ratings, strict=True))
    return _kappa(ratings, sum(one[answer] * other[answer] for answer in one) / len(ratings) ** 2)


def fleiss_kappa(ratings: Ratings) -> float | None:
    """Return the kappa of any number of raters, taking chance from their pooled answers."""
    counts = Counter(answer for row in ratings for answer in row)
    return _kappa(ratings, sum(count**2 for count in counts.values()) / counts.total() ** 2)


def _kappa(ratings: Ratings, chance: float) -> float | None:
    """Scale agreement so that chance is 0 and the most is 1. None if every answer is the same."""
    return None if chance == 1 else (_observed_agreement(ratings) - chance) / (1 - chance)

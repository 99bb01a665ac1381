"""`check scores`: report each axis separately, next to the floor that a control scored on it.

An item is one check of one arm. Its score is the median over its judges, and a judge who scored it
several times counts once, with their mean. Graders are never merged: each has its own standings.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean, median
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.checks.arms import Disclosure
from cyclegate.checks.tables import quoted
from cyclegate.checks.trials.readers import Mark, read_marks
from cyclegate.checks.trials.significance import sign_flip
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.errors import BadInput
from cyclegate.files import read_text
from cyclegate.trust.verdicts import Finding, Verdict

_RANKING_LEVEL = 0.025
"""Either arm could be the better one, so each direction is tested at half of 0.05."""

_USUAL_TOPS = (1.0, 5.0, 10.0, 100.0)

JudgeScores = Mapping[str, Mapping[str, float]]
"""One arm's score from each judge, by check and then by judge."""


class Standing(Struct, frozen=True, kw_only=True):
    """One arm's result on one axis."""

    arm: str
    control: bool
    score: float | None
    floor: float | None
    above_floor: bool
    """Whether it is significantly ahead of every control."""
    rank: int | None
    """Arms that can't be told apart share a rank. None if every arm has the top score."""
    tied: bool
    checks: int
    not_applicable: int


class Agreement(Struct, frozen=True):
    """How well judges agree, over every pair of judges who scored the same item."""

    items: int
    same: float
    mean_gap: float


class Axis(Struct, frozen=True, kw_only=True):
    """The results on one axis, from one grader."""

    axis: str
    grader: str | None
    kind: Literal["ranking", "gate", "not-applicable"]
    floor: float | None
    floor_arm: str | None
    arms: list[Standing]
    agreement: Agreement | None
    discriminates: bool
    """False if every arm has the same score."""
    same_judges: bool
    """False if some judge scored a check for one arm and not for another."""


class Scorecard(Struct, frozen=True, kw_only=True):
    """The result of `check scores`."""

    format: int = FORMAT
    verdict: Verdict
    reason: str | None
    controls: list[str]
    excluded: list[str]
    rows: int
    top: float
    axes: list[Axis]
    costs: dict[str, float]
    findings: list[Finding]


def check_scores(
    path: Path, controls: Sequence[str], disclosure: Disclosure, top: float | None = None
) -> Scorecard:
    """Read a file of scores, and build its scorecard."""
    text = read_text(path, limits.TABLE_BYTES)
    marks = read_marks(text, str(path), [*controls, *disclosure.named])
    if disclosure.pooled:
        marks = [replace(mark, arm=disclosure.shown(mark.arm)) for mark in marks]
    return judge(marks, controls, disclosure.excluded, top)


def judge(
    marks: Sequence[Mark],
    controls: Collection[str],
    excluded: Collection[str],
    top: float | None = None,
) -> Scorecard:
    """Build the scorecard. It is unscorable unless every axis has a control's score."""
    marks = [mark for mark in marks if mark.arm not in excluded]
    floors = sorted(set(controls) - set(excluded))
    top = _top_of_scale(marks, top)
    by_axis = defaultdict(list)
    for mark in marks:
        by_axis[mark.axis, mark.grader].append(mark)
    # With no control there are no axes: a score is never shown without its floor.
    axes = [_score_axis(each, floors, top) for _, each in sorted(by_axis.items())] if floors else []
    findings = list(_findings(axes, floors))
    return Scorecard(
        verdict=Verdict.UNSCORABLE if findings else Verdict.PASS,
        reason=findings[0].basis if findings else None,
        controls=floors,
        excluded=sorted(set(excluded)),
        rows=len(marks),
        top=top,
        axes=axes,
        costs=_costs(marks),
        findings=findings,
    )


def _top_of_scale(marks: Sequence[Mark], declared: float | None) -> float:
    """Return the best possible score. Unless it is declared, assume the smallest usual scale."""
    highest = max((mark.score for mark in marks if mark.score is not None), default=-math.inf)
    if declared is None:
        return next((top for top in _USUAL_TOPS if top >= highest), highest)
    if not highest <= declared < math.inf:
        raise BadInput(f"--top {declared:g} can't be the best score: one is {highest:g}. Fix it.")
    return declared


def _findings(axes: Sequence[Axis], controls: Sequence[str]) -> Iterator[Finding]:
    finding = functools.partial(Finding, rule="scores/1")
    if not controls:
        text = (
            "A score means nothing without a floor. Score an arm that does nothing, only claims "
            "success or is a placebo, and name it with --control ARM."
        )
        yield finding(text=text, basis="no-control")
    elif not any(arm.checks and not arm.control for axis in axes for arm in axis.arms):
        yield finding(text="Only controls have scores. Add another arm.", basis="nothing-scored")
    for axis in axes:
        if axis.floor is None and axis.kind != "not-applicable":
            by = f" from {quoted(axis.grader)}" if axis.grader else ""
            text = f"No control has a score{by} on {quoted(axis.axis)}. Score one there."
            yield finding(text=text, basis="no-floor", item=axis.axis)


def _costs(marks: Sequence[Mark]) -> dict[str, float]:
    costs = defaultdict(list)
    for mark in marks:
        if mark.cost is not None:
            costs[mark.arm].append(mark.cost)
    return {arm: math.fsum(costs[arm]) for arm in sorted(costs)}


def _judge_scores(marks: Sequence[Mark]) -> dict[str, JudgeScores]:
    repeats = defaultdict(list)
    for mark in marks:
        if mark.score is not None:
            repeats[mark.arm, mark.check, mark.judge].append(mark.score)
    arms = defaultdict[str, dict[str, dict[str, float]]](lambda: defaultdict(dict))
    for (arm, check, judge), scores in repeats.items():
        arms[arm][check][judge] = fmean(scores)
    return dict(arms)


def _score_axis(marks: Sequence[Mark], controls: Collection[str], top: float) -> Axis:
    items, checks = _judge_scores(marks), defaultdict(set)
    for mark in marks:
        checks[mark.arm].add(mark.check)
    scores = {
        arm: fmean(median(panel.values()) for panel in panels.values())
        for arm, panels in items.items()
    }
    order = sorted(scores, key=lambda arm: (-scores[arm], arm))
    floors = [arm for arm in order if arm in controls]
    floor = scores[floors[0]] if floors else None
    ahead = functools.cache(lambda one, other: _is_ahead(items[one], items[other]))
    gate = all(math.isclose(score, top) for score in scores.values())
    ranks = {} if gate else _ranks(order, ahead)
    kind: Literal["ranking", "gate", "not-applicable"] = "gate" if gate else "ranking"
    if not scores:
        kind = "not-applicable"

    def is_above_floor(arm: str) -> bool:
        if floor is None or scores.get(arm, floor) <= floor:
            return False
        return all(ahead(arm, control) for control in floors)

    standings = [
        Standing(
            arm=arm,
            control=arm in controls,
            score=scores.get(arm),
            floor=floor,
            above_floor=is_above_floor(arm),
            rank=ranks.get(arm),
            tied=list(ranks.values()).count(ranks.get(arm, 0)) > 1,
            checks=len(items.get(arm, ())),
            not_applicable=len(checks[arm]) - len(items.get(arm, ())),
        )
        for arm in [*order, *sorted(checks.keys() - scores.keys())]
    ]
    return Axis(
        axis=marks[0].axis,
        grader=marks[0].grader or None,
        kind=kind,
        floor=floor,
        floor_arm=floors[0] if floors else None,
        arms=standings,
        agreement=_agreement(items.values()),
        discriminates=any(not math.isclose(score, scores[order[0]]) for score in scores.values()),
        same_judges=_has_same_judges(items.values()),
    )


def _has_same_judges(arms: Iterable[JudgeScores]) -> bool:
    """Return whether each check had the same judges in every arm that was scored on it."""
    first: dict[str, Collection[str]] = {}
    return all(
        first.setdefault(check, panel.keys()) == panel.keys()
        for panels in arms
        for check, panel in panels.items()
    )


def _is_ahead(one: JudgeScores, other: JudgeScores) -> bool:
    """Return whether one arm is significantly ahead of another.

    Only a judge who scored both arms on a check counts there, so a lenient judge favours neither.
    """
    pairs = [
        (median(other[check][judge] for judge in both), median(panel[judge] for judge in both))
        for check, panel in one.items()
        if (both := panel.keys() & other.get(check, ()))
    ]
    return sign_flip(pairs, _RANKING_LEVEL).reaches(_RANKING_LEVEL)


def _ranks(order: Sequence[str], ahead: Callable[[str, str], bool]) -> dict[str, int]:
    """Rank the arms. A new rank starts only where all above are significantly ahead of the rest."""
    ranks, rank = {}, 1
    for place, arm in enumerate(order):
        if all(ahead(above, below) for above in reversed(order[:place]) for below in order[place:]):
            rank = place + 1
        ranks[arm] = rank
    return ranks


def _agreement(arms: Iterable[JudgeScores]) -> Agreement | None:
    shared = [panel.values() for panels in arms for panel in panels.values() if len(panel) > 1]
    gaps = [abs(one - other) for panel in shared for one, other in combinations(panel, 2)]
    if not gaps:
        return None
    return Agreement(len(shared), fmean([gap < 1e-9 for gap in gaps]), fmean(gaps))

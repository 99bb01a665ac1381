"""`check scores`: report each axis separately, next to the floor that a control scored on it.

An item is one check of one arm. Its score is the median over its judges, and a judge who scored it
several times counts once, with their mean. Graders are never merged: each has its own standings.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean, median
from typing import Literal

from msgspec import Struct

from cyclegate.checks.tables import label, quoted
from cyclegate.checks.trials.readers import Mark, read_marks
from cyclegate.checks.trials.significance import sign_flip
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.files import read_text
from cyclegate.trust.verdicts import Finding, Verdict

ORDER_LEVEL = 0.025
"""Either arm could be the better one, so each direction is tested at half of 0.05."""

CheckScores = Mapping[str, float]
"""An arm's score on each check that applies to it."""
JudgeScores = Mapping[tuple[str, str], Sequence[float]]
"""The score from each judge, by arm and check."""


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


def check_scores(path: Path, controls: Sequence[str], excluded: Sequence[str]) -> Scorecard:
    """Read a file of scores, and build its scorecard."""
    controls, excluded = [*map(label, controls)], [*map(label, excluded)]
    marks = read_marks(read_text(path, limits.TABLE_BYTES), str(path), [*controls, *excluded])
    return judge(marks, controls, excluded)


def judge(marks: Sequence[Mark], controls: Collection[str], excluded: Collection[str]) -> Scorecard:
    """Build the scorecard. It is unscorable unless every axis has a control's score."""
    marks = [mark for mark in marks if mark.arm not in excluded]
    floors = sorted(set(controls) - set(excluded))
    top = max([1.0, *(mark.score for mark in marks if mark.score is not None)])
    sheets = defaultdict(list)
    for mark in marks:
        sheets[mark.axis, mark.grader].append(mark)
    # With no control there are no axes: a score is never shown without its floor.
    axes = (
        [_score_axis(sheet, floors, top) for _, sheet in sorted(sheets.items())] if floors else []
    )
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


def _findings(axes: Sequence[Axis], controls: Sequence[str]) -> Iterator[Finding]:
    finding = functools.partial(Finding, rule="scores/1")
    if not controls:
        text = (
            "A score means nothing without a floor. Score an arm that does nothing, only claims, "
            "or is a placebo, and name it with --control ARM."
        )
        yield finding(text=text, basis="no-control")
    elif not any(arm.checks and not arm.control for axis in axes for arm in axis.arms):
        yield finding(text="No arm but a control has a score. Add one.", basis="nothing-scored")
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


def _judge_scores(marks: Sequence[Mark]) -> JudgeScores:
    repeats = defaultdict(list)
    for mark in marks:
        if mark.score is not None:
            repeats[mark.arm, mark.check, mark.judge].append(mark.score)
    panels = defaultdict(list)
    for (arm, check, _), scores in repeats.items():
        panels[arm, check].append(fmean(scores))
    return panels


def _score_axis(marks: Sequence[Mark], controls: Collection[str], top: float) -> Axis:
    panels = _judge_scores(marks)
    checks, items = defaultdict(set), defaultdict[str, dict[str, float]](dict)
    for mark in marks:
        checks[mark.arm].add(mark.check)
    for (arm, check), panel in panels.items():
        items[arm][check] = median(panel)
    scores = {arm: fmean(marked.values()) for arm, marked in items.items()}
    order = sorted(scores, key=lambda arm: (-scores[arm], arm))
    floors = [arm for arm in order if arm in controls]
    floor = scores[floors[0]] if floors else None
    ahead = functools.cache(lambda one, other: _is_ahead(items[one], items[other]))
    gate = all(math.isclose(score, top) for score in scores.values())
    ranks = {} if gate else _ranks(order, ahead)
    standings = [
        Standing(
            arm=arm,
            control=arm in controls,
            score=scores.get(arm),
            floor=floor,
            above_floor=floor is not None
            and scores.get(arm, floor) > floor
            and all(ahead(arm, control) for control in floors),
            rank=ranks.get(arm),
            tied=list(ranks.values()).count(ranks.get(arm, 0)) > 1,
            checks=len(items[arm]),
            not_applicable=len(checks[arm]) - len(items[arm]),
        )
        for arm in [*order, *sorted(checks.keys() - scores.keys())]
    ]
    return Axis(
        axis=marks[0].axis,
        grader=marks[0].grader or None,
        kind="not-applicable" if not scores else "gate" if gate else "ranking",
        floor=floor,
        floor_arm=floors[0] if floors else None,
        arms=standings,
        agreement=_agreement(panels),
    )


def _is_ahead(one: CheckScores, other: CheckScores) -> bool:
    """Return whether one arm is significantly ahead of another on the checks that they share."""
    pairs = [(other[check], score) for check, score in one.items() if check in other]
    return sign_flip(pairs, ORDER_LEVEL).reaches(ORDER_LEVEL)


def _ranks(order: Sequence[str], ahead: Callable[[str, str], bool]) -> dict[str, int]:
    """Rank the arms. A new rank starts only where all above are significantly ahead of the rest."""
    ranks, rank = {}, 1
    for place, arm in enumerate(order):
        if all(ahead(above, below) for above in reversed(order[:place]) for below in order[place:]):
            rank = place + 1
        ranks[arm] = rank
    return ranks


def _agreement(panels: JudgeScores) -> Agreement | None:
    shared = [panel for panel in panels.values() if len(panel) > 1]
    gaps = [abs(one - other) for panel in shared for one, other in combinations(panel, 2)]
    if not gaps:
        return None
    return Agreement(len(shared), fmean([gap < 1e-9 for gap in gaps]), fmean(gaps))

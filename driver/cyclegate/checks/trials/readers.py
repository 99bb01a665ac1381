"""Read the input files of `check gain` and `check scores` into validated rows.

An arm is one of the things being compared, such as the old code or the new.
"""

from collections.abc import Collection, Sequence

from msgspec import Struct

from cyclegate.checks.arms import require_arms
from cyclegate.checks.tables import Table, flags, numbers, quoted, read_table


class Trial(Struct, frozen=True, gc=False):
    """One run of one arm on one task."""

    arm: str
    task: str
    score: float | None
    """None if the trial errored."""
    split: str = ""
    input_sha256: str = ""
    cost: float | None = None


class Mark(Struct, frozen=True, gc=False, omit_defaults=True):
    """One score given to one arm on one check."""

    arm: str
    axis: str
    check: str
    score: float | None
    """None if the check doesn't apply."""
    judge: str = ""
    grader: str = ""
    cost: float | None = None


def read_trials(text: str, name: str, compared: Sequence[str], candidates: int) -> list[Trial]:
    """Parse trials. Besides the compared arms, the file may have the other declared candidates."""
    optional = ("trial", "split", "error", "input_sha256", "cost")
    table = read_table(text, name, ("arm", "task", "score"), optional)
    arms, tasks = table.labels("arm"), table.labels("task")
    table.refuse_lookalikes("arm", "split")
    require_arms(compared, dict.fromkeys(arms), name)
    _refuse_unknown_arms(table, compared, candidates)
    table.refuse_repeats("arm", "task", "split", "trial")
    errored = flags(table, "error")
    scores = numbers(table, "score", skip=errored)
    for row, (score, error) in enumerate(zip(scores, errored, strict=True)):
        if score is None and not error:
            raise table.fault(row, "it has no score. Give it one, or say why not under `error`.")
    splits, digests = table.columns["split"], map(str.lower, table.columns["input_sha256"])
    return list(map(Trial, arms, tasks, scores, splits, digests, numbers(table, "cost")))


def read_marks(text: str, name: str, named_arms: Collection[str]) -> list[Mark]:
    """Parse scores. Raises BadInput if one of ``named_arms`` isn't in the file."""
    optional = ("judge", "grader", "trial", "cost")
    table = read_table(text, name, ("arm", "axis", "check", "score"), optional)
    arms, axes, checks = table.labels("arm"), table.labels("axis"), table.labels("check")
    table.refuse_lookalikes("arm", "axis", "judge", "grader")
    require_arms(named_arms, dict.fromkeys(arms), name)
    table.refuse_repeats("arm", "axis", "check", "judge", "grader", "trial")
    scores, costs = numbers(table, "score"), numbers(table, "cost")
    judges, graders = table.columns["judge"], table.columns["grader"]
    return list(map(Mark, arms, axes, checks, scores, judges, graders, costs))


def _refuse_unknown_arms(table: Table, compared: Sequence[str], candidates: int) -> None:
    others = [arm for arm in dict.fromkeys(table.columns["arm"]) if arm not in compared]
    if len(others) >= candidates:
        unknown = others[candidates - 1]
        raise table.fault(
            table.columns["arm"].index(unknown),
            f"the arm {quoted(unknown)} is unknown. Fix its name, or if it is another candidate "
            f"that was tried, count them all: --candidates {len(others) + 1}.",
        )

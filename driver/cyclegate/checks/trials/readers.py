"""Read the input files of `check gain` and `check scores` into validated rows.

An arm is one of the things being compared, such as the old code or the new.
"""

import math
from collections.abc import Collection, Sequence

from msgspec import Struct

from cyclegate.checks.arms import require_arms
from cyclegate.checks.tables import Table, flags, numbers, quoted, read_table

_ERROR_LOOKALIKES = ("errors", "errored", "error_message")
_TOTALS = {"total", "totals", "subtotal", "grand total", "overall"}
_MAYBE_TOTALS = {"sum", "mean", "average", "avg", "all"}
"""Names that a real task may have too, so the row's score must also look like a summary."""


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
    optional = ("trial", "split", "error", "input_sha256", "cost", *_ERROR_LOOKALIKES)
    table = read_table(text, name, ("arm", "task", "score"), optional)
    if table.is_cut_short:
        raise table.row_error(-1, "the last row is cut short. Check that the file is complete.")
    arms, tasks = table.labels("arm"), table.labels("task")
    table.refuse_lookalikes("arm", "task", "split")
    require_arms(compared, dict.fromkeys(arms), name)
    _refuse_unknown_arms(table, compared, candidates)
    table.refuse_repeats("arm", "task", "split", "trial")
    errored = flags(table, "error")
    _refuse_unread_errors(table, errored)
    scores = numbers(table, "score", skip=errored)
    _refuse_summaries(table, scores)
    for row, (score, error) in enumerate(zip(scores, errored, strict=True)):
        if score is None and not error:
            raise table.row_error(
                row, "it has no score. Give it one, or say why not under `error`."
            )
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
        raise table.row_error(
            table.columns["arm"].index(unknown),
            f"the arm {quoted(unknown)} is unknown. Fix its name, or if it is another candidate "
            f"that was tried, count them all: --candidates {len(others) + 1}.",
        )


def _refuse_unread_errors(table: Table, errored: Sequence[bool]) -> None:
    """Reject errors under a heading that isn't read, since those trials' scores would count."""
    for column in _ERROR_LOOKALIKES:
        for row, is_set in enumerate(flags(table, column)):
            if is_set and not errored[row]:
                advice = "Rename it to `error` if it marks trials that didn't run, or remove it."
                raise table.row_error(row, f"the column `{column}` isn't read. {advice}")


def _refuse_summaries(table: Table, scores: Sequence[float | None]) -> None:
    """Reject a row of totals or means, which would count as one more task won."""
    arms, tasks = table.columns["arm"], table.columns["task"]
    for task in dict.fromkeys(tasks):
        word = task.casefold().rstrip(":")
        if word not in _TOTALS and word not in _MAYBE_TOTALS:
            continue
        row = tasks.index(task)
        rows = zip(arms, tasks, scores, strict=True)
        rest = [s for a, t, s in rows if a == arms[row] and t != task and s is not None]
        summaries = (sum(rest), sum(rest) / len(rest)) if rest else ()
        is_summary = any(math.isclose(scores[row] or 0, x, rel_tol=0.01) for x in summaries)
        if is_summary or (rest and word in _TOTALS):
            cause = f"the task {quoted(task)} looks like a summary of the others"
            raise table.row_error(row, f"{cause}. Drop the row, or rename the task.")

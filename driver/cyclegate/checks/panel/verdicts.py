"""Read the input of `check panel`: a panel's record, or any table with the same few columns."""

from collections.abc import Iterator
from typing import NamedTuple

from cyclegate.checks.panel.questions import TIE
from cyclegate.checks.tables import Table, numbers, quoted, read_table
from cyclegate.config.formats import require_known
from cyclegate.errors import BadInput

_OPTIONAL = (
    *("first", "second", "winner", "arm", "score", "run"),
    *("format", "family", "rubric_sha256", "questions", "raters", "usd"),
)
_NO_WINNER = ("", "null", "none", "nan", "na", "n/a")

_Answers = Iterator[tuple[tuple[str, ...], tuple[float, ...] | None]]
"""The arms and the points of each row."""


class Vote(NamedTuple):
    """One judge's answer to one question."""

    item: str
    arms: tuple[str, ...]
    """The arm that was scored, or the two that were compared, in the order shown."""
    judge: str
    run: str
    points: tuple[float, ...] | None
    """What each arm got: its score, or 1 for a win and 0.5 for a tie. None if unreadable."""


class Verdicts(NamedTuple):
    votes: list[Vote]
    families: dict[str, str]
    usd: dict[str, float]
    """The cost of each judge that has reported one."""
    rubric: str | None = None
    questions: int = 0
    """How many questions the panel was registered with, if the file says."""
    raters: int = 0


def read_verdicts(text: str, name: str) -> Verdicts:
    """Parse the rows. Raises BadInput, naming the row, if one is invalid or repeated."""
    table = read_table(text, name, ("item", "judge"), _OPTIONAL)
    require_known(_highest(table, "format"), name)
    judges = table.labels("judge")
    table.refuse_lookalikes("judge", "first", "second", "arm")
    rubrics = set(table.columns["rubric_sha256"]) - {""}
    if len(rubrics) > 1:
        raise BadInput(
            f"{name} mixes verdicts under {len(rubrics)} rubrics. Give each its own file."
        )
    usd: dict[str, float] = {}
    for judge, cost in zip(judges, numbers(table, "usd"), strict=True):
        if cost is not None:
            usd[judge] = round(usd.get(judge, 0) + cost, 6)
    return Verdicts(
        votes=_votes(table),
        families=dict(zip(judges, table.columns["family"], strict=True)),
        usd=usd,
        rubric=next(iter(rubrics), None),
        questions=_highest(table, "questions"),
        raters=_highest(table, "raters"),
    )


def _highest(table: Table, column: str) -> int:
    return int(max(filter(None, numbers(table, column)), default=0))


def _votes(table: Table) -> list[Vote]:
    """Return the votes. A later row may replace one that couldn't be read, but no other."""
    if not any(table.columns["first"] + table.columns["arm"]):
        raise BadInput(
            f"{table.name} has no verdicts. Besides `item` and `judge`, rows need `first`, "
            "`second` and `winner`, or `arm` and `score`."
        )
    answers = _pairs(table) if any(table.columns["first"]) else _scores(table)
    cells = zip(table.labels("item"), table.columns["judge"], table.columns["run"], strict=True)
    votes: dict[object, Vote] = {}
    for row, ((item, judge, run), (arms, points)) in enumerate(zip(cells, answers, strict=True)):
        vote = Vote(item, arms, judge, run or "1", points)
        if (earlier := votes.get(vote[:4])) and earlier.points:
            raise table.row_error(
                row, f"{quoted(judge)} has already answered this. Drop one, or number each `run`."
            )
        votes[vote[:4]] = vote
    return list(votes.values())


def _pairs(table: Table) -> _Answers:
    rows = zip(table.labels("first"), table.labels("second"), table.columns["winner"], strict=True)
    for row, (first, second, winner) in enumerate(rows):
        if first == second:
            raise table.row_error(row, f"it compares {quoted(first)} with itself. Fix one name.")
        if winner in (first, second):
            yield (first, second), (float(winner == first), float(winner == second))
        elif winner.casefold() in (TIE, *_NO_WINNER):
            yield (first, second), (0.5, 0.5) if winner.casefold() == TIE else None
        else:
            raise table.row_error(
                row, f"the winner {quoted(winner)} is neither arm. Name one, `tie`, or nothing."
            )


def _scores(table: Table) -> _Answers:
    rows = zip(table.labels("arm"), numbers(table, "score"), strict=True)
    for row, (arm, score) in enumerate(rows):
        if score is not None and not 1 <= score <= 5:
            raise table.row_error(
                row, f"the score {score:g} isn't from 1 to 5. Fix it, or clear it."
            )
        yield (arm,), None if score is None else (score,)

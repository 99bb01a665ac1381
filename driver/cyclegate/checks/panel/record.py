"""A panel's record: a JSON Lines file with a row for every answer, which is only appended to."""

import hashlib
import os
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from cyclegate.checks.panel.questions import LABELS, TIE, Panel, Question
from cyclegate.checks.tables import quoted
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT, Versioned, require_known
from cyclegate.errors import BadInput
from cyclegate.files import read_text

PERSON = "person"
"""The family and identity of a rater who filled in a sheet."""
UNREADABLE = "unreadable"
FAILED = "failed"


class Judge(Struct, frozen=True):
    name: str
    family: str = PERSON
    identity: str = PERSON
    """The judge's command line, which names its model."""


class Answer(Struct, frozen=True, kw_only=True):
    """One row of the record. It has either ``first`` and ``second``, or ``arm``."""

    format: int = FORMAT
    item: str
    judge: str
    first: str | None = None
    second: str | None = None
    winner: str | None = None
    arm: str | None = None
    score: int | None = None
    run: int
    comment: str
    error: str | None = None
    """``unreadable`` if the reply has no verdict, or ``failed`` if there was no reply."""
    family: str
    identity: str
    rubric_sha256: str
    question: str
    questions: int
    raters: int
    usd: float | None = None
    tokens: int | None = None
    seconds: float | None = None
    at: str


class Record:
    """The answers so far. Raises BadInput if the questions have changed since they were given."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.answers: list[Answer] = []
        self._latest: dict[tuple[str, str, int], Answer] = {}
        text = read_text(panel.record, limits.TABLE_BYTES) if panel.record.exists() else ""
        self._lacks_final_newline = bool(text) and not text.endswith("\n")
        known = {question.id for question in panel.questions}
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                self._remember(answer := _parse(line, f"{panel.record}, line {number},"))
                if answer.question not in known:
                    raise self._outdated(
                        f"the rubric or an output for {quoted(answer.item)}", "delete those rows"
                    )

    def get(self, question: Question, judge: Judge, run: int = 1) -> Answer | None:
        return self._latest.get((question.id, judge.name, run))

    def require_same(self, judge: Judge) -> None:
        """Raise BadInput if earlier answers under this name came from another model or person."""
        for answer in self.answers:
            is_same = (answer.family, answer.identity) == (judge.family, judge.identity)
            if answer.judge == judge.name and answer.error != FAILED and not is_same:
                raise self._outdated(f"the judge {quoted(judge.name)}", "give the judge a new name")

    def answer(
        self, question: Question, judge: Judge, choice: str | None, comment: str, run: int = 1
    ) -> Answer:
        """Make the row for a judge's choice, with its neutral label turned back into an arm."""
        arms, is_pair = question.arms, len(question.arms) == 2
        winners: dict[str | None, str] = {TIE: TIE, **dict(zip(LABELS, arms, strict=False))}
        return Answer(
            item=question.item,
            judge=judge.name,
            first=arms[0] if is_pair else None,
            second=arms[1] if is_pair else None,
            winner=winners.get(choice),
            arm=None if is_pair else arms[0],
            score=int(choice) if choice and not is_pair else None,
            run=run,
            comment=comment[-limits.NOTE_LENGTH :],
            error=None if choice else UNREADABLE,
            family=judge.family,
            identity=judge.identity,
            rubric_sha256=hashlib.sha256(question.rubric.encode()).hexdigest(),
            question=question.id,
            questions=len(self.panel.questions),
            raters=self.panel.settings.raters,
            at=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        )

    def append(self, answers: Sequence[Answer]) -> None:
        """Write answers and sync them to disk, since each may have been paid for."""
        self.panel.record.parent.mkdir(parents=True, exist_ok=True)
        start = b"\n" if self._lacks_final_newline else b""
        with self.panel.record.open("ab") as file:
            file.write(start + msgspec.json.Encoder().encode_lines(answers))
            file.flush()
            os.fsync(file.fileno())
        self._lacks_final_newline = False
        for answer in answers:
            self._remember(answer)

    def _remember(self, answer: Answer) -> None:
        self.answers.append(answer)
        self._latest[answer.question, answer.judge, answer.run] = answer

    def _outdated(self, what: str, fix: str) -> BadInput:
        return BadInput(
            f"{self.panel.record} can't be continued: {what} has changed since it was written. "
            f"Undo that, {fix}, or set `record` in {self.panel.name} to a new file."
        )


def _parse(line: str, where: str) -> Answer:
    try:
        require_known(msgspec.json.decode(line, type=Versioned).format, where)
        return msgspec.json.decode(line, type=Answer)
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"{where} isn't a panel's answer: {error}. If the line was cut short, delete it."
        ) from None

"""The model of an answer key. Each class is one TOML table, as docs/scoring.md describes."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from cyclegate.checks.grounding.languages import language_code
from cyclegate.checks.tables import LARGEST
from cyclegate.config.fields import Amount, Count, Flag, Line, Many, Table, Text, int_to_str


def _validate_phrase(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError("it must have a word or a number")
    return text


def _validate_answer(value: object) -> bool | float | str:
    if isinstance(value, bool | str):
        return value
    if isinstance(value, int | float) and abs(value) <= LARGEST:
        return value
    raise ValueError('it must be a number, or a string in "quotes"')


def _validate_phrasing(value: object) -> float | str:
    if isinstance(checked := _validate_answer(value), bool):
        raise ValueError('put it in "quotes"')
    return _validate_phrase(checked) if isinstance(checked, str) else float(checked)


Answer = Annotated[bool | float | str, PlainValidator(_validate_answer)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Phrase = Annotated[Text, AfterValidator(_validate_phrase)]
Phrasings = Annotated[
    tuple[Annotated[float | str, PlainValidator(_validate_phrasing)], ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]
"""Ways to state one thing. A string matches as whole words, and a number by its value."""
ItemId = Annotated[Line, BeforeValidator(int_to_str)]
Share = Annotated[Amount, Field(le=1)]


class Entry(Table):
    name: Line
    item: ItemId | None = None
    trap: Flag = False


class Fact(Entry):
    any: Phrasings


class DataSet(Entry):
    values: Annotated[tuple[Number, ...], Field(min_length=1)]
    core: Flag = True


class Attributed(Entry):
    figure: Phrasings
    source: Annotated[Many[Phrase], Field(min_length=1)]
    optional: Flag = False


class Forbidden(Entry):
    figure: Phrasings
    trap: Flag = True


class LeaveAlone(Entry):
    item: ItemId
    field: Line | None = None


class Answers(Table):
    name: Line
    field: Line | None = None
    expected: Annotated[dict[str, Answer], Field(min_length=1)]
    tolerance: Amount = 0
    at_least: Count | None = None

    @model_validator(mode="after")
    def _check_reachable(self) -> Self:
        if (self.at_least or 0) > len(self.expected):
            raise ValueError(f"at_least is more than its {len(self.expected)} items. Lower it")
        return self


class Thresholds(Table):
    coverage: Share = 1
    extraction_recall: Share = 1
    attribution: Share = 1
    absence: Share = 1
    leave_alone: Share = 1
    traps: Share = 1


class Key(Table):
    format: Literal[1] = 1
    lang: Annotated[Line, AfterValidator(lambda code: language_code(code, "lang"))] = "en"
    thresholds: Thresholds = Thresholds()
    facts: Many[Fact] = ()
    datasets: Many[DataSet] = ()
    attributed: Many[Attributed] = ()
    forbidden: Many[Forbidden] = ()
    leave_alone: Many[LeaveAlone] = ()
    answers: Many[Answers] = ()

    @property
    def entries(self) -> list[Entry]:
        """Everything but the expected answers, each of which covers several items."""
        return [*self.facts, *self.datasets, *self.attributed, *self.forbidden, *self.leave_alone]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = Counter([*(e.name for e in self.entries), *(a.name for a in self.answers)])
        if not names:
            raise ValueError("it has no entries, so it would check nothing. Add some [[facts]]")
        for name, times in names.items():
            if times > 1:
                raise ValueError(f"{times} entries have the name {name!r}. Give each its own")
        return self

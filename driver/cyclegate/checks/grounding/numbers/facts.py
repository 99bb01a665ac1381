"""The numbers that a source gives, and whether a mention traces to one of them."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from cyclegate.checks.grounding.dates import Date
from cyclegate.checks.grounding.languages import LANGUAGES, likely_languages
from cyclegate.checks.grounding.numbers.mentions import Kind, Mention, find_mentions
from cyclegate.checks.grounding.numbers.wording import Falls, Hedge
from cyclegate.checks.grounding.passage import Passage, digest, folded

_FIELD = re.compile(r"^[-* ]{0,8}+(\w[\w ]{0,60}): ", re.MULTILINE)
_LOOSEST = Decimal("0.25")
"""Rounding to tens or more may move a number by this share at most: 600,000 isn't a million."""
_CUT_DIGITS = 4
"""With this many digits kept, the rest may be cut off instead of rounded: 74.7598 gives 74.75."""


class Facts:
    def __init__(self, sources: Sequence[str], lang: str) -> None:
        passages = [Passage(source, keys=True) for source in sources]
        self.digest = digest(passage.text for passage in passages)
        self.empty = not any(passage.text.strip() for passage in passages)
        self._numbers: set[Decimal] = set()
        self._seconds: set[Decimal] = set()
        self._ordinals: set[Decimal | int] = set()
        self._times: set[int] = set()
        self._dates: set[Date] = set()
        for passage in passages:
            falls = Falls(passage.text)
            for code in _languages(passage.text, lang):
                for mention in find_mentions(passage, code):
                    self._add(mention, falls)
        self._counts = {count for passage in passages for count in _field_counts(passage.text)}
        self._years = {date.year for date in self._dates} - {0}
        self._ordinals.update(date.day for date in self._dates)
        self._partial_dates = {
            part for date in self._dates for part in (date._replace(year=0), date._replace(day=0))
        }
        self._sorted_numbers, self._sorted_seconds = sorted(self._numbers), sorted(self._seconds)

    def _add(self, mention: Mention, falls: Falls) -> None:
        if mention.kind is Kind.LABEL:
            self._ordinals.update(mention.values)
            return
        self._numbers.update(mention.values[: 1 if mention.kind is Kind.YEARS else None])
        if falls.near(mention.start, mention.end):
            self._numbers.update(value.copy_negate() for value in mention.values if value > 0)
        self._seconds.update(mention.seconds)
        self._times.update(mention.times)
        self._times.update(time - time % 60 for time in mention.times if mention.unit)
        self._dates.update(mention.dates)

    def states(self, mention: Mention) -> bool:
        """Whether the source has this very number, date, time or duration."""
        if mention.kind is Kind.DATE:
            return any(map(self._has_date, mention.dates))
        if mention.kind is Kind.YEARS:
            first, last = mention.values
            years = (first + n for n in range(101))
            return any(self._has_number(year) for year in years if year <= last)
        if mention.kind is Kind.ORDINAL and not self._ordinals.isdisjoint(mention.values):
            return True
        return (
            any(map(self._has_number, mention.values))
            or not self._seconds.isdisjoint(mention.seconds)
            or not self._numbers.isdisjoint(mention.seconds)
            or not self._times.isdisjoint(mention.times)
        )

    def rounds_to(self, mention: Mention, hedge: Hedge | None, fall: bool) -> bool:
        """Whether a number of the source gives this one, at the precision that it is written to."""
        if mention.kind not in (Kind.NUMBER, Kind.CLOCK, Kind.DURATION):
            return False
        ranges = [_range(value, hedge) for value in mention.values]
        if mention.kind is not Kind.NUMBER:
            ranges = [_range(value, None) for value in mention.values[:1]]
        if fall:
            ranges += [(-high, -low) for low, high in ranges if high > 0]
        if _any_within(self._sorted_numbers, ranges):
            return True
        in_seconds = [(low * mention.unit, high * mention.unit) for low, high in ranges[:1]]
        is_length = mention.kind is Kind.NUMBER and mention.unit > 0
        return is_length and _any_within(self._sorted_seconds, in_seconds)

    def counts(self, mention: Mention, following: str) -> bool:
        """Whether it says how often the source repeats a field: "two authors"."""
        nouns = re.findall(r"[^\W\d]+", folded(following))[:2]
        return any(
            (value, _singular(noun)) in self._counts for value in mention.values for noun in nouns
        )

    def _has_number(self, value: Decimal | int) -> bool:
        return value in self._numbers or value in self._years

    def _has_date(self, date: Date) -> bool:
        if date in self._dates or date in self._partial_dates:
            return True
        if date._replace(year=0) in self._dates:
            return self._has_number(date.year)
        if date.day and self._dates:
            return False
        # The source may give a year alone, or keep a date's parts in separate fields.
        return self._numbers.issuperset(Decimal(part) for part in (date.year, date.day) if part)


def _field_counts(source: str) -> Iterator[tuple[Decimal, str]]:
    """``(2, "author")`` for two lines that start with ``author:``."""
    fields = Counter(_FIELD.findall(source))
    return (
        (Decimal(count), _singular(folded(field.split()[-1])))
        for field, count in fields.items()
        if count > 1
    )


def _singular(noun: str) -> str:
    return re.sub("ies$", "y", noun).removesuffix("s")


def _languages(source: str, lang: str) -> tuple[str, ...]:
    """A source needn't be in the output's language. Bare data is most often in English."""
    likely = likely_languages(source)
    if likely == LANGUAGES or (lang in likely and "en" in likely):
        return tuple(dict.fromkeys((lang, "en")))
    return (lang,) if lang in likely else likely[:1]


def _range(value: Decimal, hedge: Hedge | None) -> tuple[Decimal, Decimal]:
    """What may have been rounded to this. Only a hedge makes trailing zeros a rounding."""
    step = _last_place(value)
    if hedge and step >= 1 and value:
        step = _last_place(value.normalize())
    half = step / 2 if step <= 1 else min(step / 2, abs(value) * _LOOSEST)
    # Just short of the next step: 39 is not "over 38".
    whole = step * Decimal("0.999999999")
    if hedge is Hedge.OVER:
        return value, value + whole
    if hedge is Hedge.UNDER:
        return value - whole, value
    if hedge is Hedge.NEARLY:
        return (value - half, value) if value > 0 else (value, value + half)
    if (
        value > 0
        and len(value.as_tuple().digits) >= _CUT_DIGITS - (hedge is Hedge.ABOUT)
        and step <= 1
    ):
        return value - half, value + whole
    return value - half, value + half


def _last_place(value: Decimal) -> Decimal:
    return Decimal(1).scaleb(int(value.as_tuple().exponent))


def _any_within(values: list[Decimal], ranges: Iterable[tuple[Decimal, Decimal]]) -> bool:
    for low, high in ranges:
        index = bisect_left(values, low)
        if index < len(values) and values[index] <= high:
            return True
    return False

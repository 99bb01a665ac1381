"""Find dates in a text, written in digits or with the name of the month."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from babel import Locale

from cyclegate.checks.grounding.passage import fold


class Date(NamedTuple):
    """A date that may be partial. A part that the text doesn't give is zero."""

    year: int
    month: int
    day: int


class DateSpan(NamedTuple):
    """A date and its position in the text."""

    start: int
    end: int
    dates: tuple[Date, ...]
    """The possible readings. There are two if the day and month could be in either order."""


_DAY = r"(?:3[01]|[12]\d|0?[1-9])"
_MONTH = r"(?:1[0-2]|0?[1-9])"
_YEAR = r"[12]\d{3}"
_ORDINAL = r"(?:st|nd|rd|th|er|º|°)?"
_UNTIL = r"(?: ?[-\u2013] ?| (?:to|and|through|bis|und|au|et|al|a|y|e|tot|en) )"
_END_OF_NUMBER = r"(?![\w%]|[.,:]\d)"
_STARTS_DATE = r"\d|[^\W\d]{3,10}+[.,\s-]{1,4}(?:del?\s|of\s|the\s)?\d"
"""A quick test that spares most words the comparison with every month's name."""
_IN_DIGITS = (
    rf"(?P<y1>{_YEAR})(?P<m1>[-/.]){_MONTH}(?P=m1){_DAY}(?!\d)"
    rf"|{_DAY}(?P<m2>[-/.]){_DAY}(?P=m2)(?P<y2>{_YEAR})(?!\d)"
    rf"|{_DAY}/{_DAY}/(?P<y3>\d\d)(?![\d/])|[0-3]\d\.[01]\d\.(?P<y4>\d\d)(?!\.?\d)"
    rf"|(?P<y5>(?:19|20)\d\d)-(?:0[1-9]|1[0-2])(?![\d-])"
)


@cache
def month_names(lang: str) -> dict[str, int]:
    """Map a language's full and short month names, in lower case, to their numbers."""
    months = Locale(lang).months["format"]
    names = {
        name.lower().rstrip("."): number
        for width in ("wide", "abbreviated")
        for number, name in months[width].items()
    }
    return names | {fold(name): number for name, number in names.items()} | {"sept": 9}


@cache
def weekday_names(lang: str) -> dict[str, int]:
    """Map a language's full and short weekday names, in lower case, to numbers. Monday is 0."""
    days = Locale(lang).days["format"]
    return {
        fold(name).rstrip("."): number
        for width in ("wide", "abbreviated")
        for number, name in days[width].items()
    }


@cache
def _months(langs: tuple[str, ...]) -> dict[str, int]:
    return {fold(name): month for lang in langs for name, month in month_names(lang).items()}


def _year_pattern(form: int) -> str:
    return rf"\.?(?: ?,)?(?:\s(?:del?\s|of\s)?|-)(?P<year{form}>{_YEAR}){_END_OF_NUMBER}"


@cache
def _pattern(langs: tuple[str, ...]) -> re.Pattern[str]:
    names = {name for lang in langs for name in month_names(lang)}
    # English months must be capitalised, which distinguishes "May" from "may", unless a day and a
    # year follow. Only English puts the day after the month.
    english = "|".join(f"{name.title()}|{name.upper()}" for name in month_names("en"))
    verbs = {"may", "march", "mar", "set", "out", "ago", "gen", "mag"}
    month = rf"(?:{english}|(?i:{'|'.join(sorted(names - verbs))}))\b"
    day_and_year = rf"\.?\s{_DAY}{_ORDINAL} ?,\s{_YEAR}"
    before_day = (
        rf"(?=[A-Z])(?<!\b[Ii]n )(?:{english})|(?=[a-z]{{3,9}}+{day_and_year})(?i:{english})"
    )
    return re.compile(
        rf"(?<!\w)(?={_STARTS_DATE})(?:(?=\d)(?<!\d[.:])(?:{_IN_DIGITS}"
        rf"|(?:(?P<from1>{_DAY}){_ORDINAL}\.?{_UNTIL})?(?P<day1>{_DAY}){_ORDINAL}"
        rf"(?:\.?\s(?:of\s|de\s)?|-)(?P<month1>{month})(?:{_year_pattern(1)})?)"
        rf"|(?P<month2>{before_day})\.?\s(?:the\s)?"
        rf"(?:(?P<from2>{_DAY}){_ORDINAL}{_UNTIL})?"
        rf"(?P<day2>{_DAY}){_ORDINAL}{_END_OF_NUMBER}(?:{_year_pattern(2)})?"
        rf"|(?P<month3>{month}){_year_pattern(3)})"
    )


def find_dates(text: str, langs: tuple[str, ...]) -> Iterator[DateSpan]:
    """Yield the dates in a text. A range such as "3 to 5 May" yields both of its ends."""
    months = _months(("en", *langs))
    for match in _pattern(langs).finditer(text):
        parts = {name.rstrip("12345"): part for name, part in match.groupdict().items() if part}
        if "y" in parts:
            if dates := _parse_numeric_date(match[0], parts["y"]):
                yield DateSpan(*match.span(), dates)
            continue
        month = months.get(fold(parts["month"]), 0)
        date = Date(int(parts.get("year", 0)), month, int(parts.get("day", 0)))
        start = match.start()
        if "from" in parts:
            form = "1" if match["from1"] else "2"
            yield DateSpan(
                start, match.end(f"from{form}"), (date._replace(day=int(parts["from"])),)
            )
            start = match.start(f"day{form}")
        yield DateSpan(start, match.end(), (date,))


def _parse_numeric_date(text: str, year: str) -> tuple[Date, ...]:
    first, second, third = [*map(int, re.split(r"[-/.]", text)), 0][:3]
    if first > 31:
        return (Date(first, second, third),)
    # A two-digit year follows strptime: 69 to 99 are in the 1900s.
    whole = third if len(year) == 4 else third + (2000 if third < 69 else 1900)
    orders = (
        [(second, first)] if "." in text and second <= 12 else [(first, second), (second, first)]
    )
    return tuple(Date(whole, month, day) for month, day in orders if 1 <= month <= 12)

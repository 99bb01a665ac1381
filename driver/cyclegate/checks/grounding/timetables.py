"""Check ranges of hours against the weekdays that the sources give them for.

Each time in "9 a.m. to 5 p.m., Monday to Sunday" can be in the source while the claim is false,
because Sunday's hours differ. The rules are made for English.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_WEEK = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_EVERY_DAY = frozenset(range(7))
_TO = r"(?: ?[-\u2013] ?| (?:to|through|until|till) )"
_DAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:days?)?\b"
_DAYS = (
    rf"\b(?:{_DAY}(?:{_TO}{_DAY})?"
    r"|(?i:weekdays|weekends|daily|every ?day|(?:seven|7) days a week)\b)"
)
_TIME = r"(?:\d\d?(?::\d\d?)?(?: ?[apAP](?:[mM]\b|\.[mM]\.))?|noon|midnight)"
_TERM = re.compile(
    rf"(?P<days>{_DAYS}(?:(?:,? and |, | & ){_DAYS}){{0,6}})"
    rf"|(?<![\w:])(?P<opens>{_TIME}){_TO}(?=\d\d?(?::\d| ?[apAP]\.?[mM]\b)|noon|midnight)"
    rf"(?P<closes>{_TIME})"
)
# The full stop of "p.m." is part of the time, so a capital after it also ends a sentence.
_SENTENCE_END = re.compile(r"[.!?]\s|\n|^ [A-Z]")
_BEFORE_DAYS = re.compile(r" (?P<preposition>(?:on|from|during)(?: the)? )?")

Hours = tuple[int, int]
"""Two times in minutes, on a 12-hour clock. Each time's a.m. or p.m. is checked with its value."""


class Period(NamedTuple):
    """A range of hours in a text."""

    start: int
    end: int
    hours: Hours
    days: frozenset[int]
    """The weekdays that it applies to, where Monday is 0. Empty if the text doesn't say."""


class Timetable:
    """The ranges of hours that the sources give for each weekday."""

    def __init__(self, texts: Iterable[str]) -> None:
        periods = [period for text in texts for period in _find_periods(text)]
        self._has_days = any(period.days for period in periods)
        self._hours = {(day, each.hours) for each in periods for day in each.days or _EVERY_DAY}

    def contradictions(self, text: str) -> Iterator[Period]:
        """Yield the ranges that the text gives for a day on which the sources don't."""
        if not self._has_days:
            return
        for period in _find_periods(text):
            if any((day, period.hours) not in self._hours for day in period.days):
                yield period


def _find_periods(text: str) -> Iterator[Period]:
    for terms in _terms_by_sentence(text):
        named = {_parse_days(term["days"]) for term in terms if term["days"]}
        used = None
        for before, term, after in zip([None, *terms], terms, [*terms[1:], None], strict=False):
            if term["days"]:
                continue
            # The days come before the hours, unless they are taken or "on" points to later ones.
            earlier = before if before and before["days"] and before is not used else None
            link = (
                after and after["days"] and _BEFORE_DAYS.fullmatch(text, term.end(), after.start())
            )
            used = after if link and (link["preposition"] or not earlier) else earlier
            days = _parse_days(used["days"]) if used else frozenset()
            # Days that the sentence singles out are exceptions: "daily, but later on Fridays".
            days = days.difference(*(other for other in named if other < days))
            yield Period(*term.span(), (_minutes(term["opens"]), _minutes(term["closes"])), days)


def _terms_by_sentence(text: str) -> Iterator[list[re.Match[str]]]:
    """Yield each sentence's days and hours. Hours may be on the line below their days."""
    terms: list[re.Match[str]] = []
    for term in _TERM.finditer(text):
        gap = text[terms[-1].end() : term.start()] if terms else ""
        is_value = terms and terms[-1]["days"] and term["opens"] and not gap.strip(":\n ")
        if _SENTENCE_END.search(gap) and not is_value:
            yield terms
            terms = []
        terms.append(term)
    yield terms


def _parse_days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for part in re.findall(_DAYS, text):
        if ends := [_WEEK.index(name[:3]) for name in re.findall(_DAY, part)]:
            days.update((ends[0] + n) % 7 for n in range((ends[-1] - ends[0]) % 7 + 1))
        else:
            days.update({"weekdays": range(5), "weekends": (5, 6)}.get(part.lower(), _EVERY_DAY))
    return frozenset(days)


def _minutes(time: str) -> int:
    hour, minute, *_ = *map(int, re.findall(r"\d+", time)), 0, 0
    return hour % 12 * 60 + minute

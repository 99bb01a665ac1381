"""Every number in a text, with each thing that it may mean."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple

from cyclegate.checks.grounding.dates import Date, find_dates, month_names
from cyclegate.checks.grounding.numbers.digits import shown_mark
from cyclegate.checks.grounding.numbers.markup import field_separators, list_markers, markup
from cyclegate.checks.grounding.numbers.phrases import Amount, find_amounts
from cyclegate.checks.grounding.numbers.vocabulary import VOCABULARIES
from cyclegate.checks.grounding.passage import Passage, blanked, folded


class Kind(Enum):
    NUMBER = auto()
    ORDINAL = auto()
    YEARS = auto()
    """A decade or a century, as its first year and its last."""
    LABEL = auto()
    """Digits that are part of a word: Q3."""
    FIELD = auto()
    """Digits that number a field of data, and so count something: week3."""
    DATE = auto()
    CLOCK = auto()
    DURATION = auto()
    """In more than one unit."""


class Mention(NamedTuple):
    start: int
    end: int
    kind: Kind
    values: tuple[Decimal, ...] = ()
    seconds: tuple[Decimal, ...] = ()
    """As a length of time."""
    unit: int = 0
    """The seconds in its last unit of time."""
    times: tuple[int, ...] = ()
    """As a time of day, in seconds since midnight."""
    dates: tuple[Date, ...] = ()


_CLOCK = re.compile(
    r"(?=\d)(?<![\d:])(?<!\d\.)"
    r"(?:(\d{1,3})(?::|h(?=\d\d\b)|\.(?=\d\d (?:Uhr|uur)\b))([0-5]\d)"
    r"(?::([0-5]\d))?(\.\d{1,6})?(?!:?\d)"
    r"|(1[0-2]|0?[1-9])(?= ?[apAP]\.?[mM]\b))(?: ?([apAP])(?:[mM]\b|\.[mM]\.))?"
)
_SUFFIX = re.compile(r"(?P<space>[ -]?)(?P<word>[^\W\d_]{1,12}+)")
_ORDINALS = ("st", "nd", "rd", "th", "er", "re", "e", "eme", "de", "ste", "o", "a")
_LETTER_SCALES = {"k": "1E3", "K": "1E3", "M": "1E6", "m": "1E6", "B": "1E9", "T": "1E12"}
_CURRENCY = re.compile(r"(?:[$€£¥]|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|BRL|Rs)) ?$")
_LEADS_NUMBER = re.compile(r"\d(?:h|m|min)$|(?<![^\W\d])x$")  # 1h30m, x10
_OF_MONTH = re.compile(r"(?: de)? (\w{3,10})")
_FIELD_NAME = re.compile(r"[a-z]{4}$")
_PRONOUN = re.compile(
    r"(?i)(?<=\bno[ -])one|(?<=one-on-)one|one(?: of\b| another\b|'s\b|-(?:on-one|sided|off|stop))"
    r"|(?:(?<=\bthe )|(?<=\bthis )|(?<=\bthat )|(?<=\bwhich )|(?<=\beach )|(?<=\bnext ))"
    r"one(?:[.,;:!?]| (?:that|who|which|i|we|you|is|was|has|with|in|to|for)\b)"
)
_CENTURY = re.compile(r"(?i)[ -](?:century|siècle|eeuw)")
_DECADE = re.compile(r"(?:1\d|20)\d0")
_RANGE = re.compile(r" ?[-\u2013] ?| (?:to|and|or|bis|und|à|et|a|y|e|tot|en) [$€£]?")
_NEXT_UNIT = re.compile(r"\.?,?\s?(?:(?:and|und|et|y|e|en)\s)?")


def find_mentions(passage: Passage, lang: str) -> list[Mention]:
    text = blanked(passage.text, markup(passage.text))
    dates = [Mention(*d[:2], Kind.DATE, dates=d.dates) for d in find_dates(text, (lang,))]
    text = blanked(text, (date[:2] for date in dates))
    clocks = list(map(_clock, _CLOCK.finditer(text)))
    text = blanked(text, (clock[:2] for clock in clocks))
    text = blanked(text, list_markers(text))
    text = blanked(text, field_separators(text))
    # 1,234 is read the language's way, and the other way too if the text itself writes so.
    marks = VOCABULARIES[lang].decimal_mark + shown_mark(text)
    amounts = find_amounts(text, lang, lambda at: marks if passage.path(at) is None else ".")
    plain = (_mention(text, amount, lang) for amount in _with_ranges(text, amounts))
    mentions = [*dates, *clocks, *_with_durations(text, filter(None, plain))]
    return sorted(mentions, key=lambda mention: mention.start)


def _clock(match: re.Match[str]) -> Mention:
    first, second, third = (int(part or 0) for part in (match[1] or match[5], match[2], match[3]))
    fraction = Decimal(match[4] or 0)
    if match[6]:
        hour = first % 12 + 12 * (match[6] in "pP")
        return Mention(*match.span(), Kind.CLOCK, times=(hour * 3600 + second * 60 + third,))
    long = first * 3600 + second * 60 + third
    if match[3]:
        return Mention(
            *match.span(), Kind.CLOCK, (long + fraction,), (long + fraction,), 1, (long,)
        )
    short = first * 60 + second + fraction
    return Mention(*match.span(), Kind.CLOCK, (short,), (short, Decimal(long)), 1, (long,))


def _with_ranges(text: str, amounts: Iterable[Amount]) -> Iterator[Amount]:
    """In "2 to 3 million" and "2023/24", one end borrows from the other."""
    left = None
    for right in amounts:
        if left and right.start - left.end < 7:
            gap, low, high = text[left.end : right.start], left.values[0], right.values[0]
            if left.scale == 1 < right.scale and low * right.scale < high and _RANGE.fullmatch(gap):
                left = left._replace(values=(low * Decimal(right.scale).normalize(), *left.values))
            elif gap in ("/", "-", "\u2013") and right.end - right.start == 2:
                left, right = _as_years(left, right, gap)
        if left:
            yield left
        left = right
    if left:
        yield left


def _as_years(left: Amount, right: Amount, gap: str) -> tuple[Amount, Amount]:
    low, high = left.values[0], right.values[0]
    if 1000 < low < 2100 and low % 100 < high:
        return left, right._replace(values=(high, low - low % 100 + high))
    if gap == "/" and high == low + 1:
        return left._replace(values=(low, low + 2000)), right._replace(values=(high, high + 2000))
    return left, right


def _mention(text: str, amount: Amount, lang: str) -> Mention | None:
    """Read what is attached to an amount: 3rd, 1980s, $5m, Q3, 4 minutes."""
    start, end, values, _ = amount
    if lang == "en" and end - start == 3 and _PRONOUN.match(text, start):
        return None
    before = text[max(0, start - 5) : start]
    if before[-1:].isalpha() and not (_CURRENCY.search(before) or _LEADS_NUMBER.search(before)):
        return Mention(start, end, Kind.FIELD if _FIELD_NAME.search(before) else Kind.LABEL, values)
    suffix = _SUFFIX.match(text, end)
    if not suffix:
        return Mention(start, end, Kind.NUMBER, values)
    return _in_calendar(text, amount, suffix, lang) or _with_unit(text, amount, suffix, lang)


def _in_calendar(text: str, amount: Amount, suffix: re.Match[str], lang: str) -> Mention | None:
    start, end, values, _ = amount
    if suffix["space"]:
        month = lang != "en" and _OF_MONTH.match(text, end)
        is_day = month and month[1].lower() in month_names(lang)  # cinco de marzo
        return Mention(start, end, Kind.ORDINAL, values) if is_day else None
    if suffix["word"] == "s" and _DECADE.fullmatch(text, start, end):
        return Mention(start, suffix.end(), Kind.YEARS, (values[0], values[0] + 9))
    if folded(suffix["word"]) not in _ORDINALS:
        return None
    if _CENTURY.match(text, suffix.end()):
        return Mention(start, suffix.end(), Kind.YEARS, (values[0] * 100 - 100, values[0] * 100))
    return Mention(start, suffix.end(), Kind.ORDINAL, values)


def _with_unit(text: str, amount: Amount, suffix: re.Match[str], lang: str) -> Mention:
    start, end, values, _ = amount
    word, attached = suffix["word"], not suffix["space"]
    if word in _LETTER_SCALES:
        scaled = tuple(value * Decimal(_LETTER_SCALES[word]) for value in values)
        money = _CURRENCY.search(text, max(0, start - 5), start) or text.startswith(
            "€", suffix.end()
        )
        if money or (attached and word != "m"):
            return Mention(start, suffix.end(), Kind.NUMBER, scaled)
        if attached:  # Metres, millions or minutes.
            return Mention(start, end, Kind.NUMBER, values + scaled, (values[0] * 60,), 60)
    unit = VOCABULARIES[lang].seconds.get(word.lower(), 0)
    return Mention(start, end, Kind.NUMBER, values, tuple(v * unit for v in values if unit), unit)


def _with_durations(text: str, mentions: Iterable[Mention]) -> Iterator[Mention]:
    """Join "four minutes and 10 seconds" into one mention."""
    left, unit_end = None, 0
    for right in mentions:
        suffix = _SUFFIX.match(text, right.end) if right.unit else None
        if left and suffix and right.unit < left.unit and _is_next(text, unit_end, right):
            total = left.seconds[0] + right.seconds[0]
            values = (total, total / right.unit)
            right = Mention(left.start, suffix.end(), Kind.DURATION, values, (total,), right.unit)
        elif left:
            yield left
        left, unit_end = right, suffix.end() if suffix else 0
    if left:
        yield left


def _is_next(text: str, unit_end: int, right: Mention) -> bool:
    return right.values[0] < 60 and bool(_NEXT_UNIT.fullmatch(text, unit_end, right.start))

"""Find every number in a text, and classify it: a quantity, a date, a time, a label and so on.

Digits that only belong to the text's formatting, such as links and list markers, are skipped.
"""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple

from cyclegate.checks.grounding.amounts import Amount, decimal_mark_used, find_amounts
from cyclegate.checks.grounding.dates import Date, DateSpan, find_dates, month_names
from cyclegate.checks.grounding.languages import VOCABULARIES
from cyclegate.checks.grounding.passage import LINK, Passage, blank_out, fold

_CLOCK = re.compile(
    r"(?=\d)(?<!\d)(?<!\d[.:])"
    r"(?:(\d{1,3})(?::|h(?=\d\d\b)|\.(?=\d\d (?:Uhr|uur)\b))([0-5]\d|\d(?= ?[apAP][mM]\b))"
    r"(?::([0-5]\d))?(\.\d{1,6})?(?!:?\d)"
    r"|(1[0-2]|0?[1-9])(?= ?[apAP]\.?[mM]\b))(?: ?([apAP])(?:[mM]\b|\.[mM]\.))?"
)
_UNTIL_TIME = re.compile(r"(?: ?[-\u2013] ?| (?:to|and|until) )[\d:]{1,5} ?[apAP]\.?[mM]\b")
_SUFFIX = re.compile(r"(?P<space>[ -]?)(?P<word>[^\W\d_]{1,12}+)")
_ORDINALS = ("st", "nd", "rd", "th", "er", "re", "e", "eme", "de", "ste", "o", "a")
_LETTER_SCALES = {"k": "1E3", "K": "1E3", "M": "1E6", "m": "1E6", "B": "1E9", "T": "1E12"}
_CURRENCY = re.compile(r"(?:[$€£¥]|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|BRL|Rs)) ?$")
_NUMBER_PREFIX = re.compile(r"\d(?:h|m|min)$|(?<![^\W\d])x$")  # 1h30m, x10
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

_MARKUP = re.compile(
    rf"{LINK}|\]\([^()\s]{{1,2000}}\)"
    r"|\[\^\w{1,20}\]"  # A footnote.
    r"|&#\w{1,8};|</?[a-zA-Z]\w{0,20}(?:\s[\w-]{1,40}=\"[^\"<>]{0,2000}\"){0,20} ?/?>"
    r"|#(?=\d{0,5}[a-fA-F])[\da-fA-F]{6}\b|^#[\da-fA-F]{6}$|rgba?\([\d., %]{5,30}\)",  # Colours.
    re.MULTILINE,
)
_MARKER = re.compile(
    r"^[ \t>]*+(?:[-*] )?(?:#{1,6} (?P<section>\d{1,2}(?:\.\d{1,2})*\.)"
    r"|[*_]{0,2}\(?(?P<item>\d{1,3})[.)][*_]{0,2})(?=[ \t]+\S)",
    re.MULTILINE,
)
_CSV_HEADER = re.compile(r"(?!.*, )(?!.*;)(?:.*[^\W\d],[\w\"]|.*\",\S|[\d\0]{4,},\d)")
_CSV_FIELD = re.compile(r'"[^"]*"|(,)')

_IDIOM_CONTEXT = 60
_PARTS = ("step", "passage", "paragraph", "tip", "option", "question", "example", "method")
# English phrases in which a number states no fact. Each is searched for in the words around the
# number, which is put between « and ». Normalised text never has those marks. A search is slow, so
# each phrase is listed under cues, one of which it can't do without.
_IDIOMS = {
    ("«one»",): (
        # Where "a" would do: "One guest said", "while one guest left". Not "one in ten".
        r"(?:^|[.!?:;\n]|\b(?:while|whereas|although|though|but|that|with|however,|\w+ly,))"
        r"[\s\"*-]*«one» "
        r"(?!(?:in|out|per|percent|to|or|and|third|quarter|half|year|month|week|hour)\b)[a-z]"
        # A pronoun: "each one", "a good one.".
        r"|\b(?:each|every|any|another) «one»|\ban? (?:\w+ ){1,2}«one»[.,;!?]"
        r"|«one»[^.\n]*\banother\b|\b(?:this|that) «one» [.,;!?]"
    ),
    ("the «two»",): r"\bthe «two»(?:[.,;!?]| (?:are|were|have|had|met|\w+ed|\w+ly)\b)",
    # Set phrases.
    ("» days",): r"«(?:seven|7)» days (?:a|per|of the) week",
    ("«24»", "/«7»"): r"«24» hours (?:a|per) day|«24»/7\b|\b24/«7»",
    ("multi",): r"\bmulti-?«",
    # A pointer to a part of the text or of its prompt: "Step 2:", "passages 1 and 3".
    # Not "for example 40%", or the 40 of "in step 2, 40 people left".
    _PARTS: (
        rf"(?<!for )\b(?:{'|'.join(_PARTS)})s? "
        r"(?:\d\d?(?:,? and |,? or | ?[-&] ?|, (?!«\d+»(?! and| or)[ -])))*«\d\d?»(?!%)"
    ),
    # The text's own length: "Here is a summary in 80 words".
    ("word",): (
        r"\b(?:here|summar\w+)\b[^.\n]*«[^»]+»[ -]words?\b|\bword count\W+«|\(«\d+» words\)"
    ),
    # The top of a rating scale.
    ("out of «", "/«"): (
        r"(?:\d\.\d|stars?|rat(?:ed|ing of) \w+)(?: out of |/)«(?:5|five|10|ten)(?:\.0)?»"
        r"|(?:out of |/)«(?:5|five)(?:\.0)?» stars"
    ),
}
_CUED_IDIOMS = [
    (cue, re.compile(idiom, re.IGNORECASE)) for cues, idiom in _IDIOMS.items() for cue in cues
]


class Kind(Enum):
    """What a number in a text represents."""

    NUMBER = auto()
    ORDINAL = auto()
    YEARS = auto()
    """A decade or a century, as its first year and its last."""
    LABEL = auto()
    """Digits that are part of a word: Q3."""
    FIELD = auto()
    """Digits that number a data field, and so count something: week3."""
    DATE = auto()
    CLOCK = auto()
    DURATION = auto()
    """A length of time in more than one unit: 4 minutes 10 seconds."""


class Mention(NamedTuple):
    """A number in a text, with every value that it could mean."""

    start: int
    end: int
    kind: Kind
    values: tuple[Decimal, ...] = ()
    seconds: tuple[Decimal, ...] = ()
    """Its values as a length of time."""
    unit: int = 0
    """The number of seconds in its last unit of time, or 0 if it has none."""
    times: tuple[int, ...] = ()
    """Its values as a time of day, in seconds since midnight."""
    dates: tuple[Date, ...] = ()


def find_mentions(passage: Passage, lang: str) -> list[Mention]:
    """Return every number in the passage, in order."""
    text = blank_out(passage.text, _markup_spans(passage.text))
    dates = [_read_date(text, span) for span in find_dates(text, (lang,))]
    text = blank_out(text, (date[:2] for date in dates))
    clocks = list(map(_read_clock, _CLOCK.finditer(text)))
    text = blank_out(text, (clock[:2] for clock in clocks))
    text = blank_out(text, _list_markers(text))
    text = blank_out(text, _field_separators(text))
    # 1,234 is read with the language's decimal mark, and also with the one that the text uses.
    marks = VOCABULARIES[lang].decimal_mark + decimal_mark_used(text)
    amounts = find_amounts(text, lang, lambda at: marks if passage.path(at) is None else ".")
    plain = (_classify(text, amount, lang) for amount in _complete_ranges(text, amounts))
    hours = (_as_hour(passage.text, mention) for mention in plain if mention)
    mentions = [*dates, *clocks, *_join_durations(text, hours)]
    return sorted(mentions, key=lambda mention: mention.start)


def states_a_fact(text: str, mention: Mention) -> bool:
    """Return whether a number needs a source, unlike those of "Step 2" and "each one"."""
    start, end = mention.start, mention.end
    before, after = text[max(0, start - _IDIOM_CONTEXT) : start], text[end : end + _IDIOM_CONTEXT]
    context = f"{before}«{text[start:end]}»{after}"
    folded = context.casefold()
    return not any(idiom.search(context) for cue, idiom in _CUED_IDIOMS if cue in folded)


def _read_date(text: str, span: DateSpan) -> Mention:
    """2007-11 is a month, or a range of years. The range's last year is its value."""
    year, month, _ = span.dates[0]
    is_range = text[span.start : span.end] == f"{year}-{month:02}" and year % 100 < month
    last_year = (Decimal(year - year % 100 + month),) if is_range else ()
    return Mention(span.start, span.end, Kind.DATE, last_year, dates=span.dates)


def _read_clock(match: re.Match[str]) -> Mention:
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


def _as_hour(text: str, mention: Mention) -> Mention:
    """Let the 5 of "5 to 9 p.m." also be a time of day."""
    if _UNTIL_TIME.match(text, mention.end) and mention.values[0] in range(1, 13):
        return mention._replace(times=(int(mention.values[0]) % 12 * 3600,))
    return mention


def _complete_ranges(text: str, amounts: Iterable[Amount]) -> Iterator[Amount]:
    """Complete ranges in which one end borrows from the other: "2 to 3 million", "2023/24"."""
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


def _classify(text: str, amount: Amount, lang: str) -> Mention | None:
    """Classify an amount by what is attached to it: 3rd, 1980s, $5m, Q3, 4 minutes."""
    start, end, values, _ = amount
    if lang == "en" and end - start == 3 and _PRONOUN.match(text, start):
        return None
    before = text[max(0, start - 5) : start]
    if before[-1:].isalpha() and not (_CURRENCY.search(before) or _NUMBER_PREFIX.search(before)):
        return Mention(start, end, Kind.FIELD if _FIELD_NAME.search(before) else Kind.LABEL, values)
    suffix = _SUFFIX.match(text, end)
    if not suffix:
        return Mention(start, end, Kind.NUMBER, values)
    if mention := _as_ordinal_or_years(text, amount, suffix, lang):
        return mention
    return _as_quantity(text, amount, suffix, lang)


def _as_ordinal_or_years(
    text: str, amount: Amount, suffix: re.Match[str], lang: str
) -> Mention | None:
    start, end, values, _ = amount
    if suffix["space"]:
        month = lang != "en" and _OF_MONTH.match(text, end)
        is_day = month and month[1].lower() in month_names(lang)  # cinco de marzo
        return Mention(start, end, Kind.ORDINAL, values) if is_day else None
    if suffix["word"] == "s" and _DECADE.fullmatch(text, start, end):
        return Mention(start, suffix.end(), Kind.YEARS, (values[0], values[0] + 9))
    if fold(suffix["word"]) not in _ORDINALS:
        return None
    if _CENTURY.match(text, suffix.end()):
        return Mention(start, suffix.end(), Kind.YEARS, (values[0] * 100 - 100, values[0] * 100))
    return Mention(start, suffix.end(), Kind.ORDINAL, values)


def _as_quantity(text: str, amount: Amount, suffix: re.Match[str], lang: str) -> Mention:
    start, end, values, _ = amount
    word, attached = suffix["word"], not suffix["space"]
    if word in _LETTER_SCALES:
        scaled = tuple(value * Decimal(_LETTER_SCALES[word]) for value in values)
        follows_currency = _CURRENCY.search(text, max(0, start - 5), start)
        is_money = follows_currency or text.startswith("€", suffix.end())
        if is_money or (attached and word != "m"):
            return Mention(start, suffix.end(), Kind.NUMBER, scaled)
        if attached:  # Metres, millions or minutes.
            return Mention(start, end, Kind.NUMBER, values + scaled, (values[0] * 60,), 60)
    unit = VOCABULARIES[lang].seconds.get(word.lower(), 0)
    return Mention(start, end, Kind.NUMBER, values, tuple(v * unit for v in values if unit), unit)


def _join_durations(text: str, mentions: Iterable[Mention]) -> Iterator[Mention]:
    """Join "four minutes and 10 seconds" into one mention."""
    left, unit_end = None, 0
    for right in mentions:
        suffix = _SUFFIX.match(text, right.end) if right.unit else None
        if (
            left
            and suffix
            and right.unit < left.unit
            and _continues_duration(text, unit_end, right)
        ):
            total = left.seconds[0] + right.seconds[0]
            values = (total, total / right.unit)
            right = Mention(left.start, suffix.end(), Kind.DURATION, values, (total,), right.unit)
        elif left:
            yield left
        left, unit_end = right, suffix.end() if suffix else 0
    if left:
        yield left


def _continues_duration(text: str, unit_end: int, right: Mention) -> bool:
    return right.values[0] < 60 and bool(_NEXT_UNIT.fullmatch(text, unit_end, right.start))


def _markup_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of links, footnotes, tags and colours, whose digits aren't numbers."""
    return (match.span() for match in _MARKUP.finditer(text))


def _list_markers(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of list and section numbers.

    A number that ends a wrapped sentence isn't one, even though it starts a line.
    """
    expected = {0, 1}
    for marker in _MARKER.finditer(text):
        above = text[max(0, marker.start() - 3) : marker.start()]
        number = int(marker["item"] or 0)
        if number in expected or not above[-2:].strip() or above.rstrip().endswith((":", ".")):
            expected.add(number + 1)
            yield marker.span()


def _field_separators(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of CSV commas, which would otherwise make 2021,350 a single number."""
    table = False
    start = 0
    for line in text.split("\n"):
        table = "," in line and (table or bool(_CSV_HEADER.match(line)))
        if table:
            fields = _CSV_FIELD.finditer(text, start, start + len(line))
            yield from (field.span() for field in fields if field[1])
        start += len(line) + 1

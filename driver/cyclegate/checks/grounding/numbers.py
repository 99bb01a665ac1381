"""`check numbers`: flag the numbers in an output that its sources don't support.

A number is supported if a source states it, or states one that rounds to it. Nearby words can widen
the match: "about" allows coarser rounding, and "fell" allows a negative value.
"""

import decimal
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from enum import Enum
from functools import lru_cache

from cyclegate.checks.grounding.dates import Date
from cyclegate.checks.grounding.items import Flag, Item, Result, Scan, check_items
from cyclegate.checks.grounding.languages import LANGUAGES, VOCABULARIES, likely_languages, value_of
from cyclegate.checks.grounding.number_finder import Kind, Mention, find_mentions, states_a_fact
from cyclegate.checks.grounding.owners import Fit, SourceOwners
from cyclegate.checks.grounding.passage import Passage, Tokens, digest, fold
from cyclegate.checks.grounding.statements import is_conversion, read_statements
from cyclegate.checks.grounding.timetables import Timetable

RULE = "numbers/1"
_BASES = {Kind.DATE: "date", Kind.CLOCK: "clock", Kind.DURATION: "duration"}
# The default precision of 28 digits would round two long ids to the same value.
_EXACT = decimal.Context(prec=200, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)

_FIELD = re.compile(r"^[-* ]{0,8}+(\w[\w ]{0,60}): ", re.MULTILINE)
_MAX_ROUNDING = Decimal("0.25")
"""Rounding to tens or more may change a number by at most this share: 600,000 isn't a million."""
_TRUNCATION_DIGITS = 4
"""If this many digits are kept, the rest may be truncated instead of rounded: 74.7598 to 74.75."""
_DECREASE = re.compile(
    r"(?i)f[ae]ll(?:s|en|ing)?|drop(?:s|ped)?|down|declin\w+|decreas\w+|loss(?:es)?|lost"
    r"|shr[aiu]nk|lower|below|deficit|reduc\w+|sank|gesunken|fiel|verlust|rückgang|baiss\w+|perte"
    r"|recul\w*|chut\w+|cay[óe]\w*|caída|baj[óa]|pérdida|cal[oa]\w{0,2}|perdita|sces[oa]|caiu"
    r"|queda|perda|daal\w+|gedaald|daling|verlies"
)
_SHORT_SOURCE = 200
_TELLING_LETTERS = 6
"""Fewer letters than this may be an ordinary word of another language: due, once, cents."""
_WORD = re.compile(r"(\w+)")
_CLAUSE_END = re.compile(r"[.;!?]\s|\n\n|\d")
_DECREASE_DISTANCE = 40
_UNPADDED_TIME = re.compile(r"(\d(?<![\d:.]\d)\d?):(\d)(?![\d:])")
_HALF_DAY = 12 * 3600
_NAMED_TIMES = {"midnight": 0, "noon": _HALF_DAY, "midday": _HALF_DAY}
_ORDINAL_WORDS = (
    *("first", "second", "third", "fourth", "fifth"),
    *("sixth", "seventh", "eighth", "ninth", "tenth"),
)
_AFTER_ARTICLE = re.compile(r"[aA](?<!\w.)[nN]? (?=([^\W\d]+))")


class Hedge(Enum):
    """Words that mark a number as approximate: in all languages, lower case, without accents."""

    ABOUT = (
        "about|around|roughly|approximately|approx|circa|ca|some|close to|near|an estimated|~|≈"
        "|etwa|rund|ungefahr|environ|pres de|autour de|quelque|aproximadamente|alrededor de"
        "|cerca de|unos|unas|intorno a|all'incirca|em torno de|por volta de|ongeveer|zo'n|rond"
    )
    NEARLY = "nearly|almost|fast|knapp|beinahe|presque|casi|quasi|quase|bijna|krap"
    OVER = (
        "over|above|more than|greater than|higher than|at least|exceed(?:s|ed|ing)?|upwards of|>|≥"
        "|surpass(?:es|ed|ing)?|uber|mehr als|mindestens|gut|plus de|au moins|mas de|al menos|oltre"
        "|piu di|almeno|mais de|pelo menos|meer dan|ruim|minstens"
    )
    UNDER = (
        "under|below|less than|fewer than|lower than|at most|up to|<|≤|unter|weniger als|bis zu"
        "|moins de|menos de|meno di|minder dan|onder"
    )


_HEDGE = re.compile(
    "(?<![^\\W\\d])(?:"
    + "|".join(f"(?P<{hedge.name}>{hedge.value})" for hedge in Hedge)
    + r")\.?\s*(?:[$€£]|usd|eur)?\s?$"
)


def _find_hedge(text: str, start: int, end: int) -> Hedge | None:
    """Return the hedge on the number at this span, if it has one."""
    if text[end : end + 1] == "+":
        return Hedge.OVER
    match = _HEDGE.search(fold(text[max(0, start - 24) : start]))
    return Hedge[match.lastgroup] if match and match.lastgroup else None


@lru_cache(maxsize=1 << 16)
def _is_decrease(word: str) -> bool:
    return bool(_DECREASE.fullmatch(word))


class _Decreases:
    """The words for a decrease or a loss in a text, which let "fell 3%" mean -3."""

    def __init__(self, text: str, words: Tokens) -> None:
        self._text = text
        self._spans = [(start, start + len(word)) for start, word in words.where(_is_decrease)]

    def near(self, start: int, end: int) -> bool:
        """Return whether such a word is near the span, with no full stop or number in between."""
        if not self._spans:
            return False
        after = bisect_left(self._spans, (start, 0))
        gaps = [(stop, start) for _, stop in self._spans[max(0, after - 1) : after]]
        gaps += [(end, begin) for begin, _ in self._spans[after : after + 1]]
        return any(
            b - a < _DECREASE_DISTANCE and not _CLAUSE_END.search(self._text, a, b) for a, b in gaps
        )


class SourceNumbers:
    """The numbers, dates, times and durations that the sources supply."""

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
            words = Tokens(_WORD, passage.text)
            decreases = _Decreases(passage.text, words)
            used = set(map(str.casefold, words.distinct))
            # These count in a source, but not in an output: "9:0", "noon" and "third".
            self._times.update(_unpadded_times(passage.text))
            self._times.update(time for word, time in _NAMED_TIMES.items() if word in used)
            self._ordinals.update(n for n, word in enumerate(_ORDINAL_WORDS, 1) if word in used)
            for code in _source_languages(passage.text, lang):
                for mention in find_mentions(passage, code):
                    self._add(mention, decreases)
        self._counts = {count for passage in passages for count in _implied_counts(passage.text)}
        self.timetable = Timetable(passage.text for passage in passages)
        self._years = {date.year for date in self._dates} - {0}
        self._ordinals.update(date.day for date in self._dates)
        self._partial_dates = {
            part for date in self._dates for part in (date._replace(year=0), date._replace(day=0))
        }
        self._sorted_numbers, self._sorted_seconds = sorted(self._numbers), sorted(self._seconds)

    def _add(self, mention: Mention, decreases: _Decreases) -> None:
        if mention.kind is Kind.LABEL:
            self._ordinals.update(mention.values)
            return
        self._numbers.update(mention.values[: 1 if mention.kind is Kind.YEARS else None])
        if decreases.near(mention.start, mention.end):
            self._numbers.update(value.copy_negate() for value in mention.values if value > 0)
        self._seconds.update(mention.seconds)
        self._times.update(mention.times)
        self._times.update(time - time % 60 for time in mention.times if mention.unit)
        self._dates.update(mention.dates)

    def states(self, mention: Mention) -> bool:
        """Return whether the sources have exactly this number, date, time or duration."""
        if mention.kind is Kind.DATE:
            has_last_year = any(map(self._has_number, mention.values))
            is_range = has_last_year and self._has_number(mention.dates[0].year)
            return is_range or any(map(self._has_date, mention.dates))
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
            or not self._times.isdisjoint(_times_of_day(mention))
        )

    def rounds_to(self, mention: Mention, hedge: Hedge | None, decrease: bool) -> bool:
        """Return whether a source number rounds to this one, at its written precision."""
        if mention.kind not in (Kind.NUMBER, Kind.CLOCK, Kind.DURATION):
            return False
        ranges = [_rounding_range(value, hedge) for value in mention.values]
        if mention.kind is not Kind.NUMBER:
            ranges = [_rounding_range(value, None) for value in mention.values[:1]]
        if decrease:
            ranges += [(-high, -low) for low, high in ranges if high > 0]
        if _any_within(self._sorted_numbers, ranges):
            return True
        in_seconds = [(low * mention.unit, high * mention.unit) for low, high in ranges[:1]]
        is_length = mention.kind is Kind.NUMBER and mention.unit > 0
        return is_length and _any_within(self._sorted_seconds, in_seconds)

    def counts(self, mention: Mention, following: str) -> bool:
        """Return whether the number counts something that a source lists, as in "two authors"."""
        nouns = re.findall(r"[^\W\d]+", fold(following))[:2]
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


def check_numbers(items: Iterable[Item], *, owners: bool = False) -> Result:
    """Check that each number in each output is stated by its sources, or is a rounding of one.

    With ``owners``, the sources must also give it to the same owner, and in the same unit.
    """
    numbers_of = lru_cache(maxsize=8)(SourceNumbers)
    owners_of = lru_cache(maxsize=8)(SourceOwners)

    def scan_item(item: Item, passage: Passage) -> Scan:
        lang = item.lang or _detect_language(passage.text)
        source = numbers_of(item.sources, lang)
        mentions = [m for m in read_numbers(passage, lang) if states_a_fact(passage.text, m)]
        flags = list(_flag_unsupported(passage.text, mentions, source))
        unscorable_reason = "the source is empty" if source.empty else ""
        scan = Scan(flags, len(mentions), source.digest, unscorable_reason)
        if not owners:
            return scan
        return _add_owner_flags(scan, passage.text, mentions, owners_of(item.sources, lang))

    with decimal.localcontext(_EXACT):
        return check_items(items, RULE, scan_item)


def _flag_unsupported(
    text: str, mentions: Iterable[Mention], source: SourceNumbers
) -> Iterator[Flag]:
    """Flag the numbers and the ranges of hours that the sources don't support."""
    decreases = _Decreases(text, Tokens(_WORD, text))
    supported: list[Mention] = []
    flagged: set[int] = set()
    for mention in mentions:
        span = mention.start, mention.end
        if (
            source.states(mention)
            or source.counts(mention, text[mention.end : mention.end + 40])
            or source.rounds_to(mention, _find_hedge(text, *span), decreases.near(*span))
        ):
            supported.append(mention)
        elif not any(is_conversion(text, earlier, mention) for earlier in supported[-2:]):
            flagged.add(mention.start)
            yield Flag(*span, _BASES.get(mention.kind, "value"))
    for period in source.timetable.contradictions(text):
        if flagged.isdisjoint(range(period.start, period.end)):
            yield Flag(period.start, period.end, "hours")


def _add_owner_flags(
    scan: Scan, text: str, mentions: Sequence[Mention], source: SourceOwners
) -> Scan:
    """Also flag the numbers that have the wrong owner or unit.

    An output with no flags is unscorable unless the rule finds a deliberate error (a probe).
    """
    flagged = {flag.start for flag in scan.flags} & {mention.start for mention in mentions}
    fits = [(m, fit) for m, fit in _judge_owners(text, mentions, source) if m.start not in flagged]
    flags = [*scan.flags, *(Flag(m.start, m.end, fit.value) for m, fit in fits if fit.is_wrong)]
    unowned = len(mentions) - len(flagged) - sum(fit is not Fit.UNKNOWN for _, fit in fits)
    reason = scan.unscorable_reason
    if mentions and unowned == len(mentions):
        reason = "none of its numbers has an owner that the source names"
    elif not (flags or reason or any(_is_detected(probe, source) for probe in source.probes())):
        reason = "the source has too few owners or units for a wrong one to be detected"
    return scan._replace(flags=flags, unscorable_reason=reason, unowned=unowned)


def _judge_owners(
    text: str, mentions: Sequence[Mention], source: SourceOwners
) -> Iterator[tuple[Mention, Fit]]:
    reader = source.reader_of(text)
    for statement in read_statements(text, mentions, source.labels):
        hedge = _find_hedge(text, statement.mention.start, statement.mention.end)
        ranges = [_rounding_range(abs(value), hedge) for value in statement.mention.values]
        yield statement.mention, source.fit(statement, ranges, reader)


def _is_detected(probe: str, source: SourceOwners) -> bool:
    passage = Passage(probe)
    fits = _judge_owners(passage.text, read_numbers(passage, "en"), source)
    return any(fit.is_wrong for _, fit in fits)


def read_numbers(passage: Passage, lang: str) -> list[Mention]:
    """Return the numbers in an output that need a source."""
    with decimal.localcontext(_EXACT):
        mentions = find_mentions(passage, lang)
    return [mention for mention in mentions if mention.kind not in (Kind.LABEL, Kind.FIELD)]


def _detect_language(text: str) -> str:
    """Guess a text's language, using long number words to break a tie."""
    likely = likely_languages(text)
    if len(likely) == 1:
        return likely[0]
    long_words = re.findall(rf"[^\W\d_]{{{_TELLING_LETTERS},}}", text[:2000].lower())
    words = set(long_words) - {*VOCABULARIES["en"].scales}
    return max(likely, key=lambda lang: sum(value_of(word, lang) is not None for word in words))


def _unpadded_times(source: str) -> Iterator[int]:
    for hour, minute in _UNPADDED_TIME.findall(source):
        if int(hour) <= 24:
            yield int(hour) % 24 * 3600 + int(minute) * 60


def _times_of_day(mention: Mention) -> set[int]:
    """Return the times that a mention may mean. Without "a.m.", 5:30 may be in the afternoon."""
    shifts = (0, _HALF_DAY) if mention.values else (0,)
    times = {time + shift for time in mention.times for shift in shifts if time < _HALF_DAY}
    times.update(mention.times)
    if 2 * _HALF_DAY in mention.times:  # 24:00 is midnight.
        times.add(0)
    return times


def _implied_counts(source: str) -> Iterator[tuple[Decimal, str]]:
    """Yield ``(2, "author")`` for two ``author:`` lines, and ``(1, "shop")`` for "a shop"."""
    for field, count in Counter(_FIELD.findall(source)).items():
        if count > 1:
            yield Decimal(count), _singular(fold(field.split()[-1]))
    for noun in set(_AFTER_ARTICLE.findall(source)):
        yield Decimal(1), _singular(fold(noun))


def _singular(noun: str) -> str:
    return re.sub("ies$", "y", noun).removesuffix("s")


def _source_languages(source: str, lang: str) -> tuple[str, ...]:
    """Return the languages to read a source in.

    It may not be in the output's language, and data without prose is usually in English.
    """
    likely = likely_languages(source)
    if likely == LANGUAGES or (lang in likely and "en" in likely):
        chosen: tuple[str, ...] = (lang, "en")
    else:
        chosen = (lang,) if lang in likely else likely[:1]
    return tuple(dict.fromkeys((*chosen, *_language_of_numbers(source, chosen))))


def _language_of_numbers(source: str, chosen: Sequence[str]) -> tuple[str, ...]:
    """Return the language of a short source's number words, if it reads more than those chosen.

    Common words say little about a few words: the "dos" of "dos mil" is also a Portuguese article.
    """
    if len(source) > _SHORT_SOURCE:
        return ()
    words = re.findall(r"[^\W\d_]+", source.lower())
    read = {code: [w for w in words if value_of(w, code) is not None] for code in LANGUAGES}
    best = max((*chosen, *LANGUAGES), key=lambda code: len(read[code]))
    return (best,) if len("".join(read[best])) >= _TELLING_LETTERS else ()


def _rounding_range(value: Decimal, hedge: Hedge | None) -> tuple[Decimal, Decimal]:
    """Return the range of numbers that could have been rounded to this value.

    Trailing zeros count as rounding only after a hedge such as "about".
    """
    step = _last_place(value)
    if hedge and step >= 1 and value:
        step = _last_place(value.normalize())
    half = step / 2 if step <= 1 else min(step / 2, abs(value) * _MAX_ROUNDING)
    # Just short of the next step: 39 is not "over 38".
    whole = step * Decimal("0.999999999")
    if hedge is Hedge.OVER:
        return value, value + whole
    if hedge is Hedge.UNDER:
        return value - whole, value
    if hedge is Hedge.NEARLY:
        return (value - half, value) if value > 0 else (value, value + half)
    digits_needed = _TRUNCATION_DIGITS - 1 if hedge is Hedge.ABOUT else _TRUNCATION_DIGITS
    if value > 0 and step <= 1 and len(value.as_tuple().digits) >= digits_needed:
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

"""Parse amounts written in digits, in words, or both: "1.234,5", "minus two", "2.4 billion".

Digits may use either convention for thousands and decimal marks. ``number_finder`` decides what
each amount represents.
"""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from cyclegate.checks.grounding.languages import BETWEEN, STANDALONE, VOCABULARIES, value_of
from cyclegate.checks.grounding.passage import Tokens, fold

DIGITS = (
    r"\d{1,3}(?:[ ']\d{3}(?!\d))++(?:[.,]\d++)?"
    r"|(?:\d++|(?<![^\s(=$€£+\u2212-])(?=[.,]\d))(?:[.,]\d++)*+(?:[eE][+-]?\d{1,4}(?!\w))?"
)
_GROUPED = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}})"
        rf"(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_TO_PLAIN = {
    mark: str.maketrans({mark: ".", group: None, " ": None, "'": None})
    for mark, group in (".,", ",.")
}
_MARKED = re.compile(r"\d(?<![\d.,]\d)\d*+(?:[.,]\d++)++")
_SAMPLE_LENGTH = 100_000

_TOKEN = re.compile(rf"([^\W\d_]++(?:(?<=nt)'(?=[aeiou]))?|{DIGITS})")
_STARTS_DIGITS = re.compile(r"[\d.,]")
_GAP = re.compile(r" *+(?:-|\n)? *+")
_SIGN = re.compile(r"(?:(?<![\w%)\0.-])[-\u2013]|\u2212)[$€£]?$")
_DASHES = frozenset("-\u2013\u2212")
_TWO_UNITS = re.compile(r"(?i) (\w{3,7}),?(?: [\w-]{1,30}){1,4}? ((?:min|se[ckg])\w{0,5})\b")
_CENTURIES = {"eighteen": 18, "nineteen": 19, "twenty": 20}
_LONGEST_GROUP = 7
_PER = re.compile(r"(?i)\b(?:per|pour|por)[ -]$")
_PERCENT = ("cent", "cento", "ciento", "cien")
# After these, "minus" isn't a sign: "au moins 5", "plus or minus 5". "Moins de 5" needs no rule,
# because its "de" separates the word from the number.
_NOT_A_SIGN = re.compile(r"(?i)(?:\b(?:au|du|al|lo|pelo|ao|or|ou|o|oder|of|plus)|\d) $")


def _values_by_mark(digits: str) -> dict[str, Decimal]:
    """Return the value of the digits under each decimal mark that they are valid for."""
    return {
        mark: Decimal(digits.translate(_TO_PLAIN[mark]))
        for mark, pattern in _GROUPED.items()
        if pattern.fullmatch(digits)
    }


@lru_cache(maxsize=1 << 16)
def _read_digits(digits: str, marks: str) -> list[tuple[int, int, tuple[Decimal, ...]]]:
    """Return the span and possible values of each number. "22,24,26" is three numbers.

    ``marks`` are the decimal marks to assume when either is valid, as in 1,234.
    """
    if digits.isdecimal():
        return [(0, len(digits), (Decimal(digits),))]
    if readings := _values_by_mark(digits):
        preferred = [readings[mark] for mark in marks if mark in readings] or readings.values()
        return [(0, len(digits), tuple(dict.fromkeys(preferred)))]
    separator = next((mark for mark in ",. " if mark in digits), "'")
    return [
        (part.start() + start, part.start() + end, values)
        for part in re.finditer(f"[^{separator}]+", digits)
        for start, end, values in _read_digits(part[0], marks)
    ]


def decimal_mark_used(text: str) -> str:
    """Return the decimal mark that the text's unambiguous numbers agree on, or an empty string."""
    fits = [_values_by_mark(digits) for digits in set(_MARKED.findall(text[:_SAMPLE_LENGTH]))]
    marks = {mark for readings in fits if len(readings) == 1 for mark in readings}
    return marks.pop() if len(marks) == 1 else ""


class Amount(NamedTuple):
    """A number and its position in the text."""

    start: int
    end: int
    values: tuple[Decimal, ...]
    """The possible values, each at the precision it was written with: 2.4 billion is 2.4E+9."""
    scale: int = 1


class _Token(NamedTuple):
    start: int
    end: int
    word: str
    """The word as written, in lower case. Empty for digits."""
    key: str
    values: tuple[Decimal, ...] = ()


def find_amounts(text: str, lang: str, marks_at: Callable[[int], str]) -> Iterator[Amount]:
    """Yield the amounts in a text. ``marks_at`` gives the decimal marks to assume at an offset."""
    words = VOCABULARIES[lang]
    for run in _runs(text, lang, marks_at):
        # Most runs are an "and" by itself, or one number in digits with no sign.
        if len(run) == 1 and run[0].key == words.plus:
            continue
        if len(run) == 1 and run[0].values and not _has_dash_before(text, run[0].start):
            yield Amount(run[0].start, run[0].end, run[0].values)
        else:
            yield from _RunParser(text, run, lang).amounts()


def _has_dash_before(text: str, start: int) -> bool:
    return not _DASHES.isdisjoint(text[max(0, start - 3) : start])


@lru_cache(maxsize=1 << 16)
def _amount_key(word: str, lang: str) -> str | None:
    """Return the word without case or accents, or None if it can't be part of an amount."""
    words, key = VOCABULARIES[lang], fold(word)
    kinds = (words.scales, words.point, words.minus, words.half, words.articles, BETWEEN)
    known = key == words.plus or any(key in kind for kind in kinds)
    return key if known or value_of(word.lower(), lang) is not None else None


def _runs(text: str, lang: str, marks_at: Callable[[int], str]) -> Iterator[list[_Token]]:
    """Yield runs of adjacent tokens, which may combine into amounts."""
    run: list[_Token] = []
    for token in _tokens(text, lang, marks_at):
        if run and not _is_adjacent(text, run[-1], token, lang):
            yield run
            run = []
        run.append(token)
    yield run


def _tokens(text: str, lang: str, marks_at: Callable[[int], str]) -> Iterator[_Token]:
    """Yield the digits, and the words that can be part of an amount."""

    def is_wanted(token: str) -> object:
        return _STARTS_DIGITS.match(token) or _amount_key(token, lang)

    for at, token in Tokens(_TOKEN, text).where(is_wanted):
        if _STARTS_DIGITS.match(token):
            for start, end, values in _read_digits(token, marks_at(at)):
                yield _Token(at + start, at + end, "", "", values)
        else:
            yield _Token(at, at + len(token), token.lower(), _amount_key(token, lang) or "")


def _is_adjacent(text: str, left: _Token, right: _Token, lang: str) -> bool:
    """Return whether two tokens may be in one amount. A comma may follow "thousand" and above."""
    if text[left.end : right.start] == ", ":
        return bool(right.word) and VOCABULARIES[lang].scales.get(left.key, 0) >= 1000
    return bool(_GAP.fullmatch(text, left.end, right.start))


class _RunParser:
    """Parses a run of tokens. Most methods take an index, and return a value and the next index."""

    def __init__(self, text: str, tokens: list[_Token], lang: str) -> None:
        self.text, self.tokens, self.lang = text, tokens, lang
        self.words = VOCABULARIES[lang]

    def amounts(self) -> Iterator[Amount]:
        at = 0
        while at < len(self.tokens):
            start = self._sign(at)
            read = self._amount(at, signed=start is not None)
            if read is None:
                at += 1
                continue
            values, scale, after = read
            if start is not None:
                values = tuple(value.copy_negate() for value in values)
            start = self.tokens[at].start if start is None else start
            yield Amount(start, self.tokens[after - 1].end, values, scale)
            at = after

    def _key(self, at: int) -> str:
        return self.tokens[at].key if 0 <= at < len(self.tokens) else ""

    def _match_before(self, at: int, pattern: re.Pattern[str]) -> re.Match[str] | None:
        start = self.tokens[at].start
        return pattern.search(self.text, max(0, start - 8), start)

    def _sign(self, at: int) -> int | None:
        """Return the offset of the minus sign or word before this token, if there is one."""
        if self._key(at - 1) in self.words.minus:
            return None if self._match_before(at - 1, _NOT_A_SIGN) else self.tokens[at - 1].start
        sign = self.tokens[at].values and self._match_before(at, _SIGN)
        return sign.start() if sign else None

    def _amount(self, at: int, signed: bool) -> tuple[tuple[Decimal, ...], int, int] | None:
        token = self.tokens[at]
        if token.values and not self._key(at + 1):
            return token.values, 1, at + 1
        if token.key in _PERCENT and self._match_before(at, _PER):
            return None
        if token.word in _CENTURIES and (year := self._read_words(at + 1)) and 10 <= year[0] < 100:
            return (_CENTURIES[token.word] * 100 + year[0],), 1, year[1]
        if token.word in self.words.articles and self._opens_duration(token):
            return (Decimal(1),), 1, at + 1
        readings = [self._sum(at, value) for value in token.values or (None,)]
        if readings[0] is None:
            return None
        _, scale, after = readings[0]
        if after == at + 1 and token.word in self.words.articles and not signed:
            return None
        return tuple(reading[0] for reading in readings if reading), scale, after

    def _opens_duration(self, article: _Token) -> bool:
        """Return whether the article starts "an hour and 5 minutes". "A minute" alone is vague."""
        units = _TWO_UNITS.match(self.text, article.end)
        seconds = self.words.seconds
        return bool(
            units and seconds.get(units[1].lower(), 0) > seconds.get(units[2].lower(), 3600)
        )

    def _sum(self, at: int, digits: Decimal | None) -> tuple[Decimal, int, int] | None:
        """Add up groups and their scales: (two) million (three) hundred (and five) thousand."""
        group = self._group(at, digits)
        if group is None and self._key(at) in STANDALONE and self._key(at) in self.words.scales:
            group = Decimal(1), at
        if group is None:
            return None
        joins = self._key(at - 1) not in BETWEEN
        parts: list[tuple[Decimal, int]] = []
        while group:
            value, after = group
            value, scale, after, kept = self._apply_scales(value, after, parts)
            if kept and (value >= kept[-1][1] or scale >= kept[-1][1]):
                break
            parts, at = [*kept, (value, scale)], after
            if scale >= 1000 and (after := self._and_a_half(at)) > at:
                parts, at = [*kept, (value + Decimal(scale // 2).normalize(), scale)], after
            group = self._remainder(at, joins) if scale >= 100 else None
        total, last = sum(value for value, _ in parts[:-1]), parts[-1]
        value, at = self._decimals(total + last[0] if total else last[0], at)
        return value, last[1], at

    def _apply_scales(
        self, value: Decimal, at: int, parts: list[tuple[Decimal, int]]
    ) -> tuple[Decimal, int, int, list[tuple[Decimal, int]]]:
        """Apply the scale words that follow. Each absorbs the hundreds and thousands before it."""
        scale = 1
        while (size := self.words.scales.get(self._key(at), 0)) > scale:
            while parts and parts[-1][1] < size and parts[-1][1] <= 1000:
                value, parts = value + parts[-1][0], parts[:-1]
            # Only a large scale rounds: "two hundred" is 200, but "two million" may be 2,140,000.
            value *= Decimal(size).normalize() if size >= 1000 else size
            scale, at = size, at + 1
        return value, scale, at, parts

    def _remainder(self, at: int, joins: bool) -> tuple[Decimal, int] | None:
        """Read the group after a scale word. It may instead be another number, which gives None."""
        joined = joins and self._key(at) == self.words.plus
        if at + joined >= len(self.tokens):
            return None
        token = self.tokens[at + joined]
        scale_follows = self._key(at + joined + 1) in self.words.scales
        if token.values:
            # "2 million 300 thousand", "3 hundred and 21" and "2 mil 300", but not "2 million 4".
            scale = self.words.scales.get(self._key(at - 1), 0)
            is_rest = scale in (100, 1000) if joined else scale == 1000 and token.values[0] >= 100
            return (token.values[0], at + joined + 1) if scale_follows or is_rest else None
        if token.word in self.words.articles and not scale_follows and self.lang == "en":
            return None
        if not joined and self.words.scales.get(token.key) in (100, 1000):
            return Decimal(1), at
        group = self._group(at + joined, None)
        if group and self.text.startswith(",", self.tokens[at - 1].end):
            # "Six thousand, eight hundred" is one number, but not "six thousand, eight of them".
            return group if group[0] >= 100 or self._key(group[1]) in self.words.scales else None
        return group

    def _group(self, at: int, digits: Decimal | None) -> tuple[Decimal, int] | None:
        group = (digits, at + 1) if digits is not None else self._read_words(at)
        if group is None:
            return self._before_scale(at)
        value, at = self._decimals(*group)
        after = self._and_a_half(at)
        return value + Decimal("0.5") if after > at else value, after

    def _and_a_half(self, at: int) -> int:
        """Return the index after "and a half" or "y medio", or ``at`` if that doesn't come next."""
        half = at + 1 + (self._key(at + 1) in self.words.articles)
        found = self._key(at) == self.words.plus and self._key(half) in self.words.half
        return half + 1 if found else at

    def _before_scale(self, at: int) -> tuple[Decimal, int] | None:
        """Read the "a" of "a million", or the "half a" of "half a million"."""
        half = self._key(at) in self.words.half
        after = at + half + (self._key(at + half) in self.words.articles)
        if after > at and self._key(after) in self.words.scales:
            return Decimal("0.5" if half else 1), after
        return None

    def _read_words(self, at: int) -> tuple[Decimal, int] | None:
        """Read as many words as text2num accepts as one number, up to the next scale word."""
        words: list[str] = []
        best = None
        for token in self.tokens[at : at + _LONGEST_GROUP]:
            if not token.word or token.key in self.words.scales:
                break
            words.append(token.word)
            if token.key == self.words.plus and len(words) > 1:
                if self._key(at - 1) in BETWEEN:
                    break
                continue
            if (value := value_of(" ".join(words), self.lang)) is None:
                break
            best = Decimal(value), at + len(words)
            if value == 0:
                break
        return best

    def _decimals(self, whole: Decimal, at: int) -> tuple[Decimal, int]:
        """Read spoken decimals, such as "point seventy-one" or "point nought three"."""
        if self._key(at) not in self.words.point or whole != whole.to_integral_value():
            return whole, at
        digits, after = "", at + 1
        while len(digits) < 30 and (group := self._read_words(after)):
            digits, after = digits + str(group[0]), group[1]
        return (whole + Decimal(f"0.{digits}"), after) if digits else (whole, at)

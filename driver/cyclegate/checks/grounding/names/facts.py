"""What a source gives a writer: its words, their order, and which of them are names."""

import datetime
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from cyclegate.checks.grounding.dates import Date, find_dates, month_names, weekday_names
from cyclegate.checks.grounding.languages import likely_languages
from cyclegate.checks.grounding.layout import FUNCTION_WORDS, HONORIFICS, SUBJECT
from cyclegate.checks.grounding.names.countries import adjectives
from cyclegate.checks.grounding.names.words import WORD, Shape, key, shape
from cyclegate.checks.grounding.passage import Passage, digest

# Words on either side of one of these aren't next to each other.
_CLAUSE_END = re.compile(r"[.!?:](?=[\s\"')*]|$)|\n(?![a-z])|[|\t]")
_PAUSE = re.compile(r"[,;()\[\]{}\"]")
_HEADING = re.compile(r"^#{1,6} [^:\n]*$", re.MULTILINE)
_NO_NAMES = FUNCTION_WORDS | HONORIFICS
_KEY_PART = re.compile(r"[A-Z]?[a-z]+")


class Facts:
    def __init__(self, sources: Sequence[str], lang: str | None = None) -> None:
        texts = [Passage(source, keys=True).text for source in sources]
        self.digest = digest(texts)
        self.names: set[str] = set()
        self._capitalised: set[str] = set()
        self._order: list[str] = []
        for text in texts:
            self._read(text)
            self.names.update(_calendar_words(text, lang or "en"))
        self.names.update(self._country_adjectives())
        self.words = {*self._order, *self.names} - {""}

    def has_phrase(self, words: Sequence[str]) -> bool:
        """Three words at a time, which keeps the index in proportion to the source."""
        if len(words) == 2:
            return tuple(words) in self._pairs
        return self._triples.issuperset(zip(words, words[1:], words[2:], strict=False))

    @cached_property
    def _pairs(self) -> set[tuple[str, ...]]:
        return set(zip(self._order, self._order[1:], strict=False))

    @cached_property
    def _triples(self) -> set[tuple[str, ...]]:
        return set(zip(self._order, self._order[1:], self._order[2:], strict=False))

    def _read(self, text: str) -> None:
        headings = {line.strip() for line in _HEADING.findall(text)}
        titled = False
        for clause in _CLAUSE_END.split(text):
            opening = True
            for part in _PAUSE.split(clause):
                if words := [word for word in WORD.findall(part) if word]:
                    self._read_words(words, opening, titled or clause.strip() in headings)
                    opening = False
            titled = bool(SUBJECT.fullmatch(f"{clause.strip()[:20]}:"))

    def _read_words(self, words: list[str], opening: bool, titled: bool) -> None:
        self._order += [*map(key, words), ""]
        for index, word in enumerate(words):
            if word.islower():
                continue
            form = shape(word)
            self._capitalised.add(key(word))
            if form is Shape.CAMEL and word[0].islower():
                self._order += [*map(key, _KEY_PART.findall(word)), ""]  # A key: homeTeam.
            # A capital that opens a clause shows nothing, if the clause goes on in small letters.
            doubtful = titled or (opening and index == 0 and "".join(words[1:2]).islower())
            is_name = form is Shape.CAMEL or (form is Shape.CAPITALISED and not doubtful)
            if is_name and key(word) not in _NO_NAMES:
                self.names.add(key(word))

    def _country_adjectives(self) -> Iterator[str]:
        """A country counts only with its capital: turkey and "us" aren't countries."""
        for country, words in adjectives().items():
            if country[0] in self._capitalised and (len(country) == 1 or self.has_phrase(country)):
                yield from words


def _calendar_words(text: str, lang: str) -> Iterator[str]:
    found = find_dates(text, likely_languages(text))
    dates = {date for dated in found for date in dated.dates}
    months = {date.month for date in dates}
    weekdays = set(map(_weekday, dates))
    yield from (key(name) for name, month in month_names(lang).items() if month in months)
    for name, day in weekday_names(lang).items():
        if day in weekdays:
            yield from (name, f"{name}s")


def _weekday(date: Date) -> int | None:
    try:
        return datetime.date(*date).weekday()
    except ValueError:
        return None

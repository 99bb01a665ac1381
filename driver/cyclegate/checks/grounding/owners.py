"""`check numbers --owners`: flag a number that the sources give to another owner or unit.

The sources become facts, each a value with its owner and its field. A statement in the output is
wrong only if its owner is known and the facts with its value all belong elsewhere. If that can't be
told, the number is unscorable.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from cyclegate.checks.grounding.aliases import Phrase, phrase, spellings
from cyclegate.checks.grounding.number_finder import find_mentions
from cyclegate.checks.grounding.passage import Passage
from cyclegate.checks.grounding.records import Cell, read_records
from cyclegate.checks.grounding.sentences import GREETING, split_sentences
from cyclegate.checks.grounding.statements import (
    READER,
    SOMEONE,
    Statement,
    measure_named,
    names_in,
    read_statements,
)

Owner = frozenset[str]
"""The words of all an owner's names. It is empty if the source doesn't say whose a number is."""
Range = tuple[Decimal, Decimal]

_KEY_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|%")
_ARTICLE = re.compile(r"(?:The )?")
# The verb after a subject. Some follow what is measured as often as its owner: "Revenue was $5m".
_VERB = re.compile(r" (?!(?:is|are|was|were|rose|fell|grew|reached|totall?ed|\w\wcreased)\b)[a-z]")
_PROBED_FACTS = 50


class Fit(StrEnum):
    """How a statement fits the facts. The last two are the basis of a finding."""

    RIGHT = "right"
    UNKNOWN = "unknown"
    OWNER = "owner"
    UNIT = "unit"

    @property
    def is_wrong(self) -> bool:
        return self in (Fit.OWNER, Fit.UNIT)


class Fact(NamedTuple):
    value: Decimal
    owner: Owner
    field: Phrase
    """The words of its key or column, or the noun that follows it in prose."""
    measure: str


class SourceOwners:
    """The numbers in the sources, each with its owner and its field."""

    def __init__(self, sources: Sequence[str], lang: str) -> None:
        self.labels: set[Phrase] = set()
        """The one-word names that a source writes in lower case, such as a table's "baseline"."""
        self._spelled: dict[Owner, str] = {}
        self._together: list[set[Owner]] = []
        self._subjects = {frozenset(SOMEONE), frozenset(READER)}
        """The owners that are surely someone: a record, or the subject of a sentence."""
        facts: list[Fact] = []
        for source in sources:
            cells, prose = read_records(source)
            facts += [*self._read_cells(cells), *self._read_prose(Passage(prose), lang)]
        self._facts = sorted(dict.fromkeys(facts), key=lambda fact: fact.value)
        self._fields: dict[Owner, set[Phrase]] = defaultdict(set)
        for fact in self._facts:
            self._fields[fact.owner].add(fact.field)
        self._by_word: dict[str, set[Owner]] = defaultdict(set)
        for owner in self._spelled:
            for word in owner:
                self._by_word[word].add(owner)

    def _read_cells(self, cells: Iterable[Cell]) -> Iterator[Fact]:
        owners: dict[tuple[str, ...], Owner] = {}
        for names, key, text in cells:
            if names not in owners:
                owners[names] = frozenset(phrase(" ".join(names)))
                self._spelled[owners[names]] = max(names, key=len, default="")
                self._subjects.add(owners[names])
                self.labels.update(phrase(name) for name in names if name.islower())
            field = tuple(part.lower() for part in _KEY_PART.findall(key))
            named = next(filter(None, map(measure_named, reversed(field))), "")
            for value, measure in _cell_values(text):
                yield Fact(value, owners[names], (*field, measure), measure or named)

    def _read_prose(self, passage: Passage, lang: str) -> Iterator[Fact]:
        prose = passage.text
        for sentence in split_sentences(prose):
            names = {frozenset(name.words): name for name in names_in(prose, sentence)}
            self._together.append(set(names))
            for owner, (start, end, _) in names.items():
                self._spelled[owner] = prose[start:end]
                if _ARTICLE.fullmatch(prose, sentence.body, start) and _VERB.match(prose, end):
                    self._subjects.add(owner)
        for said in read_statements(prose, find_mentions(passage, lang)):
            for value in said.mention.values:
                for name in said.owners or [()]:
                    yield Fact(abs(value), frozenset(name), (said.noun,), said.measure)

    def reader_of(self, text: str) -> set[Owner]:
        """Return who "you" is: whoever is greeted, and those named beside them in the sources."""
        greeted = {
            owner
            for sentence in split_sentences(text[:1000])
            if GREETING.match(text, sentence.start)
            for name in names_in(text, sentence._replace(start=sentence.body))
            for owner in self._called(name.words)
        }
        beside = {owner for names in self._together if names & greeted for owner in names}
        return (greeted | beside | {frozenset(READER)}) - {frozenset(SOMEONE)} if greeted else set()

    def _called(self, name: Phrase) -> set[Owner]:
        """Return the owners that a name may mean. Its first word may only open the sentence."""
        for words in filter(None, (frozenset(name), frozenset(name[1:]))):
            sharing = [self._by_word.get(word, set()) for word in words]
            fuller = {owner for owner in min(sharing, key=len) if words <= owner}
            shorter = {frozenset([word]) for word in words} & self._spelled.keys()
            if fuller or shorter:
                return fuller | shorter
        return set()

    def fit(self, said: Statement, ranges: Iterable[Range], reader: set[Owner]) -> Fit:
        """Judge a statement whose number may be a rounding of any value in the ranges."""
        holders = [fact for low, high in ranges for fact in self._facts_within(low, high)]
        if not holders:
            return Fit.UNKNOWN
        if said.measure and all(fact.measure not in ("", said.measure) for fact in holders):
            return Fit.UNIT
        if said.owners == (READER,) and {fact.owner for fact in holders} == {frozenset(SOMEONE)}:
            return Fit.OWNER
        called = [reader if name == READER else self._called(name) for name in said.owners]
        fit = self._fit_to(set().union(*called), said.noun, holders)
        subject = reader if READER in said.owners else next(iter(called), None)
        knows_subject = subject and SOMEONE not in said.owners
        return fit if knows_subject or fit is Fit.RIGHT else Fit.UNKNOWN

    def _fit_to(self, owners: set[Owner], noun: str, holders: Sequence[Fact]) -> Fit:
        own = [fact for fact in holders if fact.owner in owners]
        has_field = any(_names(f, noun) for owner in owners for f in self._fields.get(owner, ()))
        if any(not has_field or not any(f.field) or _names(f.field, noun) for f in own):
            return Fit.RIGHT
        alike = [fact for fact in holders if not noun or _names(fact.field, noun)]
        # Unless the owner has another such number, both must be sure to be different parties.
        is_rival = owners & self._subjects and any(fact.owner in self._subjects for fact in alike)
        if not (has_field or is_rival) or any(not fact.owner for fact in alike):
            return Fit.UNKNOWN
        return Fit.UNIT if own and not alike else Fit.OWNER

    def _facts_within(self, low: Decimal, high: Decimal) -> list[Fact]:
        first = bisect_left(self._facts, low, key=lambda fact: fact.value)
        return self._facts[first : bisect_right(self._facts, high, key=lambda fact: fact.value)]

    def probes(self) -> Iterator[str]:
        """Yield sentences that give the sources' numbers to other owners or in other units."""
        facts = self._facts[:: len(self._facts) // _PROBED_FACTS + 1]
        for fact in reversed(facts):
            if fact.measure:
                yield f"It was {fact.value:f} {'acres' if fact.measure == 'mile' else 'miles'}."
            others = (name for owner, name in self._spelled.items() if owner != fact.owner)
            for name in (next(others, ""), next(others, ""), "You"):
                yield f"{name} had {fact.value:f} {next(filter(None, fact.field[::-1]), '')}."


@lru_cache(maxsize=1 << 12)
def _cell_values(text: str) -> list[tuple[Decimal, str]]:
    """Return the numbers in a cell, each with its unit of measure."""
    passage = Passage(text)
    said = read_statements(passage.text, find_mentions(passage, "en"))
    return [(abs(value), each.measure) for each in said for value in each.mention.values]


@lru_cache(maxsize=1 << 14)
def _names(field: Phrase, noun: str) -> bool:
    """Return whether a field is named for a noun, in full or in short: REB for "rebounds"."""
    return bool(noun) and any(
        word in spellings(noun) or _is_short_for(word, noun) for word in field
    )


def _is_short_for(word: str, noun: str) -> bool:
    """Return whether a word is a few of a noun's letters, in order, or extends its initials."""
    if len(noun) == 2:
        return word.startswith(noun)
    letters = iter(f"{noun}s")
    return 3 <= len(word) <= 4 and word[0] == noun[0] and all(c in letters for c in word)

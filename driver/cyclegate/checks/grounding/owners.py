"""`check numbers --owners`: flag a number that the sources give to another owner or unit.

The sources become facts, each a value with its owner and its field. A statement in the output is
wrong only if its owner is known and the facts with its value all belong elsewhere. If that can't be
determined, the number is unscorable.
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
    find_measure,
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
        self._written_names: dict[Owner, str] = {}
        self._named_together: list[set[Owner]] = []
        self._subjects = {frozenset(SOMEONE), frozenset(READER)}
        """The owners that are certainly a party: a record, or the subject of a sentence."""
        facts: list[Fact] = []
        for source in sources:
            cells, prose = read_records(source)
            facts += [*self._read_cells(cells), *self._read_prose(Passage(prose), lang)]
        self._facts = sorted(dict.fromkeys(facts), key=lambda fact: fact.value)
        self._fields: dict[Owner, set[Phrase]] = defaultdict(set)
        for fact in self._facts:
            self._fields[fact.owner].add(fact.field)
        self._by_word: dict[str, set[Owner]] = defaultdict(set)
        for owner in self._written_names:
            for word in owner:
                self._by_word[word].add(owner)

    def _read_cells(self, cells: Iterable[Cell]) -> Iterator[Fact]:
        owners: dict[tuple[str, ...], Owner] = {}
        for names, key, text in cells:
            if names not in owners:
                owners[names] = frozenset(phrase(" ".join(names)))
                self._written_names[owners[names]] = max(names, key=len, default="")
                self._subjects.add(owners[names])
                self.labels.update(phrase(name) for name in names if name.islower())
            field = tuple(part.lower() for part in _KEY_PART.findall(key))
            named = next(filter(None, map(find_measure, reversed(field))), "")
            for value, measure in _cell_values(text):
                yield Fact(value, owners[names], (*field, measure), measure or named)

    def _read_prose(self, passage: Passage, lang: str) -> Iterator[Fact]:
        prose = passage.text
        for sentence in split_sentences(prose):
            names = {frozenset(name.words): name for name in names_in(prose, sentence)}
            self._named_together.append(set(names))
            for owner, (start, end, _) in names.items():
                self._written_names[owner] = prose[start:end]
                if _ARTICLE.fullmatch(prose, sentence.body, start) and _VERB.match(prose, end):
                    self._subjects.add(owner)
        for statement in read_statements(prose, find_mentions(passage, lang)):
            for value in statement.mention.values:
                for name in statement.owners or [()]:
                    yield Fact(abs(value), frozenset(name), (statement.noun,), statement.measure)

    def reader_of(self, text: str) -> set[Owner]:
        """Return who "you" is: whoever is greeted, and those named beside them in the sources."""
        greeted: set[Owner] = set()
        for sentence in split_sentences(text[:1000]):
            if GREETING.match(text, sentence.start):
                for name in names_in(text, sentence._replace(start=sentence.body)):
                    greeted |= self._owners_named(name.words)
        if not greeted:
            return set()
        reader = greeted | {frozenset(READER)}
        for names in self._named_together:
            if names & greeted:
                reader |= names
        return reader - {frozenset(SOMEONE)}

    def _owners_named(self, name: Phrase) -> set[Owner]:
        """Return the owners that a name may mean, trying it also without its first word.

        That word may have a capital only because it opens the sentence.
        """
        for words in filter(None, (frozenset(name), frozenset(name[1:]))):
            sharing = [self._by_word.get(word, set()) for word in words]
            fuller = {owner for owner in min(sharing, key=len) if words <= owner}
            shorter = {frozenset([word]) for word in words} & self._written_names.keys()
            if fuller or shorter:
                return fuller | shorter
        return set()

    def fit(self, statement: Statement, ranges: Iterable[Range], reader: set[Owner]) -> Fit:
        """Judge a statement whose number may be a rounding of any value in the ranges."""
        holders = [fact for low, high in ranges for fact in self._facts_within(low, high)]
        if not holders:
            return Fit.UNKNOWN
        measures = {fact.measure for fact in holders}
        if statement.measure and measures.isdisjoint(("", statement.measure)):
            return Fit.UNIT
        is_third_partys = all(fact.owner == frozenset(SOMEONE) for fact in holders)
        if statement.owners == (READER,) and is_third_partys:
            return Fit.OWNER
        called = [
            reader if name == READER else self._owners_named(name) for name in statement.owners
        ]
        fit = self._fit_to(set().union(*called), statement.noun, holders)
        subject = reader if READER in statement.owners else next(iter(called), None)
        knows_subject = subject and SOMEONE not in statement.owners
        return fit if knows_subject or fit is Fit.RIGHT else Fit.UNKNOWN

    def _fit_to(self, owners: set[Owner], noun: str, holders: Sequence[Fact]) -> Fit:
        own = [fact for fact in holders if fact.owner in owners]
        has_field = any(
            _is_named_for(f, noun) for owner in owners for f in self._fields.get(owner, ())
        )
        if any(not has_field or not any(f.field) or _is_named_for(f.field, noun) for f in own):
            return Fit.RIGHT
        alike = [fact for fact in holders if not noun or _is_named_for(fact.field, noun)]
        # Flag it only if the owner has its own value for this field, or the number certainly
        # belongs to another party.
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
            others = (name for owner, name in self._written_names.items() if owner != fact.owner)
            for name in (next(others, ""), next(others, ""), "You"):
                yield f"{name} had {fact.value:f} {next(filter(None, fact.field[::-1]), '')}."


@lru_cache(maxsize=1 << 12)
def _cell_values(text: str) -> list[tuple[Decimal, str]]:
    """Return the numbers in a cell, each with its unit of measure."""
    passage = Passage(text)
    found = read_statements(passage.text, find_mentions(passage, "en"))
    return [(abs(value), each.measure) for each in found for value in each.mention.values]


@lru_cache(maxsize=1 << 14)
def _is_named_for(field: Phrase, noun: str) -> bool:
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

"""`check names`: flag the names in an output that its sources don't supply.

Before an output passes, made-up names (probes) are appended to it. If the rule misses one, it
couldn't have failed on this input, so the output is unscorable.
"""

import datetime
import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import count, permutations

from cyclegate.checks.grounding.aliases import (
    ALSO_COMMON_WORDS,
    country_words,
    spellings,
    states_by_code,
)
from cyclegate.checks.grounding.dates import Date, find_dates, month_names, weekday_names
from cyclegate.checks.grounding.items import Flag, Item, Result, Scan, check_items
from cyclegate.checks.grounding.languages import likely_languages
from cyclegate.checks.grounding.name_finder import (
    WORD,
    Shape,
    Word,
    find_names,
    word_key,
    word_shape,
)
from cyclegate.checks.grounding.passage import Passage, digest
from cyclegate.checks.grounding.sentences import FUNCTION_WORDS, HONORIFICS, SUBJECT

RULE = "names/1"
_PROBE_CONTEXT = 1000

# Words on either side of one of these aren't next to each other.
_CLAUSE_END = re.compile(r"[.!?:](?=[\s\"')*]|$)|\n(?![a-z])|[|\t]")
_PAUSE = re.compile(r"[,;()\[\]{}\"]")
_HEADING = re.compile(r"^#{1,6} [^:\n]*$", re.MULTILINE)
_NEVER_NAMES = FUNCTION_WORDS | HONORIFICS
_KEY_PART = re.compile(r"[A-Z]?[a-z]+")
_HYPHENATED = re.compile(r"\b([^\W\d_]++)-([^\W\d_]++)")
_EMPTY_FIELD = re.compile(
    r"""(["'])(?P<key>[\w -]{1,60})\1"""
    r"""(?=\s*:\s*(?:(?:null|None)\b|(?P<denied>(?i:false\b|["']no["']))))"""
)
_NEGATION = re.compile(
    r"(?i)n't\b|\b(?:no|not|none|nor|never|cannot|without|false|lack\w*|absen\w+|unavailable)\b"
)
_NEGATION_END = re.compile(r"(?i)[.!?;\n]|\b(?:but|while|whereas|although|though)\b")
_NEGATION_DISTANCE = 200
_SHORTEST_ACRONYM = 3
"""Two initials match by chance too often: "VP" doesn't supply "Victor Paz"."""


class SourceWords:
    """The words that the sources supply, their order, and which of them are names."""

    def __init__(self, sources: Sequence[str], lang: str | None = None) -> None:
        self.digest = digest(Passage(source, keys=True).text for source in sources)
        self.names: set[str] = set()
        self._capitalised: set[str] = set()
        self._acronyms: set[str] = set()
        self._order: list[str] = []
        self.words: set[str] = set()
        self.denied: set[str] = set()
        """The words of the keys whose value is false or "no"."""
        for source in sources:
            for key in {field["key"] for field in _EMPTY_FIELD.finditer(source) if field["denied"]}:
                self.denied.update(map(word_key, [key, *_KEY_PART.findall(key)]))
            # A key whose value is null or false is no evidence that what it names exists.
            text = Passage(_EMPTY_FIELD.sub('""', source), keys=True).text
            self._read(text)
            self.names.update(_calendar_words(text, lang or "en"), states_by_code(text))
            self.words.update(word_key(a + b) for a, b in _HYPHENATED.findall(text))
        self.words.update(filter(None, self._order))
        self.names.update(self._country_words())
        self.words.update(self.names)

    def spelling(self, word: str) -> str | None:
        """Return the word as the sources write it, perhaps as a plural or an abbreviation."""
        return word if word in self.words else min(spellings(word) & self.words, default=None)

    def abbreviates(self, words: Sequence[str]) -> bool:
        """Return whether the sources write these words as one, or as their initials."""
        initials = "".join(word[0] for word in words)
        return "".join(words) in self.words or initials in self._acronyms

    def has_phrase(self, words: Sequence[str]) -> bool:
        """Return whether the words appear together. Indexing only triples keeps memory linear."""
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
        self._order += [*map(word_key, words), ""]
        for index, word in enumerate(words):
            if word.islower():
                continue
            shape = word_shape(word)
            self._capitalised.add(word_key(word))
            if shape is Shape.CAMEL:  # A key such as homeTeam supplies its parts.
                self._order += [*map(word_key, _KEY_PART.findall(word)), ""]
            if word.isupper() and len(word) >= _SHORTEST_ACRONYM:
                self._acronyms.add(word_key(word))
            # A capital at the start of a clause isn't evidence of a name if lower case follows.
            ambiguous = titled or (opening and index == 0 and "".join(words[1:2]).islower())
            is_name = shape is Shape.CAMEL or (shape is Shape.CAPITALISED and not ambiguous)
            if is_name and word_key(word) not in _NEVER_NAMES:
                self.names.add(word_key(word))

    def _country_words(self) -> Iterator[str]:
        """Yield the names and adjectives of the countries that the sources mention."""
        known = self.words - (ALSO_COMMON_WORDS - self._capitalised)
        for country, words in country_words().items():
            if country[0] in known and (len(country) == 1 or self.has_phrase(country)):
                yield from words


Detector = Callable[[str, SourceWords], Scan]


def detect(text: str, source: SourceWords) -> Scan:
    """Flag each name in the text that the sources don't supply."""
    flags, read = [], 0
    for name in find_names(text):
        read += 1
        words = name.certain
        basis = _finding_basis(words, source)
        if basis and not _repeats_denial(text, words, source):
            flags.append(Flag(words[0].start, words[-1].end, basis, whole=(name.start, name.end)))
    return Scan(flags, read, source.digest)


def _finding_basis(name: Sequence[Word], source: SourceWords) -> str | None:
    """Return why a name counts as invented, or None if the sources supply it.

    It is "word" if one of its words is unknown, and "phrase" if they are all ordinary words of the
    sources that never appear together.
    """
    written = [word.key for word in name if not word.acronym]
    if source.abbreviates(written):
        return None
    words = list(map(source.spelling, written))
    if None in words:
        return "word"
    if len(words) == 1 or not source.names.isdisjoint(words):
        return None
    phrase = [source.spelling(word.key) or word.key for word in name]
    return None if source.has_phrase(phrase) else "phrase"


def _repeats_denial(text: str, name: Sequence[Word], source: SourceWords) -> bool:
    """Return whether a source denies this name, and the clause that it is in is negative too."""
    words = [word.key for word in name]
    unknown = {word for word in words if word in source.denied or not source.spelling(word)}
    if "".join(words) not in source.denied and not (unknown and unknown <= source.denied):
        return False
    start, end = name[0].start, name[-1].end
    before = _NEGATION_END.split(text[max(0, start - _NEGATION_DISTANCE) : start])[-1]
    after = _NEGATION_END.split(text[end : end + _NEGATION_DISTANCE])[0]
    return bool(_NEGATION.search(f"{before} {after}"))


def check_names(items: Iterable[Item], detector: Detector = detect) -> Result:
    """Check each output for invented names. A clean one is unscorable if a probe is missed."""

    @lru_cache(maxsize=8)
    def prepare(
        sources: tuple[str, ...], lang: str | None
    ) -> tuple[SourceWords, dict[str, str | None]]:
        source = SourceWords(sources, lang)
        return source, _make_probes(source)

    def scan_item(item: Item, passage: Passage) -> Scan:
        source, probes = prepare(item.sources, item.lang)
        scan = detector(passage.text, source)
        if scan.flags:
            return scan
        missed = _missed_probes(probes, passage.text, source, detector)
        return scan._replace(unscorable_reason="; ".join(missed))

    return check_items(items, RULE, scan_item)


def _make_probes(source: SourceWords) -> dict[str, str | None]:
    """Make up one name of each kind that the sources don't contain."""
    unknown = next(word for n in count(1) if (word := "quorv" + "ex" * n) not in source.words)
    camel = next(word for n in count(1) if (word := "Zin" + "Tra" * n).lower() not in source.words)
    return {
        "a plain name": unknown.title(),
        "a camel-case name": camel,
        "a name built from the source's own words": _name_from_source_words(source),
    }


def _name_from_source_words(source: SourceWords) -> str | None:
    plain = (
        word
        for word in source.words - source.names - HONORIFICS - {"the"}
        if word.isalpha() and word.title()[1:].islower()
    )
    longest = heapq.nlargest(20, plain, key=lambda word: (len(word), word))
    pairs = permutations(longest, 2)
    apart = (pair for pair in pairs if not (source.has_phrase(pair) or source.abbreviates(pair)))
    return " ".join(next(apart, ())).title() or None


def _missed_probes(
    probes: dict[str, str | None], text: str, source: SourceWords, detector: Detector
) -> Iterator[str]:
    """Append each probe to the end of the output, and report any that isn't flagged exactly."""
    lead = f"{text[-_PROBE_CONTEXT:]}\n\nWe also heard about "
    for kind, name in probes.items():
        if name is None:
            yield f"the source has too few words for the check to test itself on {kind}"
            continue
        flags = detector(f"{lead}{name} last week.", source).flags
        if (len(lead), len(lead) + len(name)) not in {(flag.start, flag.end) for flag in flags}:
            yield f"the check tested itself on {kind}, and missed it"


def _calendar_words(text: str, lang: str) -> Iterator[str]:
    """Yield the names of the months and weekdays that the text's dates imply."""
    found = find_dates(text, likely_languages(text))
    dates = {date for dated in found for date in dated.dates}
    months = {date.month for date in dates}
    weekdays = set(map(_weekday, dates))
    yield from (word_key(name) for name, month in month_names(lang).items() if month in months)
    yield from (name for name, day in weekday_names(lang).items() if day in weekdays)


def _weekday(date: Date) -> int | None:
    try:
        return datetime.date(*date).weekday()
    except ValueError:
        return None

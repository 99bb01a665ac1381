"""The rule for invented names, and the probes that show it can fire."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import count, permutations

from cyclegate.checks.grounding.layout import HONORIFICS
from cyclegate.checks.grounding.names.facts import Facts
from cyclegate.checks.grounding.names.spotting import Name, find_names
from cyclegate.checks.grounding.passage import Passage
from cyclegate.checks.grounding.results import Flag, Item, Reading, Result, judge

RULE = "names/1"
Detector = Callable[[str, Facts], Reading]
_PROBE_CONTEXT = 1000


def detect(text: str, facts: Facts) -> Reading:
    flags, read = [], 0
    for name in find_names(text):
        read += 1
        if basis := _invented(name, facts):
            flags.append(Flag(name[0].start, name[-1].end, basis))
    return Reading(flags, read, facts.digest)


def _invented(name: Name, facts: Facts) -> str | None:
    words = [word.key for word in name if not word.acronym]
    if not facts.words.issuperset(words):
        return "word"
    if len(words) == 1 or not facts.names.isdisjoint(words):
        return None
    return None if facts.has_phrase([word.key for word in name]) else "phrase"


def check_names(items: Iterable[Item], detector: Detector = detect) -> Result:
    @lru_cache(maxsize=8)
    def prepare(sources: tuple[str, ...], lang: str | None) -> tuple[Facts, dict[str, str | None]]:
        facts = Facts(sources, lang)
        return facts, _probes(facts)

    def read(item: Item, passage: Passage) -> Reading:
        facts, probes = prepare(item.sources, item.lang)
        reading = detector(passage.text, facts)
        if reading.flags:
            return reading
        return reading._replace(doubt="; ".join(_missed(probes, passage.text, facts, detector)))

    return judge(items, RULE, read)


def _probes(facts: Facts) -> dict[str, str | None]:
    unknown = next(word for n in count(1) if (word := "quorv" + "ex" * n) not in facts.words)
    camel = next(word for n in count(1) if (word := "Zin" + "Tra" * n).lower() not in facts.words)
    return {
        "a plain name": unknown.title(),
        "a camel-case name": camel,
        "a name built from the source's own words": _from_own_words(facts),
    }


def _from_own_words(facts: Facts) -> str | None:
    plain = (
        word
        for word in facts.words - facts.names - HONORIFICS - {"the"}
        if word.isalpha() and word.title()[1:].islower()
    )
    longest = heapq.nlargest(20, plain, key=lambda word: (len(word), word))
    apart = (pair for pair in permutations(longest, 2) if not facts.has_phrase(pair))
    return " ".join(next(apart, ())).title() or None


def _missed(
    probes: dict[str, str | None], text: str, facts: Facts, detector: Detector
) -> Iterator[str]:
    """Plant each probe after the output's last lines, and expect a finding exactly there."""
    lead = f"{text[-_PROBE_CONTEXT:]}\n\nWe also heard about "
    for kind, name in probes.items():
        if name is None:
            yield f"the source has too few words to probe with {kind}"
            continue
        flags = detector(f"{lead}{name} last week.", facts).flags
        if (len(lead), len(lead) + len(name)) not in {(flag.start, flag.end) for flag in flags}:
            yield f"the check missed its own probe, {kind}"

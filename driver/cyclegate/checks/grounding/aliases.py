"""The other ways to write a name: plurals, abbreviations, and a place's codes and adjectives.

Places come from CLDR (Babel), ISO 3166 (pycountry) and countryinfo, and calendar words from CLDR.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import pycountry
from babel import Locale
from countryinfo import all_countries

from cyclegate.checks.grounding.dates import month_names, weekday_names
from cyclegate.checks.grounding.passage import fold
from cyclegate.checks.grounding.sentences import word_set

Phrase = tuple[str, ...]

# Titles, and the words of addresses and company names.
_ABBREVIATIONS = word_set(
    "gov:governor sen:senator rep:representative pres:president gen:general lt:lieutenant "
    "col:colonel sgt:sergeant capt:captain det:detective st:street st:saint rd:road ave:avenue "
    "blvd:boulevard dr:drive ln:lane hwy:highway pl:place sq:square ste:suite mt:mount ft:fort "
    "inc:incorporated corp:corporation co:company ltd:limited dept:department univ:university"
)
# Adjectives that neither countryinfo nor a regular ending provides.
_EXTRA_ADJECTIVES = {
    "England": "English",
    "Britain": "British",
    "Holland": "Dutch",
    "Türkiye": "Turkish",
    "Argentina": "Argentine,Argentinian",
    "Kazakhstan": "Kazakh",
    "Kyrgyzstan": "Kyrgyz",
    "Tajikistan": "Tajik",
    "Uzbekistan": "Uzbek",
    "Philippines": "Philippine",
    "Iceland": "Icelandic",
    "Luxembourg": "Luxembourgish",
    "Suriname": "Surinamese",
    "Maldives": "Maldivian",
    "Ecuador": "Ecuadorian",
    "Nepal": "Nepali",
}
# Other codes, such as IT and CAN, are something else more often than they are a country.
_COUNTRY_CODES = ("US", "USA", "UK", "UAE")
_STATES_IN_ADDRESSES = ("US", "CA", "AU")
# A state's code follows a town or is a field's value. Elsewhere, OR and IN are only words.
_STATE_CODE = re.compile(r"""(?:^|[,:|] ?["']?)([A-Z]{2,3})\b(?! [a-zA-Z]{2,}+(?<=[A-Z]))""", re.M)

ALSO_COMMON_WORDS = word_set("us turkey china chile guinea jersey chad polish thai reunion")
"""These name a place only when they have a capital."""


def phrase(text: str) -> Phrase:
    return tuple(re.findall(r"[^\W_]+", fold(text)))


def spellings(word: str) -> set[str]:
    """Return a word with its plural or singular, and its abbreviation or full form."""
    forms = {word, f"{word}s", *_abbreviations().get(word, ())}
    if len(word) > 3:
        forms |= {word.removesuffix("s"), re.sub("ies$", "y", word), re.sub("y$", "ies", word)}
        forms |= {re.sub("(?<=[sxh])es$", "", word), re.sub("(?<=[sxh])$", "es", word)}
    return forms


@cache
def _abbreviations() -> dict[str, set[str]]:
    groups = [pair.split(":") for pair in _ABBREVIATIONS]
    for names in (month_names("en"), weekday_names("en")):
        groups += [[name for name in names if names[name] == n] for n in set(names.values())]
    table = defaultdict(set)
    for group in groups:
        for word in group:
            table[word].update(group)
    return table


def states_by_code(text: str) -> Iterator[str]:
    """Yield the words of each state or province whose code is in the text: "Austin, TX"."""
    for code in set(_STATE_CODE.findall(text)):
        for country in _STATES_IN_ADDRESSES:
            if state := pycountry.subdivisions.get(code=f"{country}-{code}"):  # type: ignore[no-untyped-call]
                yield from phrase(state.name)


@cache
def country_words() -> dict[Phrase, set[str]]:
    """Map each name, code and adjective of a country to the words of its name and adjectives."""
    table: dict[Phrase, set[str]] = defaultdict(set)
    territories = Locale("en").territories
    for country in all_countries():
        facts = country.info()
        code = facts.get("ISO", {}).get("alpha2", "")
        names = [country.name().removeprefix("The "), territories.get(code, "")]
        adjectives = (country.demonym() or "").split(",")
        adjectives += [f"{name.split()[-1]}n" for name in names if name.endswith("a")]
        others = facts.get("altSpellings", ())
        codes = [other for other in others if other in _COUNTRY_CODES]
        aliases = [*names, *codes, *map(".".join, codes), *(o for o in others if not o.isupper())]
        # Those that go by their initials also go by parts of their full name: America, Britain.
        full = [o for o in others if codes and o.startswith(names[0])]
        for alias in aliases:
            table[phrase(alias)].update(phrase(" ".join([*names, *full, *adjectives])))
        for adjective in adjectives:
            # Only a regular adjective supplies its country. "French" is as often the language.
            if adjective.startswith(names[0]):
                table[phrase(adjective)].update(phrase(names[0]))
    for name, forms in _EXTRA_ADJECTIVES.items():
        table[phrase(name)].update(phrase(forms))
    return {name: words - {"and", "of", "the"} for name, words in table.items() if name}

"""The adjectives of countries. CLDR gives the names, and countryinfo the irregular forms."""

import re
from collections import defaultdict
from functools import cache

from babel import Locale
from countryinfo import all_countries

from cyclegate.checks.grounding.passage import folded

Phrase = tuple[str, ...]

# Forms that neither the library nor a regular ending gives.
_UNLISTED = {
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


@cache
def adjectives() -> dict[Phrase, set[str]]:
    """From each name of a country to the words of its adjectives."""
    table: dict[Phrase, set[str]] = defaultdict(set)
    territories = Locale("en").territories
    for country in all_countries():
        facts = country.info()
        code = facts.get("ISO", {}).get("alpha2", "")
        names = [country.name().removeprefix("The "), territories.get(code, "")]
        # Codes such as IT and CAN are other things more often than they are countries.
        names += [n for n in facts.get("altSpellings", ()) if not n.isupper() or n in _CODES]
        for name in filter(None, names):
            table[_phrase(name)].update(_phrase(country.demonym() or ""))
            if name.endswith("a") and name in names[:2]:
                table[_phrase(name)].add(_phrase(name)[-1] + "n")
    for name, forms in _UNLISTED.items():
        table[_phrase(name)].update(_phrase(forms))
    return {name: words - {"and"} for name, words in table.items() if name}


_CODES = ("US", "USA", "UK", "UAE")


def _phrase(text: str) -> Phrase:
    return tuple(re.findall(r"[^\W_]+", folded(text)))

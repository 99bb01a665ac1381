"""Words, and what their capitals say about them."""

import re
from enum import Enum, auto
from functools import lru_cache

from cyclegate.checks.grounding.passage import folded

# An apostrophe joins (O'Brien) unless an ending follows it (Dana's, we'll) or a lone small letter
# goes before it (d'Artagnan). An ending is matched on its own, with no group, and so passed over.
WORD = re.compile(
    r"'(?<=\w')(?i:s|d|m|t|ll|re|ve)\b|\b[dl]'"
    r"|([^\W_]++(?:'(?!(?i:s|d|m|t|ll|re|ve)\b)[^\W_]++)*+)"
)
_HUMP = re.compile("aAa|aaaA|aaAA|AAaa")


class Shape(Enum):
    PLAIN = auto()
    CAPITALISED = auto()
    CAMEL = auto()
    ACRONYM = auto()
    """Also an initial, "I", and the likes of PhD, SaaS and APIs."""


@lru_cache(maxsize=1 << 16)
def shape(word: str) -> Shape:
    cases = "".join("A" if c.isupper() else "a" if c.islower() else "-" for c in word)
    if "A" not in cases or word[0].isdigit():
        return Shape.PLAIN
    if cases.endswith("Aa") and word.endswith("s") and len(word) > 2:
        cases = cases[:-1]
    if len(cases) > 3 and _HUMP.search(cases):
        return Shape.CAMEL
    if cases.startswith(("Aa", "A-Aa")) and (cases.count("A") == 1 or "'" in word):
        return Shape.CAPITALISED
    return Shape.ACRONYM


key = lru_cache(maxsize=1 << 16)(folded)
"""What two spellings of one word have in common."""

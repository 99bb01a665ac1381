"""Words near a number that say it was rounded, or that it is negative."""

import re
from bisect import bisect_left
from enum import Enum

from cyclegate.checks.grounding.passage import folded


class Hedge(Enum):
    """Each value lists its phrases in all the languages, in lower case and without accents."""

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
_FALL = re.compile(
    r"(?i)\b(?:f[ae]ll(?:s|en|ing)?|drop(?:s|ped)?|down|declin\w+|decreas\w+|loss(?:es)?|lost"
    r"|shr[aiu]nk|lower|below|deficit|reduc\w+|sank|gesunken|fiel|verlust|rückgang|baiss\w+|perte"
    r"|recul\w*|chut\w+|cay[óe]\w*|caída|baj[óa]|pérdida|cal[oa]\w{0,2}|perdita|sces[oa]|caiu"
    r"|queda|perda|daal\w+|gedaald|daling|verlies)\b"
)
_CLAUSE_END = re.compile(r"[.;!?]\s|\n\n|\d")
_REACH = 40


def hedge_of(text: str, start: int, end: int) -> Hedge | None:
    if text[end : end + 1] == "+":
        return Hedge.OVER
    match = _HEDGE.search(folded(text[max(0, start - 24) : start]))
    return Hedge[match.lastgroup] if match and match.lastgroup else None


class Falls:
    """Where a text speaks of a fall or a loss, so that "fell 3%" can stand for -3."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._spans = [match.span() for match in _FALL.finditer(text)]

    def near(self, start: int, end: int) -> bool:
        """Whether one is in reach, with no full stop or other number in between."""
        after = bisect_left(self._spans, (start, 0))
        gaps = [(stop, start) for _, stop in self._spans[max(0, after - 1) : after]]
        gaps += [(end, begin) for begin, _ in self._spans[after : after + 1]]
        return any(b - a < _REACH and not _CLAUSE_END.search(self._text, a, b) for a, b in gaps)

"""Search a text for a phrase, as a reader would.

Case, line breaks, and the style of quotes and dashes are ignored. Words and numbers must match in
full: "5%" is not in "15%", "2.5%" or "-5%", and "41" is not in "41.5" or "41,000".
"""

import functools
import re
import unicodedata
from collections import defaultdict

Span = tuple[int, int]

QUOTES = "\"'\u2018\u2019\u201a\u201c\u201d\u201e\xab\xbb"
_DASHES = "\\-\u2010-\u2015\u2212"
_THIN_SPACES = "\xa0\u2009\u202f"
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff`]|\\*\\*")
# Chinese and Japanese have no spaces between words, so a match may touch their letters.
_LETTER = "[^\\W_\u2e80-\u9fff]"
_WORD = re.compile(rf"{_LETTER}+|[^\W_]")
_WORD_START = re.compile(f"(?<!{_LETTER})")
_WORD_END = re.compile(f"(?!{_LETTER})")
_NUMBER_START = re.compile(
    rf"(?<![.])(?<!\d[,:'])(?<!^[-\u2212])(?<![\s(:=][-\u2212])(?!(?<=\d[{_THIN_SPACES}])\d{{3}})"
)
_NUMBER_END = re.compile(rf"(?![.,:']\d|[{_THIN_SPACES}]\d{{3}}|[eE][-+]?\d)")
_NEEDS_WORD_START = re.compile(f"{_LETTER}|[.{_DASHES}]")


def visible_text(text: str) -> str:
    """Normalise accents, and remove invisible characters and Markdown's code and bold marks."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).replace("…", "...")


class SearchableText:
    """A text that has been through ``visible_text``, with an index of its words.

    A search looks only where the wording's rarest word is, so many searches of a long text are
    quick.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._starts: list[int] = []
        self._places = defaultdict[str, list[int]](list)
        for number, word in enumerate(_WORD.finditer(text)):
            self._starts.append(word.start())
            self._places[word[0].casefold()].append(number)

    def find(self, wording: str) -> list[Span]:
        """Return the spans of a wording, which must have a letter or a digit."""
        wording = re.sub(r"\s+(?=%)", "", visible_text(wording)).strip().rstrip(".")
        words = [self._places.get(word.casefold(), []) for word in _WORD.findall(wording)]
        offset, rarest = min(enumerate(words), key=lambda each: len(each[1]))
        spans: list[Span] = []
        for first in (place - offset for place in rarest if place >= offset):
            span = self._match(wording, first)
            if span and (not spans or span[0] >= spans[-1][1]):
                spans.append(span)
        return spans

    def _match(self, wording: str, first: int) -> Span | None:
        """Return the wording's span, if its first word is the text's word with this number."""
        last = self._starts[first]
        if wording[0].isalnum():
            earliest = last
        elif first:  # It starts with a symbol, somewhere after the start of the previous word.
            earliest = self._starts[first - 1] + 1
        else:
            earliest = 0
        for start in range(earliest, last + 1):
            match = _pattern(wording).match(self.text, start)
            if match and match.end() > last and _is_whole(match, wording):
                return match.span()
        return None


def contains_wording(text: str, wording: str) -> bool:
    return bool(SearchableText(visible_text(text)).find(wording))


def _is_whole(match: re.Match[str], wording: str) -> bool:
    """Return whether a match neither starts nor ends inside a longer word or number."""
    edges = (
        (_NEEDS_WORD_START.match(wording), _WORD_START, match.start()),
        (wording[0].isdigit(), _NUMBER_START, match.start()),
        (not _WORD_END.match(wording[-1]), _WORD_END, match.end()),
        (wording[-1].isdigit(), _NUMBER_END, match.end()),
    )
    return all(edge.match(match.string, place) for applies, edge, place in edges if applies)


@functools.cache
def _pattern(wording: str) -> re.Pattern[str]:
    pieces = re.findall(rf"\s+|[{_DASHES}]+|.", wording)
    return re.compile("".join(map(_piece_pattern, pieces)), re.IGNORECASE)


def _piece_pattern(piece: str) -> str:
    if piece.isspace():
        return r"[\s|]+"  # A wording may run across the cells of a row.
    if re.match(f"[{_DASHES}]", piece):
        return f"[{_DASHES}]+"
    if piece in QUOTES:
        return f"[{QUOTES}]"
    return r"\s?%" if piece == "%" else re.escape(piece)

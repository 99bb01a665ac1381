"""Search a text for a phrase, as a reader would.

Case, line breaks, and the style of quotes and dashes are ignored. Words and numbers must match in
full: "5%" is not in "15%", "2.5%" or "-5%", and "41" is not in "41.5" or "41,000".
"""

import functools
import re
import unicodedata

Span = tuple[int, int]

QUOTES = "\"'\u2018\u2019\u201a\u201c\u201d\u201e\xab\xbb"
_DASHES = "\\-\u2010-\u2015\u2212"
_THIN = "\xa0\u2009\u202f"
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff`]|\\*\\*")
# Chinese and Japanese have no spaces between words, so a match may touch their letters.
_LETTER = "[^\\W_\u2e80-\u9fff]"
_NOT_THE_END_OF_A_NUMBER = (
    rf"(?<![.])(?<!\d[,:'])(?<!^[-\u2212])(?<![\s(:=][-\u2212])(?!(?<=\d[{_THIN}])\d{{3}})"
)
_NOT_THE_START_OF_A_NUMBER = rf"(?![.,:']\d|[{_THIN}]\d{{3}}|[eE][-+]?\d)"


def visible_text(text: str) -> str:
    """Normalise accents, and remove invisible characters and Markdown's code and bold marks."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFC", text)).replace("…", "...")


def occurrences(text: str, wording: str) -> list[Span]:
    """Return the spans of a wording in a text that has been through ``visible_text``."""
    return [match.span() for match in _pattern(wording).finditer(text)]


def states(text: str, wording: str) -> bool:
    """Return whether the text contains the wording."""
    return bool(occurrences(visible_text(text), wording))


@functools.cache
def _pattern(wording: str) -> re.Pattern[str]:
    wording = re.sub(r"\s+(?=%)", "", visible_text(wording)).strip().rstrip(".")
    body = "".join(map(_piece_pattern, re.findall(rf"\s+|[{_DASHES}]+|.", wording)))
    before = f"(?<!{_LETTER})" if re.match(f"{_LETTER}|[.{_DASHES}]", wording) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, wording[-1]) else ""
    if wording[0].isdigit():
        before += _NOT_THE_END_OF_A_NUMBER
    if wording[-1].isdigit():
        after += _NOT_THE_START_OF_A_NUMBER
    return re.compile(before + body + after, re.IGNORECASE)


def _piece_pattern(piece: str) -> str:
    if piece.isspace():
        return r"[\s|]+"  # A wording may run across the cells of a row.
    if re.match(f"[{_DASHES}]", piece):
        return f"[{_DASHES}]+"
    if piece in QUOTES:
        return f"[{QUOTES}]"
    return r"\s?%" if piece == "%" else re.escape(piece)

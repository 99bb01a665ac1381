"""Finding a wording in running text.

Case, line breaks, and the style of quotes and dashes don't count. Words and numbers match whole:
"5%" is not in "15%", "2.5%" or "-5%", and "41" is not in "41.5" or "41,000".
"""

import functools
import re
import unicodedata

Span = tuple[int, int]

QUOTES = "\"'\u2018\u2019\u201a\u201c\u201d\u201e\xab\xbb"
_DASHES = "\\-\u2010-\u2015\u2212"
_THIN = "\xa0\u2009\u202f"
_UNSEEN = re.compile("[\xad\u200b\u2060\ufeff`]|\\*\\*")
# Chinese and Japanese put no space between words, so their letters bound nothing.
_LETTER = "[^\\W_\u2e80-\u9fff]"
_NOT_THE_END_OF_A_NUMBER = (
    rf"(?<![.])(?<!\d[,:'])(?<!^[-\u2212])(?<![\s(:=][-\u2212])(?!(?<=\d[{_THIN}])\d{{3}})"
)
_NOT_THE_START_OF_A_NUMBER = rf"(?![.,:']\d|[{_THIN}]\d{{3}}|[eE][-+]?\d)"


def plain(text: str) -> str:
    """Accents in one form, and no mark that a reader doesn't see."""
    return _UNSEEN.sub("", unicodedata.normalize("NFC", text)).replace("…", "...")


def occurrences(text: str, wording: str) -> list[Span]:
    """Where a wording is, in text that is already `plain`."""
    return [match.span() for match in _pattern(wording).finditer(text)]


def states(text: str, wording: str) -> bool:
    return bool(occurrences(plain(text), wording))


@functools.cache
def _pattern(wording: str) -> re.Pattern[str]:
    wording = re.sub(r"\s+(?=%)", "", plain(wording)).strip().rstrip(".")
    body = "".join(map(_piece, re.findall(rf"\s+|[{_DASHES}]+|.", wording)))
    before = f"(?<!{_LETTER})" if re.match(f"{_LETTER}|[.{_DASHES}]", wording) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, wording[-1]) else ""
    if wording[0].isdigit():
        before += _NOT_THE_END_OF_A_NUMBER
    if wording[-1].isdigit():
        after += _NOT_THE_START_OF_A_NUMBER
    return re.compile(before + body + after, re.IGNORECASE)


def _piece(piece: str) -> str:
    if piece.isspace():
        return r"[\s|]+"  # A wording may run across the cells of a row.
    if re.match(f"[{_DASHES}]", piece):
        return f"[{_DASHES}]+"
    if piece in QUOTES:
        return f"[{QUOTES}]"
    return r"\s?%" if piece == "%" else re.escape(piece)

"""Normalise a text, and map offsets in the result back to the original.

The checks then give the same findings however a text was saved.
"""

import hashlib
import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, compress

import msgspec

Edit = tuple[int, int, str]

LINK = (
    r"(?<![\w.+@-])(?:(?i:https?://|ftp://|mailto:|www\.)[^\s<>]*[^\s<>.,;:!?)\]'\"*]"
    r"|[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}"
    r"|(?:[\w-]{1,63}\.){1,4}(?:com|org|net|edu|gov|io|ai|dev|app|co|example)\b"
    r"(?:/[^\s<>]*[\w/])?)"
)
BLANK = "\0"
"""Replaces characters that a check should skip. Decoded text never contains it."""

_REPLACEMENTS = {
    **dict.fromkeys("\u2018\u2019\u201a\u02bc", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"'),
    **dict.fromkeys("\u00a0\u2002\u2003\u2007\u2008\u2009\u200a\u202f\u3000\0", " "),
    **dict.fromkeys("\u2010\u2011", "-"),
    **dict.fromkeys(["\r\n", *"\r\f\v\x85\u2028\u2029"], "\n"),
    **dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", ""),
    "\u2026": "...",
}
_NEEDS_NORMALISING = re.compile(
    "|".join(map(re.escape, _REPLACEMENTS)) + r"|\x1b\[[\d;]{0,40}m"  # A terminal's colours.
)
_NEEDS_NORMALISING_OR_COMPOSING = re.compile(
    rf"{_NEEDS_NORMALISING.pattern}|(?P<accented>\w[\u0300-\u036f]{{1,8}})"
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_FENCED = re.compile(r"\s*(?:```\w*\s*)?(?=[\[{])")
_JSON_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<key>\s*+:)?'
    r"|(?P<number>-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)|[\[\]{},]"
)
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u\w{4}|\\u\w{4}|\\.")


class _EditedText:
    """A text with replacements applied, which must be given in order."""

    def __init__(self, original: str, edits: Iterable[Edit]) -> None:
        self._after, self._before = [0], [0]
        pieces: list[str] = []
        taken = length = 0
        for start, end, replacement in edits:
            pieces += original[taken:start], replacement
            length += start - taken + len(replacement)
            taken = end
            if len(replacement) != end - start:
                self._after.append(length)
                self._before.append(end)
        self.text = "".join([*pieces, original[taken:]])

    def origin(self, place: int) -> int:
        last = bisect_right(self._after, place) - 1
        return self._before[last] + place - self._after[last]


class Passage:
    """A normalised text: composed accents, straight quotes, plain spaces and Unix line endings.

    JSON becomes one paragraph for each value, and one for each key if ``keys`` is set.
    """

    def __init__(self, original: str, *, keys: bool = False) -> None:
        self._paths: dict[int, str] = {}
        self.is_json = _is_json(original)
        self._values = _EditedText(original, self._unwrap(original, keys) if self.is_json else ())
        self._normalised = _EditedText(self._values.text, _normalising_edits(self._values.text))
        self.text = self._normalised.text

    def origin(self, place: int) -> int:
        """Convert an offset in ``text`` to an offset in the original."""
        return self._values.origin(self._normalised.origin(place))

    def path(self, place: int) -> str | None:
        """Return the JSON path of the numeric value that starts at this offset, if there is one."""
        return self._paths.get(self.origin(place)) if self._paths else None

    def _unwrap(self, original: str, keys: bool) -> Iterator[Edit]:
        path: list[str | int] = []
        taken = 0
        for token in _JSON_TOKEN.finditer(original):
            if token["key"] and path:
                path[-1] = json.loads(token["string"])[:60]
            if token["number"]:
                self._paths[token.start()] = "/".join(map(str, path[-6:]))
                yield taken, token.start(), "\n\n"
                taken = token.end()
            elif token["string"] and (keys or not token["key"]):
                yield taken, token.start() + 1, "\n\n"
                taken = token.end("string") - 1
                for escape in _ESCAPE.finditer(original, token.start(), taken):
                    yield *escape.span(), json.loads(f'"{escape[0]}"')
            elif token[0] in ("[", "{"):
                path.append(0)
            elif token[0] in ("]", "}"):
                path.pop()
            elif token[0] == "," and isinstance(path[-1], int):
                path[-1] += 1
        yield taken, len(original), "\n"


def _is_json(text: str) -> bool:
    """Return whether the text is a JSON object or list, or JSON Lines, possibly in a code fence."""
    opening = _FENCED.match(text)
    if not opening:
        return False
    body = text[opening.end() :].rstrip().removesuffix("```")
    lines = (line.strip() for line in body.split("\n"))
    return _parses(body) or all(line[0] in "[{" and _parses(line) for line in lines if line)


def _parses(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True


def _normalising_edits(text: str) -> Iterator[Edit]:
    pattern = _NEEDS_NORMALISING_OR_COMPOSING if _ACCENTS.search(text) else _NEEDS_NORMALISING
    for match in pattern.finditer(text):
        composed = unicodedata.normalize("NFC", match[0]) if match.lastgroup else ""
        yield *match.span(), _REPLACEMENTS.get(match[0], composed)


def blank_out(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Replace these spans with ``BLANK``, so that all other offsets stay the same."""
    return _EditedText(text, ((start, end, BLANK * (end - start)) for start, end in spans)).text


class Tokens:
    """The matches of a pattern that is one group. A test is made once for each different token."""

    def __init__(self, pattern: re.Pattern[str], text: str) -> None:
        parts = pattern.split(text)
        self._tokens = parts[1::2]
        self._starts = list(accumulate(map(len, parts)))[::2]
        self.distinct = set(self._tokens)

    def where(self, test: Callable[[str], object]) -> Iterator[tuple[int, str]]:
        """Yield the tokens that pass the test, each after its offset."""
        wanted = set(filter(test, self.distinct))
        placed = zip(self._starts, self._tokens, strict=False)
        return compress(placed, map(wanted.__contains__, self._tokens))


def fold(text: str) -> str:
    """Return the text without case or accents."""
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))


def digest(texts: Iterable[str]) -> str:
    """Hash the texts, ignoring their order and their spacing."""
    spaced = sorted(unicodedata.normalize("NFC", " ".join(text.split())) for text in texts)
    return hashlib.sha256(json.dumps(spaced).encode()).hexdigest()

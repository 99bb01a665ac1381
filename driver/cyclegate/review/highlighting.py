"""Splits the lines of a diff into spans, for syntax colours and to mark the words that changed.

Colours are a reading aid only. A hunk is lexed without the rest of its file, and the spans of a
line always add up to its text, whatever the lexer makes of it.
"""

import difflib
import functools
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from cyclegate.git.patches import FileDiff, Hunk, Line

LONGEST_LINE = 500
"""A hunk with a longer line is left plain, because lexers and difflib can be very slow on one."""
_MIN_SIMILARITY = 0.5
_WORD = re.compile(r"\w+|\s+|.")
_KINDS = {
    "comment": {Comment},
    "string": {String},
    "number": {Number, Name.Constant},
    "keyword": {Keyword, Operator.Word, Name.Tag},
    "name": {Name.Function, Name.Class, Name.Decorator, Name.Builtin, Name.Attribute},
}


class Span(NamedTuple):
    text: str
    kind: str = ""
    """``comment``, ``string``, ``number``, ``keyword``, ``name``, or empty for anything else."""
    changed: bool = False


def spans(file: FileDiff, hunk: Hunk) -> dict[Line, list[Span]]:
    """Return the spans of each line of a hunk."""
    lines = list(hunk.numbered())
    if file.is_long or any(len(line.text) > LONGEST_LINE for line in lines):
        return {line: [Span(line.text)] for line in lines}
    lexer = lexer_for(file.path)
    kinds: dict[Line, list[str]] = {}
    if lexer:
        for signs in (" -", " +"):  # The old text, and then the new.
            kinds.update(_kinds(lexer, [line for line in lines if line.sign in signs]))
    changed = dict(pair for block in hunk.blocks() for pair in _changed_positions(block))
    return {line: _to_spans(line.text, kinds.get(line), changed.get(line, set())) for line in lines}


def lexer_for(path: str) -> Lexer | None:
    """Return the lexer for a file's language, or None if Pygments doesn't know its name."""
    name = posixpath.basename(path)
    suffix = posixpath.splitext(name)[1]
    return _lexer(f"file{suffix}" if suffix else name)


@functools.cache
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found() if found else None


def _kinds(lexer: Lexer, lines: Sequence[Line]) -> Iterator[tuple[Line, list[str]]]:
    """Yield each line with the kind of each of its characters."""
    text = "".join(f"{line.text}\n" for line in lines)
    kinds: list[str] = []
    for _, token, value in lexer.get_tokens_unprocessed(text):
        ancestors = set(token.split())
        kind = next((k for k, parents in _KINDS.items() if parents & ancestors), "")
        kinds += [kind] * len(value)
    if len(kinds) == len(text):  # A few lexers drop or add characters.
        remaining = iter(kinds)
        for line in lines:
            yield line, list(itertools.islice(remaining, len(line.text) + 1))


def _changed_positions(block: Sequence[Line]) -> Iterator[tuple[Line, set[int]]]:
    """Pair removed lines with added ones, and yield the positions at which similar ones differ."""
    removed, added = ([line for line in block if line.sign == sign] for sign in "-+")
    for pair in zip(removed, added, strict=False):
        old, new = (_WORD.findall(line.text) for line in pair)
        matches = difflib.SequenceMatcher(None, old, new).get_matching_blocks()
        kept = "".join(word for start, _, size in matches for word in old[start : start + size])
        if len(kept.strip()) >= _MIN_SIMILARITY * min(len(line.text.strip()) for line in pair):
            yield pair[0], _unmatched_positions(old, [(match.a, match.size) for match in matches])
            yield pair[1], _unmatched_positions(new, [(match.b, match.size) for match in matches])


def _unmatched_positions(words: Sequence[str], runs: Sequence[tuple[int, int]]) -> set[int]:
    """Return the positions of the characters that are in none of these runs of words."""
    starts = [0, *itertools.accumulate(map(len, words))]
    inside = (range(starts[first], starts[first + size]) for first, size in runs)
    return set(range(starts[-1])).difference(*inside)


def _to_spans(text: str, kinds: Sequence[str] | None, changed: set[int]) -> list[Span]:
    def style(at: int) -> tuple[str, bool]:
        return kinds[at] if kinds else "", at in changed

    runs = itertools.groupby(range(len(text)), style)
    return [Span("".join(text[at] for at in run), *key) for key, run in runs]

"""Decides whether a rebased or squashed edit of a file is the edit that was approved.

Equal added and removed lines prove nothing, because ``return True`` means something else in another
function. Each edit must also be surrounded by the same lines, which occur only once in the file,
and be inside the same blocks.
"""

import bisect
import difflib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

CONTEXT_LINES = 3
"""The least context that must match. An approval's digest covers as much."""
_CONTINUATION = rb"[{})\]]|(else|elif|except|finally|begin)\b"


class Edit(NamedTuple):
    """One file's content before and after a change."""

    old: bytes
    new: bytes


def is_same(approved: Edit, copy: Edit) -> bool | None:
    """Decide whether a copy of an approved edit is the same edit.

    Returns:
        True if that is proven, False if the same old content gave a different result, and None if
        it is unknown.
    """
    if approved.old == copy.old:
        return approved.new == copy.new
    ours, theirs = _Lines(approved.old), _Lines(copy.old)
    result, done = [], 0
    for start, stop, added in _hunks(approved):
        before, window = ours.unique_window(start, stop)
        places = theirs.find(window)
        if len(places) != 1:
            return None
        at = places[0] + before
        if at < done or ours.blocks_around(start) != theirs.blocks_around(at):
            return None
        result += [*theirs.lines[done:at], *added]
        done = at + stop - start
    result += theirs.lines[done:]
    return True if result == _Lines(copy.new).lines else None


def is_same_append(approved: Edit, copy: Edit) -> bool:
    """Return whether both edits only append the same text, which is all that a record promises."""
    added = approved.new.removeprefix(approved.old)
    return approved.new == approved.old + added and copy.new == copy.old + added


def has_one_place(edit: Edit) -> bool:
    """Return whether ``CONTEXT_LINES`` of context show where each hunk of an edit belongs."""
    old = _Lines(edit.old)
    windows = (old.window(start, stop, CONTEXT_LINES) for start, stop, _ in _hunks(edit))
    return all(len(old.find(window)) == 1 for window in windows)


def _hunks(edit: Edit) -> Iterator[tuple[int, int, list[bytes]]]:
    old, new = _Lines(edit.old).lines, _Lines(edit.new).lines
    for kind, start, stop, first, last in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield start, stop, new[first:last]


class _Lines:
    """A file's lines, between two empty ones that mark its start and its end."""

    def __init__(self, data: bytes) -> None:
        self.lines = [b"", *data.splitlines(keepends=True), b""]

    def window(self, start: int, stop: int, context: int) -> list[bytes]:
        return self.lines[max(0, start - context) : stop + context]

    def find(self, window: Sequence[bytes]) -> list[int]:
        starts = (n for n, line in enumerate(self.lines) if line == window[0])
        return [n for n in starts if self.lines[n : n + len(window)] == window]

    def unique_window(self, start: int, stop: int) -> tuple[int, list[bytes]]:
        """Widen a range until it occurs once. Return how many lines precede it, and all of them."""
        sizes = range(CONTEXT_LINES, len(self.lines) + CONTEXT_LINES)
        context = CONTEXT_LINES + bisect.bisect_left(
            sizes, True, key=lambda size: len(self.find(self.window(start, stop, size))) == 1
        )
        return min(start, context), self.window(start, stop, context)

    def blocks_around(self, index: int) -> list[bytes]:
        """Return the lines that open the blocks around a line, as their indentation shows."""
        found: list[bytes] = []
        for line in filter(bytes.strip, reversed(self.lines[: index + 1])):
            # A block that opens with `{` or `):` has the start of its heading further up.
            is_partial = len(found) > 1 and re.match(_CONTINUATION, found[-1].lstrip())
            if not found or _indent(line) < _indent(found[-1]) + bool(is_partial):
                found.append(line)
        return found


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())

"""Parses diffs into files, hunks and lines, for a review."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from cyclegate.trust.changes import FILE, PROGRAM, SUBMODULE, SYMLINK
from cyclegate.trust.control_results import Part

LONG_LINES = 2_000
"""A file with more changed lines than this is shown last, so that it doesn't bury the others."""

_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_KINDS = {FILE: "file", PROGRAM: "executable", SYMLINK: "symlink", SUBMODULE: "submodule"}


class Role(StrEnum):
    """Who wrote a changed file. A review shows the roles in this order."""

    REPRODUCTION = "reproduction"
    WORK = "work"
    FROZEN = "frozen"
    RECORD = "record"
    DRIVER = "driver"


class Line(NamedTuple):
    sign: str
    """``+``, ``-``, a space, or a backslash for git's "No newline at end of file"."""
    text: str
    old: int | None
    new: int | None


class Hunk(Struct, frozen=True):
    header: str
    lines: tuple[str, ...]
    """The lines, each starting with its sign."""

    def numbered(self) -> Iterator[Line]:
        """Yield each line with its old and new line numbers."""
        starts = _HUNK_HEADER.match(self.header)
        assert starts
        old, new = map(int, starts.groups())
        for line in self.lines:
            in_old, in_new = line[0] in " -", line[0] in " +"
            yield Line(line[0], line[1:], old if in_old else None, new if in_new else None)
            old, new = old + in_old, new + in_new

    def blocks(self) -> list[list[Line]]:
        """Group the lines into alternating runs of context and changes."""
        runs = itertools.groupby(self.numbered(), lambda line: line.sign == " ")
        return [list(lines) for _, lines in runs]


class FileDiff(Struct, frozen=True, kw_only=True):
    """The changes to one file."""

    path: str
    role: Role = Role.WORK
    old_mode: str | None = None
    new_mode: str | None = None
    added: int = 0
    removed: int = 0
    binary: bool = False
    """Whether the change contains a NUL byte. Its lines may still be shown."""
    cut: bool = False
    """Whether its diff was truncated."""
    unwitnessed: tuple[Part, ...] = ()
    hunks: tuple[Hunk, ...] = ()

    def is_unwitnessed(self, line: Line) -> bool:
        """Whether every check still passes with this line's change reverted."""
        if line.sign not in "+-":
            return False
        for part in self.unwitnessed:
            if part.hunk is None:  # The whole file.
                return True
            if (line.old or 0) in part.hunk.removed or (line.new or 0) in part.hunk.added:
                return True
        return False

    @property
    def changes(self) -> bool:
        return bool(self.added or self.removed) or self.old_mode != self.new_mode

    @property
    def is_long(self) -> bool:
        return self.cut or self.added + self.removed > LONG_LINES

    @property
    def happening(self) -> str:
        """Describe a change of type or mode, such as ``new symlink`` or ``file -> executable``."""
        old, new = (mode and _KINDS.get(mode, mode) for mode in (self.old_mode, self.new_mode))
        if not old or not new:
            return f"new {new}" if new else f"deleted {old}"
        if old != new:
            return f"{old} -> {new}"
        return "" if self.new_mode == FILE else new


def parse_hunks(patch: str) -> tuple[Hunk, ...]:
    """Parse one file's hunks. Only a line feed ends a line; other breaks are kept as content."""
    found: list[tuple[str, list[str]]] = []
    for line in filter(None, patch.split("\n")):
        if not line.startswith("@"):
            found[-1][1].append(line)
        elif _HUNK_HEADER.match(line):  # A truncated diff may end in the middle of a header.
            found.append((line, []))
    return tuple(Hunk(header, tuple(lines)) for header, lines in found)


def fair_share(sizes: Sequence[int], limit: int) -> int:
    """Return the size to truncate each file to, so that together they fit the limit.

    The largest files are truncated first, so that one large file can't hide the others.
    """
    for done, size in enumerate(sorted(sizes)):
        if size > (share := limit // (len(sizes) - done)):
            return share
        limit -= size
    return max(sizes, default=0)


def in_reading_order(files: Iterable[FileDiff]) -> tuple[FileDiff, ...]:
    """Sort files by role, with long and binary files last within each role."""
    roles = list(Role)
    return tuple(
        sorted(files, key=lambda file: (roles.index(file.role), file.is_long, file.binary))
    )

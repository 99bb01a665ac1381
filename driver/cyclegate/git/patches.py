"""Parses diffs: into files, hunks and lines for a review, and to check a submitted patch."""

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
_HUNK_COUNTS = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_GIT_HEADER = r"(old|new|deleted|rename|copy|(dis)?similarity|index) "
_GIT_ONLY = (
    r"(old|new|new file|deleted file) mode \d{6}|(rename|copy) (from|to) \S+\s*$"
    r"|Binary files .* differ|Only in .*: |\*{15}\s*$"
)
_MISPLACED = r"(\W|\x1b\[[\d;]*m)+diff --git a/|\ufeff"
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
        return line.sign in "+-" and any(
            part.hunk is None
            or (line.old or 0) in part.hunk.removed
            or (line.new or 0) in part.hunk.added
            for part in self.unwitnessed
        )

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


def skipped_line(patch: str) -> int | None:
    """Return the number of the first line of a change that ``git apply`` would silently skip.

    Git takes whatever it doesn't recognise for commentary, such as the lines after a hunk whose
    count is too low, or a header that doesn't start its line.
    """
    lines = patch.split("\n")
    old = new = 0
    after_hunk = in_git_header = False
    names_end = 0  # The number of the last `+++` line, which a hunk's header must follow.
    for number, (line, following) in enumerate(itertools.pairwise([*lines, ""]), 1):
        if old > 0 or new > 0:
            old, new = old - (line[:1] not in ("+", "\\")), new - (line[:1] not in ("-", "\\"))
        elif counts := _HUNK_COUNTS.match(line):
            old, new = map(int, counts.groups("1"))
            after_hunk, in_git_header = True, False
        elif line.startswith(("diff ", "From ", "commit ", "Index: ")):
            after_hunk, in_git_header = False, line.startswith("diff --git ")
        elif line.startswith("--- ") and following.startswith("+++ "):
            after_hunk, names_end = False, number + 1
        elif line.rstrip("\r") == "-- " and following[:1] not in "+-@ ":  # A mail's signature.
            after_hunk = False
        elif (
            (number == names_end and not _HUNK_COUNTS.match(following))
            or (after_hunk and line.startswith(("+", "-", " ", "\t")))
            or (not in_git_header and re.match(_GIT_ONLY, line))
            or re.match(_MISPLACED, line)
        ):
            return number
        elif not re.match(_GIT_HEADER, line):
            in_git_header = False
    return None

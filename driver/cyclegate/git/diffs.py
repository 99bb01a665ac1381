"""Produce diffs, and make small edits to a tree: replace a text, apply a patch, revert a hunk.

A diff is the same whatever the user's git settings and attributes are.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TypeGuard

from cyclegate.config import limits
from cyclegate.git import checkout, trees
from cyclegate.git.command import Git
from cyclegate.trust.changes import FILE, PROGRAM, Change, Entry, Oid
from cyclegate.trust.control_results import Hunk

_SETTINGS = ("-c", "core.quotePath=true", "-c", "diff.suppressBlankEmpty=false")
# Without --text, a `-diff` attribute would hide a change.
_OPTIONS = (
    *("-p", "--text", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color"),
    *("--diff-algorithm=myers", "--indent-heuristic", "--ignore-submodules=none"),
)

_HUNK_HEADER = rb"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@"
_LINE = rb"[^\n]*\n|[^\n]+"


class EditError(Exception):
    """An edit can't be made. Only ``detail``, and not the message, may quote the edit."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause)
        self.detail = detail


@contextmanager
def patch(git: Git, old: Oid, new: Oid, context: int = 3) -> Iterator[IO[bytes]]:
    """Stream the diff between two trees."""
    command = (*_SETTINGS, "diff-tree", *_OPTIONS, f"-U{context}", old, new, "--")
    with git.without_index().stream(*command) as output:
        yield output


def fingerprint(git: Git, old: Oid, new: Oid, context: int) -> str:
    """Hash a diff, including its context and file modes, but not its line numbers or blob ids."""
    digest = hashlib.sha256()
    with patch(git, old, new, context) as output:
        at_start = True
        while piece := output.readline(limits.MB):
            if at_start and piece.startswith(b"index "):
                digest.update(b"mode %b\n" % b"".join(piece.split()[2:]))
            elif at_start and piece.startswith(b"@@ "):
                digest.update(b"@@\n")
            else:
                digest.update(piece)
            at_start = piece.endswith(b"\n")
    return digest.hexdigest()


def replaced(git: Git, tree: Oid, path: str, find: str, replace: str) -> Oid:
    """Return the tree with ``find`` replaced in a file. Raises EditError unless it occurs once."""
    entry = trees.entries(git, tree, [path]).get(path)
    if not _is_file(entry):
        raise EditError("its path is no file in the tree", f"path = {path}")
    [data] = trees.read_blobs(git, [entry.oid])
    old, new = find.encode(), replace.encode()
    if data.count(b"\r\n") * 2 > data.count(b"\n"):
        old, new = (re.sub(rb"\r?\n", b"\r\n", text) for text in (old, new))
    if old not in data:
        raise EditError(f"its text isn't in {path}", f"find = {find}")
    if data.find(old) != data.rfind(old):
        raise EditError(f"its text is in {path} more than once", f"find = {find}")
    return _with_content(git, tree, path, entry, data.replace(old, new))


def patched(git: Git, tree: Oid, patch: bytes) -> Oid:
    """Return the tree with a patch applied. Raises EditError if it doesn't apply."""
    with checkout.scratch_index(git) as scratch:
        scratch.run(*checkout.PLAIN_INDEX, "read-tree", tree)
        options = ("--cached", "--whitespace=nowarn")
        answer = scratch.attempt(*checkout.PLAIN_INDEX, "apply", *options, stdin=patch)
        if answer.status:
            raise EditError("its patch doesn't apply", answer.stderr)
        return scratch.line(*checkout.PLAIN_INDEX, "write-tree")


def hunks(git: Git, tree: Oid, change: Change) -> list[Hunk]:
    """Return the hunks of a modified text file, except those that only change blank lines."""
    if not (_is_file(change.old) and _is_file(change.new)):
        return []
    old, new = _old_and_new_lines(git, change)
    if any(b"\0" in line for line in (*old, *new)):
        return []
    before = trees.edit(git, tree, {change.path: change.old})
    with patch(git, before, tree, context=0) as lines:
        headers = filter(None, (re.match(_HUNK_HEADER, line) for line in lines))
        found = [Hunk(*map(int, header.groups(b"1"))) for header in headers]
    with_text = []
    for hunk in found:
        changed = old[_line_slice(hunk.removed)] + new[_line_slice(hunk.added)]
        if any(line.strip() for line in changed):
            with_text.append(hunk)
    return with_text


def reverted(git: Git, tree: Oid, change: Change, hunk: Hunk | None = None) -> Oid:
    """Return the tree with one hunk of a change reverted, or the whole change if none is given."""
    if hunk is None:
        return trees.edit(git, tree, {change.path: change.old})
    assert change.new
    old, new = _old_and_new_lines(git, change)
    new[_line_slice(hunk.added)] = old[_line_slice(hunk.removed)]
    return _with_content(git, tree, change.path, change.new, b"".join(new))


def _line_slice(lines: range) -> slice:
    return slice(lines.start - 1, lines.stop - 1) if lines else slice(lines.start, lines.start)


def _old_and_new_lines(git: Git, change: Change) -> list[list[bytes]]:
    assert change.old and change.new
    return [
        re.findall(_LINE, data) for data in trees.read_blobs(git, [change.old.oid, change.new.oid])
    ]


def _is_file(entry: Entry | None) -> TypeGuard[Entry]:
    return entry is not None and entry.mode in (FILE, PROGRAM)


def _with_content(git: Git, tree: Oid, path: str, entry: Entry, data: bytes) -> Oid:
    return trees.edit(git, tree, {path: Entry(entry.mode, trees.write_blob(git, data))})

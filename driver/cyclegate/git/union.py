"""Merges files to which every change adds a line in the same place, such as a changelog.

Git's own ``union`` driver also keeps both versions of an edited line, and brings back a deleted
one. Here only lines that both sides added are kept, and any other conflict remains.
"""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cyclegate.config.patterns import matches_any
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.text import well_formed
from cyclegate.trust.changes import FILE, Change, Entry, Oid
from cyclegate.trust.digests import added_lines


def merge(git: Git, old: Oid, new: Oid, onto: Oid, union: Sequence[str]) -> tuple[Oid, list[str]]:
    """Like ``trees.merge``, but keep both sides' added lines in the ``union`` files."""
    tree, conflicts = trees.merge(git, old, new, onto)
    if not (paths := [path for path in conflicts if matches_any(union, path)]):
        return tree, conflicts
    versions = [trees.entries(git, side, paths) for side in (onto, old, new)]
    resolved = {}
    for path in paths:
        theirs, base, ours = (entries.get(path) for entries in versions)
        texts = _read_texts(git, theirs, base, ours) if theirs and ours else None
        if texts and (text := _merge_additions(git, texts)) is not None:
            resolved[path] = Entry(FILE, trees.write_blob(git, text))
    return trees.edit(git, tree, resolved), [path for path in conflicts if path not in resolved]


def additions(git: Git, changes: Sequence[Change]) -> dict[str, bytes]:
    """Return the added lines of each of these files in which nothing else changed."""
    found = {}
    for path, old, new in changes:
        texts = _read_texts(git, old, new) if new else None
        # The log names these files, and can hold only valid Unicode.
        if texts and path == well_formed(path) and (added := added_lines(*texts)):
            found[path] = added
    return found


def _read_texts(git: Git, *entries: Entry | None) -> list[bytes] | None:
    """Read versions of a file, taking a missing one as empty. Return None unless all are text."""
    if any(entry and entry.mode != FILE for entry in entries):
        return None
    texts = [trees.read_blobs(git, [entry.oid])[0] if entry else b"" for entry in entries]
    return None if any(b"\0" in text for text in texts) else texts


def _merge_additions(git: Git, texts: Sequence[bytes]) -> bytes | None:
    """Merge a side, the base and the other side. Return None if they conflict on an old line."""
    # The markers are longer than any line, so that an underlined heading isn't taken for one.
    size = 7 + max(len(line) for text in texts for line in text.split(b"\n"))
    with tempfile.TemporaryDirectory(prefix="cyclegate-") as folder:
        files = [os.path.join(folder, str(number)) for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            Path(file).write_bytes(text)
        answer = git.attempt("merge-file", "--stdout", "--diff3", f"--marker-size={size}", *files)
    # Each conflict splits into one side, the base, the other side and the text that follows.
    parts = re.split(rb"(?m)^[<|=>]{%d}.*\n" % size, answer.stdout)
    return b"".join(parts) if 0 <= answer.status < 128 and not any(parts[2::4]) else None

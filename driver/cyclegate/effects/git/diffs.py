"""Diffs as text, the same under anybody's git settings and attributes."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from cyclegate.core import limits
from cyclegate.core.changes import Oid
from cyclegate.effects.git.command import Git

_SETTINGS = ("-c", "core.quotePath=true", "-c", "diff.suppressBlankEmpty=false")
# Without --text, a `-diff` attribute would hide a change.
_OPTIONS = (
    *("-p", "--text", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color"),
    *("--diff-algorithm=myers", "--indent-heuristic", "--ignore-submodules=none"),
)


@contextmanager
def patch(git: Git, old: Oid, new: Oid, context: int = 3) -> Iterator[IO[bytes]]:
    command = (*_SETTINGS, "diff-tree", *_OPTIONS, f"-U{context}", old, new, "--")
    with git.without_index().stream(*command) as output:
        yield output


def fingerprint(git: Git, old: Oid, new: Oid, context: int) -> str:
    """A digest of a diff with its context and modes, less line numbers and blob ids."""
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

"""Value types for git's object ids, tree entries and changes.

A path is a ``str`` relative to the repository root. Bytes that aren't UTF-8 are surrogate escapes.
"""

import re
from typing import NamedTuple, TypeAlias

Oid: TypeAlias = str

FILE = "100644"
PROGRAM = "100755"
SYMLINK = "120000"
SUBMODULE = "160000"
FOLDER = "040000"

GIT_FILES = (".gitignore", ".gitattributes", ".gitmodules", ".lfsconfig")
"""Files that change which other files git tracks, or how it reads them."""
LFS_POINTER = "version https://git-lfs.github.com/spec/"

_TEST = (
    r"(?i:(^|[/._-])(tests?\d*|specs?|testdata|conftest|snapshots?|e2e)([/._-]|$))"
    r"|[a-z](Tests?|Spec)\.\w+$|\.(bats|feature|t)$"
    r"|(^|/)(pytest\.ini|tox\.ini|(jest|vitest)\.config\.\w+)$"
)
_PROSE = (
    r"(?i:\.(md|markdown|rst|adoc|asciidoc|org|pod)$)"
    r"|(^|/)(README|CHANGELOG|CHANGES|Changes|HISTORY|NEWS|AUTHORS|CONTRIBUTORS|LICEN[CS]E)(\.txt)?$"
)


class Entry(NamedTuple):
    """An entry in a git tree: a file, a symlink, a submodule or a folder."""

    mode: str
    oid: Oid


Edits: TypeAlias = dict[str, Entry | None]
"""The new entry for each path, or None to delete it."""


class Change(NamedTuple):
    """One path that differs between two trees. A rename is a deletion and an addition."""

    path: str
    old: Entry | None
    new: Entry | None


def folders_above(path: str) -> list[str]:
    """Return a path's parent folders: ``a/b/c`` gives ``a`` and ``a/b``."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


def paths_overlap(ours: set[str], theirs: set[str]) -> bool:
    """Whether two changes share a path, or one has a file where the other has a folder."""
    return any(
        not others.isdisjoint([path, *folders_above(path)])
        for paths, others in ((ours, theirs), (theirs, ours))
        for path in paths
    )


def is_test(path: str) -> bool:
    """Return whether a path looks like a test, or a test runner's data or settings."""
    return bool(re.search(_TEST, path))


def is_prose(path: str) -> bool:
    """Return whether a path looks like a document for people, such as a manual or a changelog."""
    return bool(re.search(_PROSE, path))


def encode_path(path: str) -> bytes:
    """Return the bytes that git stores for a path."""
    return path.encode("utf-8", "surrogateescape")


def decode_path(data: bytes) -> str:
    """Return the path that git stores as these bytes."""
    return data.decode("utf-8", "surrogateescape")

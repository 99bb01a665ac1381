"""Git's nouns, as values.

A path is a ``str`` from the repository's root; bytes that aren't UTF-8 are surrogate escapes.
"""

from typing import NamedTuple, TypeAlias

Oid: TypeAlias = str

FILE = "100644"
PROGRAM = "100755"
SYMLINK = "120000"
SUBMODULE = "160000"
FOLDER = "040000"

GIT_FILES = (".gitignore", ".gitattributes", ".gitmodules", ".lfsconfig")
"""These change what git sees."""
LFS_POINTER = "version https://git-lfs.github.com/spec/"


class Entry(NamedTuple):
    mode: str
    oid: Oid


class Change(NamedTuple):
    """One path that differs between two trees. A rename is a deletion and an addition."""

    path: str
    old: Entry | None
    new: Entry | None


def folders_above(path: str) -> list[str]:
    """``a/b/c`` gives ``a`` and ``a/b``."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


def encode_path(path: str) -> bytes:
    return path.encode("utf-8", "surrogateescape")


def decode_path(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")

"""Reading the difference between two trees for a person, so that no part of it can hide another."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from cyclegate.core import limits
from cyclegate.core.changes import PROGRAM, Change, Oid
from cyclegate.core.patches import FileDiff, fair_share, parse_hunks
from cyclegate.core.text import well_formed
from cyclegate.effects.git import diffs, trees
from cyclegate.effects.git.command import Git

# Content can't make a file binary, or one NUL in a comment would hide a program. Its name must too.
_OPAQUE = frozenset(
    """png jpg jpeg gif webp avif ico bmp tif tiff psd pdf woff woff2 ttf otf eot mp3 mp4 mov ogg
    wav webm flac zip gz tgz bz2 xz zst 7z tar jar whl docx xlsx pptx odt ods sqlite db parquet npy
    npz pkl onnx bin dat wasm so dylib dll exe o a class pyc mo lockb""".split()  # noqa: SIM905
)


@dataclass
class _Tally:
    size: int = 0
    added: int = 0
    removed: int = 0
    binary: bool = False


def compare(git: Git, old: Oid, new: Oid, context: int = 3) -> list[FileDiff]:
    """Every changed file is listed and counted, however much of its text has to be left out."""
    changes = trees.changes(git, old, new)
    tallies = [_Tally() for _ in changes]
    for index, sign, piece in _pieces(git, old, new, context):
        tally = tallies[index]
        tally.size += len(piece)
        tally.added += sign == b"+"
        tally.removed += sign == b"-"
        tally.binary |= b"\0" in piece
    sizes = [
        0 if tally.binary and _is_opaque(change) else tally.size
        for change, tally in zip(changes, tallies, strict=True)
    ]
    share = fair_share(sizes, limits.REVIEW_DIFF_BYTES)
    texts = [bytearray() for _ in changes]
    for index, _, piece in _pieces(git, old, new, context):
        texts[index] += piece[: min(sizes[index], share) - len(texts[index])]
    return [
        FileDiff(
            path=well_formed(change.path),
            old_mode=change.old.mode if change.old else None,
            new_mode=change.new.mode if change.new else None,
            added=tally.added,
            removed=tally.removed,
            binary=tally.binary,
            cut=size > share,
            hunks=parse_hunks(text.decode(errors="backslashreplace")),
        )
        for change, tally, size, text in zip(changes, tallies, sizes, texts, strict=True)
    ]


def _is_opaque(change: Change) -> bool:
    is_program = change.new is not None and change.new.mode == PROGRAM
    return not is_program and posixpath.splitext(change.path)[1][1:].lower() in _OPAQUE


def _pieces(git: Git, old: Oid, new: Oid, context: int) -> Iterator[tuple[int, bytes, bytes]]:
    """The hunks' bytes: each piece with its file's place, and its sign if it starts a line."""
    index, header, in_hunks, at_start = -1, b"", False, True
    with diffs.patch(git, old, new, context) as patch:
        while piece := patch.readline(limits.MB):
            sign = piece[:1] if at_start else b""
            if sign == b"d" and piece.startswith(b"diff --git "):
                # A file that becomes a symlink is printed twice, under the same header.
                index, header, in_hunks = index + (piece != header), piece, False
            in_hunks |= sign == b"@"
            if in_hunks:
                yield index, sign, piece
            at_start = piece.endswith(b"\n")

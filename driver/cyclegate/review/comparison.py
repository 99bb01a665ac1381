"""Compares two trees for a person to read, so that no part of a change can hide another.

A diff that is too long is cut per file, with the space shared fairly between the files.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from cyclegate.config import limits
from cyclegate.git import diffs, trees
from cyclegate.git.command import Git
from cyclegate.git.patches import FileDiff, fair_share, parse_hunks
from cyclegate.text import well_formed
from cyclegate.trust.changes import PROGRAM, Change, Oid

# A file is hidden as binary only if it has one of these extensions as well as a NUL byte.
# Otherwise a single NUL in a comment would hide a whole program from review.
_BINARY_EXTENSIONS = frozenset(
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
    """Return a diff for every changed file. Line counts are complete even if the text is cut."""
    changes = trees.changes(git, old, new)
    # The patch is read twice, first to measure it, so that a huge one is never held in memory.
    tallies = [_Tally() for _ in changes]
    for index, sign, piece in _stream_hunks(git, old, new, context):
        tally = tallies[index]
        tally.size += len(piece)
        tally.added += sign == b"+"
        tally.removed += sign == b"-"
        tally.binary |= b"\0" in piece
    sizes = [
        0 if tally.binary and _has_binary_name(change) else tally.size
        for change, tally in zip(changes, tallies, strict=True)
    ]
    share = fair_share(sizes, limits.REVIEW_DIFF_BYTES)
    texts = [bytearray() for _ in changes]
    for index, _, piece in _stream_hunks(git, old, new, context):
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


def _has_binary_name(change: Change) -> bool:
    is_program = change.new is not None and change.new.mode == PROGRAM
    return not is_program and posixpath.splitext(change.path)[1][1:].lower() in _BINARY_EXTENSIONS


def _stream_hunks(git: Git, old: Oid, new: Oid, context: int) -> Iterator[tuple[int, bytes, bytes]]:
    """Stream the hunks as (file index, sign, bytes). The sign is empty in the middle of a line."""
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

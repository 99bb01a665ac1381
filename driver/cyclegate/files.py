"""Reading users' files with a size limit, writing files atomically, and removing folders."""

import io
import os
import stat
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from cyclegate.errors import BadInput
from cyclegate.text import decode

_LONG_PATH = 512
_PIECE_BYTES = 1 << 20


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a file that the user named, or stdin for ``-``. Raises BadInput if that fails."""
    try:
        if str(path) == "-":
            data = _read_up_to(sys.stdin.buffer, limit + 1)
        else:
            with path.open("rb") as file:
                if os.fstat(file.fileno()).st_size > limit:
                    raise _too_large(path, limit)
                data = _read_up_to(file, limit + 1)
    except OSError as error:
        raise BadInput(f"{path} can't be read: {error.strerror}. Check the path.") from None
    if len(data) > limit:
        raise _too_large(path, limit)
    return data


def _read_up_to(file: BinaryIO, size: int) -> bytes:
    """Read in pieces, because ``read(size)`` reserves that much memory however little there is."""
    data = io.BytesIO()
    while piece := file.read(min(size - data.tell(), _PIECE_BYTES)):
        data.write(piece)
    return data.getvalue()


def _too_large(path: Path, limit: int) -> BadInput:
    return BadInput(f"{path} is too large: the limit is {limit:,} bytes. Split it or shorten it.")


def read_text(path: Path, limit: int) -> str:
    """Read and decode a file that the user named. Raises BadInput if that fails."""
    return decode(read_bytes(path, limit), str(path))


def change_directory(folder: str | None) -> None:
    """Enter the folder that the user named with -C, if any."""
    if folder is None:
        return
    try:
        os.chdir(folder)
    except OSError as error:
        raise BadInput(f"-C {folder} can't be entered: {error.strerror}.") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Replace a file atomically, so that a reader finds either the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove(target: str | bytes | Path) -> None:
    """Remove a file, link or folder if it exists, however deep and whatever its permissions."""
    top = os.fsencode(target)
    if os.path.islink(top) or not os.path.isdir(top):
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(top)
        return
    os.chmod(top, stat.S_IRWXU)
    folders = [top]
    for folder in folders:
        with os.scandir(folder) as listing:
            entries = list(listing)
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
                continue
            os.chmod(entry.path, stat.S_IRWXU)
            if len(entry.path) < len(top) + _LONG_PATH:
                folders.append(entry.path)
            else:  # Move it up, because folders can nest beyond the longest allowed path.
                folders.append(top + b"/" + os.urandom(8).hex().encode())
                os.rename(entry.path, folders[-1])
    for folder in reversed(folders):
        os.rmdir(folder)

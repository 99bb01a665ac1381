"""Absolute paths as text, which is several times faster than ``Path`` on every job's start."""

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

_MOST_LINKS = 40


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


def link_at(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def follow(
    path: str, read_link: Callable[[str], str | None] = link_at
) -> tuple[str, dict[str, str]]:
    """Where a path leads, and each link on the way with its target."""
    here, ahead, hops = "", path.split("/")[::-1], 0
    links = {}
    while ahead:
        name = ahead.pop()
        if name == "..":
            here = here.rpartition("/")[0]
        elif name not in ("", "."):
            target = read_link(f"{here}/{name}") if hops < _MOST_LINKS else None
            if target is None:
                here = f"{here}/{name}"
                continue
            links[f"{here}/{name}"] = target
            hops += 1
            here = "" if target.startswith("/") else here
            ahead += target.split("/")[::-1]
    return here or "/", links


def entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(found)
    except OSError:
        return []


def kind(path: str) -> int:
    """The ``S_IF…`` of the path itself, or 0 if nothing is there."""
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return 0


def first_bytes(path: str, count: int) -> str:
    """The start of a regular file; empty for anything else."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                return os.fsdecode(file.read(count))
    return ""


def obstacle(relative: str, *layers: str) -> str | None:
    """The first parent of a path that is a link or a file. Earlier layers cover later ones."""
    names = relative.split("/")
    for depth in range(1, len(names)):
        parent = "/".join(names[:depth])
        found = next(filter(None, (kind(f"{layer}/{parent}") for layer in layers)), 0)
        # An overlay marks what was deleted with a character device.
        if found in (0, stat.S_IFCHR):
            return None
        if found != stat.S_IFDIR:
            return parent
    return None

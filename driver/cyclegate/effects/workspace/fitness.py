"""What can't go into a snapshot. All of it is refused before any object is written."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from cyclegate.core import limits
from cyclegate.core.changes import encode_path
from cyclegate.core.errors import Refused
from cyclegate.effects.workspace.disk import Reader, is_storable, parent

# Git also refuses what Windows would take for these names.
_GIT = re.compile(r"(^|[/\\])(\.git|git~1)[. ]*($|[/\\:])", re.IGNORECASE)
_GITMODULES = re.compile(r"(^|/)(\.gitmodules|gitmod~[1-4])[. ]*($|[/:])", re.IGNORECASE)
_NAMED = 5


class Unfit(Refused):
    """The work left something that can't be drafted."""

    code = "out-of-bounds"

    def __init__(self, message: str, paths: Iterable[str]) -> None:
        super().__init__(message)
        self.paths = tuple(paths)


def refuse(paths: Collection[str], fault: str, advice: str) -> None:
    """Raise if there are any such paths."""
    if paths:
        listed = sorted(paths)[: limits.REASON_PATHS]
        more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
        named = ", ".join(listed[:_NAMED]) + more
        raise Unfit(f"The work can't be drafted: {fault} ({named}). {advice}", listed)


def masked(text: str, secrets: Sequence[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def check(
    files: Reader, changed: Mapping[str, os.stat_result | None], secrets: Sequence[str]
) -> None:
    """``changed`` has what is now at each path, or None."""
    present = {path: found for path, found in changed.items() if found}
    special = [path for path, found in present.items() if not is_storable(found)]
    refuse(special, "a FIFO, socket or device stands in place of a file", "Put the file back.")
    check_names(present)
    check_size(changed)
    _check_secrets(files, present, secrets)


def check_names(new: Mapping[str, os.stat_result]) -> None:
    nested = [parent(path) for path in new if path.endswith("/.git")]
    refuse(nested, "it left a nested repository", "Remove the .git inside it.")
    reserved = [
        path
        for path, found in new.items()
        if _GIT.search(path) or (stat.S_ISLNK(found.st_mode) and _GITMODULES.search(path))
    ]
    refuse_names(reserved)


def refuse_names(paths: Collection[str]) -> None:
    refuse(paths, "git won't store a name", "Choose another.")


def check_size(changed: Mapping[str, os.stat_result | None]) -> None:
    advice = "Ignore generated files, or split the change."
    if len(changed) > limits.CHANGE_FILES:
        refuse(changed, f"it changes more than {limits.CHANGE_FILES:,} files", advice)
    sizes = {path: found.st_size for path, found in changed.items() if found}
    large = [path for path, size in sizes.items() if size > limits.FILE_BYTES]
    refuse(large, f"a file is larger than {limits.FILE_BYTES:,} bytes", advice)
    if sum(sizes.values()) > limits.CHANGE_BYTES:
        refuse(sizes, f"its files hold more than {limits.CHANGE_BYTES:,} bytes", advice)


def _check_secrets(
    files: Reader, changed: Mapping[str, os.stat_result], secrets: Sequence[str]
) -> None:
    if not secrets:
        return
    needles = [encode_path(secret) for secret in secrets]
    leaks = [
        path
        for path, found in changed.items()
        if masked(path, secrets) != path or _holds(chunks(files, path, found), needles)
    ]
    refuse(leaks, "a secret is in a file or its name", "Keep secrets out of the repository.")


def _holds(content: Iterable[bytes], needles: Sequence[bytes]) -> bool:
    overlap, window = max(map(len, needles)), b""
    for chunk in content:
        window = window[-overlap:] + chunk
        if any(needle in window for needle in needles):
            return True
    return False


def chunks(files: Reader, path: str, found: os.stat_result) -> Iterator[bytes]:
    """A file's content, or where a symlink points."""
    if stat.S_ISLNK(found.st_mode):
        yield os.readlink(files.place(path))
        return
    with open(files.readable(path), "rb") as file:
        while chunk := file.read(limits.MB):
            yield chunk

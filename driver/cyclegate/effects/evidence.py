"""Looking at what claims and bundles cite: files, folders and commits."""

import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from cyclegate.checks.claims.result import Unreadable
from cyclegate.core import limits
from cyclegate.core.errors import CyclegateError
from cyclegate.core.text import well_formed
from cyclegate.effects.files import read_text


def file_inside(root: Path, name: str) -> Path | None:
    """A link may lead anywhere in the project, but not out of it: a clone wouldn't have that."""
    path = Path(os.path.realpath(root / name))
    return path if path.is_relative_to(os.path.realpath(root)) and os.path.isfile(path) else None


def digest(path: Path) -> str | Unreadable:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return Unreadable(f"{error.strerror}.")


def text(path: Path) -> str | Unreadable:
    try:
        return read_text(path, limits.TEXT_BYTES)
    except CyclegateError as error:
        return Unreadable(error.message)


def contents(folder: Path, but: str) -> dict[str, str | Unreadable | None]:
    """The digest of every file below a folder. Links, pipes and the like are None, unopened."""
    return dict(_walk(folder, but))


def _walk(top: Path, but: str) -> Iterator[tuple[str, str | Unreadable | None]]:
    folders = [(top, "")]
    for folder, prefix in folders:
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            yield prefix or ".", Unreadable(f"{error.strerror}.")
            continue
        for entry in entries:
            # Doubled, a real backslash can't be taken for the spelling of a byte that isn't UTF-8.
            name = prefix + well_formed(entry.name.replace("\\", "\\\\"))
            if name in (but, ".git"):
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.append((Path(entry), f"{name}/"))
            else:
                yield name, digest(Path(entry)) if entry.is_file(follow_symlinks=False) else None


def commits(root: Path, ids: Collection[str]) -> dict[str, str | Unreadable | None]:
    """Each commit's full id. Objects are enough: a workspace has them, but not the owner's refs."""
    if not ids:
        return {}
    from cyclegate.effects.git.history import is_shallow
    from cyclegate.effects.git.repository import Repository

    try:
        git = Repository.find(root).git
        names = "".join(f"{name}\n" for name in ids).encode()
        answers = git.line("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=names)
        shallow = is_shallow(git)
    except CyclegateError as error:
        return dict.fromkeys(ids, Unreadable(error.message))
    absent = Unreadable("this clone is shallow. Run `git fetch --unshallow`.") if shallow else None
    found: dict[str, str | Unreadable | None] = {}
    for name, answer in zip(ids, answers.splitlines(), strict=True):
        oid, kind = answer.split()
        if kind == "ambiguous":
            found[name] = Unreadable("several objects start so. Give the whole id.")
        else:  # A branch may be named like an id.
            found[name] = oid if kind == "commit" and oid.startswith(name) else absent
    return found

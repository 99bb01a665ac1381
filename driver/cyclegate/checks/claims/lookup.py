"""Look up the files, folders and commits that claims and bundles cite, and build the result.

A lookup has three outcomes: a value, None if the thing doesn't exist, or ``Unreadable``. The last
gives the verdict ``error`` rather than ``fail``.
"""

import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec import Struct

from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.errors import CyclegateError
from cyclegate.files import read_text
from cyclegate.text import well_formed
from cyclegate.trust.verdicts import Finding, Verdict, worst

_NOT_A_FAILURE = {"unreadable": Verdict.ERROR, "nothing-checked": Verdict.UNSCORABLE}


class Unreadable(Struct, frozen=True):
    """Something that couldn't be read, so whether it is correct is unknown."""

    cause: str


class ClaimsResult(Struct, frozen=True, kw_only=True):
    """The result of `check claims` or `check published`, and the base of `check bundle`'s."""

    format: int = FORMAT
    verdict: Verdict
    counts: dict[str, int]
    findings: list[Finding]


def result_of(findings: list[Finding], **counts: int) -> ClaimsResult:
    """Build a result from the findings, and the counts of what was checked."""
    bases = {finding.basis for finding in findings}
    verdict = worst(Verdict.PASS, *(_NOT_A_FAILURE.get(basis, Verdict.FAIL) for basis in bases))
    return ClaimsResult(verdict=verdict, counts=counts, findings=findings[: limits.FINDINGS])


def file_inside(root: Path, name: str) -> Path | None:
    """Resolve a file in the project, or return None.

    A symlink may point anywhere inside the project, but not outside: a clone wouldn't have its
    target.
    """
    path = Path(os.path.realpath(root / name))
    return path if path.is_relative_to(os.path.realpath(root)) and os.path.isfile(path) else None


def file_digest(path: Path) -> str | Unreadable:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return Unreadable(f"{error.strerror}.")


def file_text(path: Path) -> str | Unreadable:
    try:
        return read_text(path, limits.TEXT_BYTES)
    except CyclegateError as error:
        return Unreadable(error.message)


def folder_digests(folder: Path, but: str) -> dict[str, str | Unreadable | None]:
    """Return the digest of each file below a folder. Links and pipes are None, and never read."""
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
            # Double real backslashes, to tell them from the escape of a byte that isn't UTF-8.
            name = prefix + well_formed(entry.name.replace("\\", "\\\\"))
            if name in (but, ".git"):
                continue
            if entry.is_dir(follow_symlinks=False):
                folders.append((Path(entry), f"{name}/"))
            else:
                yield (
                    name,
                    file_digest(Path(entry)) if entry.is_file(follow_symlinks=False) else None,
                )


def resolve_commits(root: Path, ids: Collection[str]) -> dict[str, str | Unreadable | None]:
    """Return each commit's full id, or None if it doesn't exist.

    Only objects are consulted, because a workspace has the owner's objects but not their refs.
    """
    if not ids:
        return {}
    # Imported here so that claims that cite no commit don't pay to load git.
    from cyclegate.git.history import is_shallow
    from cyclegate.git.repository import Repository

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

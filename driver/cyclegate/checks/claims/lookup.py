"""Look up the files that claims and bundles cite, and build a check's result from its findings."""

import hashlib
import os
from pathlib import Path

from msgspec import Struct

from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.errors import CyclegateError
from cyclegate.files import read_text
from cyclegate.trust.verdicts import Finding, Verdict, worst

_VERDICTS = {"unreadable": Verdict.ERROR, "nothing-checked": Verdict.UNSCORABLE}
"""A finding with any other basis gives ``fail``."""


class Unreadable(Struct, frozen=True):
    """Something that couldn't be read. It may be correct, so the verdict is ``error``."""

    cause: str


Found = str | Unreadable | None
"""The outcome of a lookup: a digest, id or text, or None if there is no such thing."""


class ClaimsResult(Struct, frozen=True, kw_only=True):
    """The result of `check claims` or `check published`, and the base of `check bundle`'s."""

    format: int = FORMAT
    verdict: Verdict
    counts: dict[str, int]
    findings: list[Finding]


def build_result(findings: list[Finding], **counts: int) -> ClaimsResult:
    """Build a result from the findings, and the counts of what was checked."""
    bases = {finding.basis for finding in findings}
    verdict = worst(Verdict.PASS, *(_VERDICTS.get(basis, Verdict.FAIL) for basis in bases))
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

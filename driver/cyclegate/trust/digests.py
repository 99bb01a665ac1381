"""Computes the digest that an approval names.

It covers everything that the owner reviews and nothing that depends on the base, so an approval
survives a replay only if the change stays the same. Digests that a release printed must stay valid,
so the encoding here is a stored format.
"""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from cyclegate.trust.changes import Entry


class Addition(Struct, frozen=True):
    """What one record adds to a file, as a digest that doesn't depend on the rest of the file."""

    path: str
    kind: str
    digest: str

    @classmethod
    def of(cls, path: str, kind: str, added: bytes) -> "Addition":
        return cls(path, kind, hashlib.sha256(added).hexdigest())


def approval_digest(
    *,
    cycle_id: str,
    branch: str,
    cycle_text: str,
    frozen: Sequence[tuple[str, Entry]],
    message: str,
    additions: Sequence[Addition],
    change: str,
    reproduction: Sequence[str] = (),
    accept: str | None = None,
) -> str:
    """Return a draft's digest, in hexadecimal.

    Args:
        cycle_id: The cycle's id.
        branch: The branch that it lands on.
        cycle_text: Its file, as it was registered.
        frozen: The path and entry of each frozen file.
        message: The commit message, without the driver's trailers.
        additions: What the records add.
        change: A fingerprint of the work's diff, with its context but no line numbers.
        reproduction: The files in that diff that are the criterion's frozen test.
        accept: The command that tests its whole plan, which a clone runs if it trusts the cycle.
    """
    parts = ((cycle_id, branch, cycle_text), frozen, message, additions, change)
    plan = [{"accept": accept}] if accept else []
    return hashlib.sha256(msgspec.json.encode((*parts, *reproduction, *plan))).hexdigest()


def with_added_lines(change: str, added: Mapping[str, bytes]) -> str:
    """Return a diff's fingerprint, extended with the lines that were ``added`` to each union file.

    The diff leaves those files out, because their context changes with every landing.
    """
    files = [Addition.of(path, "union", lines) for path, lines in sorted(added.items())]
    return f"{change} {msgspec.json.encode(files).decode()}" if files else change


def added_lines(old: bytes, new: bytes) -> bytes | None:
    """Return the lines that a new text adds, or None if it also edits or deletes any."""
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    # Skip the common start and end, so that an added paragraph stays whole even if some of its
    # lines also occur around it.
    start = _common_length(before, after)
    end = _common_length(before[start:][::-1], after[start:][::-1])
    unmatched = before[start : len(before) - end][::-1]  # A stack, with the next line on top.
    added = []
    for line in after[start : len(after) - end]:
        if unmatched and line == unmatched[-1]:
            unmatched.pop()
        else:
            added.append(line)
    return None if unmatched else b"".join(added)


def _common_length(first: Sequence[bytes], second: Sequence[bytes]) -> int:
    length = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            break
        length += 1
    return length

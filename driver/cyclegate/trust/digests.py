"""The digest that an approval names.

It covers everything that the owner reviews and nothing that depends on the base, so an approval
survives a replay that leaves the change as it was, and no other. Digests that a release printed
must stay valid, so the encoding here is a stored format.
"""

import hashlib
from collections.abc import Sequence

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
) -> str:
    """``change`` is a fingerprint of the work's diff, with its context but no line numbers.

    ``reproduction`` names the files in that diff that are the criterion's frozen test.
    """
    parts = ((cycle_id, branch, cycle_text), frozen, message, additions, change)
    return hashlib.sha256(msgspec.json.encode((*parts, *reproduction))).hexdigest()

"""The texts that clones of a shared log sign for each other, and when one is accepted.

Each is one line of JSON, and each is a stored format.
"""

import hashlib
from contextlib import suppress
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from cyclegate.config.formats import FORMAT, require_known
from cyclegate.errors import BadInput
from cyclegate.trust.changes import Oid

Verb = Literal["approve", "reject", "revise"]


class Signed(Struct, frozen=True):
    """A line of text, and an SSH signature over it and its line end."""

    text: str
    signature: str


class Request(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag="request"):
    """A decision that was made in a clone that doesn't write the log."""

    format: int = FORMAT
    verb: Verb
    cycle: str
    digest: str | None
    """The draft that was decided on. A proposal has none."""
    position: Oid
    """The latest commit of the log that the signer had seen."""
    name: str
    email: str
    note: str | None = None
    message: str | None = None
    tree: Oid | None = None
    """For a revision, the work with the signer's own edit."""
    branch: str | None = None
    """For an approval, a new branch to land on."""


class Endorsement(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag="endorsement"):
    """Says which cycles in a pushed log may be run."""

    format: int = FORMAT
    position: Oid
    cycles: tuple[str, ...]
    """The cycles that may continue from their state at ``position``, with the work they have."""
    definitions: tuple[str, ...]
    """The hashes of the definitions that may be built from the start."""


Kind = TypeVar("Kind", Request, Endorsement)


def text_of(statement: Request | Endorsement) -> str:
    """Return the line that is signed."""
    return msgspec.json.encode(statement).decode()


def parse(text: str, kind: type[Kind]) -> Kind:
    """Parse a signed text as this kind. The signature isn't checked here.

    Raises BadInput if the text is malformed, is of the other kind, or has a newer format.
    """
    data = text.encode(errors="replace")
    with suppress(msgspec.MsgspecError, ValueError, RecursionError):
        require_known(msgspec.json.decode(data, type=dict).get("format"), "It")
        return msgspec.json.decode(data, type=kind)
    raise BadInput(f"It isn't a valid {kind.__name__.lower()}.")


def objection(
    request: Request, *, is_signed: bool, position: int | None, decided: int, digest: str | None
) -> str | None:
    """Return why a request must be ignored, or None if it is accepted.

    Args:
        request: The request.
        is_signed: Whether a key that the policy lists has signed it.
        position: The number of the event that it names, or None if the log has no such event.
        decided: The number of the latest event in which a person decided on the cycle. Accepting a
            request logs such an event, so no request is accepted twice.
        digest: The digest of the cycle's latest draft, if it has one.
    """
    if not is_signed:
        return "it isn't signed by a key that the policy lists"
    if position is None:
        return "it was made on another log"
    if decided > position:
        return "the cycle has been decided on since, so it is a replay or out of date"
    if request.digest != digest:
        return "the draft has another digest now"
    return None


def says(text: str, **expected: object) -> bool:
    """Return whether a text is a valid request whose fields have the expected values."""
    try:
        request = parse(text, Request)
    except BadInput:
        return False
    return all(getattr(request, name) == value for name, value in expected.items())


def definition(template_id: str, registration: Struct) -> str:
    """Return the hash of a cycle's definition. All instances of a recurring cycle share one."""
    return hashlib.sha256(msgspec.json.encode([template_id, registration])).hexdigest()

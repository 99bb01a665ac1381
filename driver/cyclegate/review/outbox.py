"""Decisions made in a clone that only follows the log.

Such a clone can't log a decision, so it signs a request, which `sync --push` sends to the clone
that writes the log. ``intake`` is the receiving side.
"""

import hashlib
from pathlib import Path

from cyclegate.engine import admission, signatures, writer
from cyclegate.engine.project import Project
from cyclegate.errors import Refused
from cyclegate.git import history, parcels, refs, repository
from cyclegate.lifecycle.log import NotWriter
from cyclegate.lifecycle.status import Status
from cyclegate.trust import requests
from cyclegate.trust.requests import Request, Verb

OUTBOX = "refs/cyclegate-outbox/"


def add(
    project: Project, status: Status, verb: Verb, key: Path | None = None, **details: str | None
) -> Status:
    """Sign and store a request, replacing this person's earlier one. The status is unchanged."""
    position = project.log.ledger.tip
    if not (position and project.log_remote()):
        raise NotWriter
    if verb != "reject" and status.draft:
        _require_genuine(project, status)
    name, email = repository.identity(project.repo)
    request = Request(
        verb=verb,
        cycle=status.id,
        digest=last_draft_digest(status),
        position=position,
        name=name,
        email=email,
        **details,  # type: ignore[arg-type]
    )
    keys = writer.trusted_keys(project)
    signed = signatures.sign_text(project.repo, keys, requests.text_of(request), key)
    parcel = parcels.write(project.git, filter(None, [request.tree]), signed)
    person = hashlib.sha256(email.encode()).hexdigest()[:12]
    project.clear_locks()
    with project.log.exclusive():
        move = refs.Move(f"{OUTBOX}{status.id}/{person}", parcel)
        refs.move(project.repo, [move], why="cyclegate: request")
    return status


def pending(project: Project, status: Status) -> Request | None:
    """Return the decision on a cycle that this clone has signed, and not sent yet."""
    if not project.log.is_followed():
        return None
    unsent = parcels.under(project.git, f"{OUTBOX}{status.id}/").values()
    texts = (parcels.read(project.git, parcel).text for parcel in unsent)
    return next((requests.parse(text, Request) for text in texts), None)


def reminder(request: Request) -> str:
    return (
        f"Your request to {request.verb} {request.cycle} is signed. Run `cyclegate sync --push` "
        "to send it to the clone that writes the log."
    )


def last_draft_digest(status: Status) -> str | None:
    return status.decision.last_draft.draft.digest if status.decision.last_draft else None


def _require_genuine(project: Project, status: Status) -> None:
    """Refuse to sign unless the fetched draft really has the digest that the log claims."""
    if not history.has_all(project.git, sorted(status.needed_objects)):
        raise Refused(f"This clone lacks the draft of {status.id}. Run `cyclegate sync`.")
    if not admission.is_genuine(project, status):
        raise Refused(
            f"Nothing was signed: the draft of {status.id} isn't the change that its digest "
            "covers, so the fetched log is forged. Find out who pushed it.",
            code="digest-mismatch",
        )

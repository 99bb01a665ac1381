"""Verifies the requests that other clones have sent, and logs each as its signer's decision."""

from collections.abc import Iterator
from typing import NamedTuple

from cyclegate.engine import signatures, writer
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused, SetupError
from cyclegate.git import history, parcels
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import timeline
from cyclegate.lifecycle.status import Status
from cyclegate.review import approval, revising
from cyclegate.review.outbox import last_draft_digest
from cyclegate.text import one_line
from cyclegate.trust import requests
from cyclegate.trust.changes import Oid
from cyclegate.trust.requests import Request, Signed

_DECISIONS = (ev.Approve, ev.Reject, ev.Revise, ev.Undo, ev.Retry, ev.Replace, ev.Register)


class Receipt(NamedTuple):
    """What became of one request."""

    name: str
    parcel: Oid
    message: str
    """Empty if an earlier sync logged the request, but hasn't pushed the log yet."""
    is_ignored: bool = False
    is_settled: bool = True
    """False if a problem with this machine got in the way, so the request should be retried."""


def receive(project: Project) -> Iterator[Receipt]:
    """Apply the fetched requests. Approvals go last, so a rejection or revision beats them."""
    found = parcels.under(project.git, f"{writer.shared_refs(project)}requests/")
    texts = {name: parcels.read(project.git, parcel) for name, parcel in found.items()}
    for name in sorted(found, key=lambda name: requests.says(texts[name].text, verb="approve")):
        try:
            yield Receipt(name, found[name], _apply(project, texts[name]))
        except (BadInput, Refused, SetupError) as error:
            message = one_line(f"A request for {name.partition('/')[0]} was ignored. {error}")
            yield Receipt(name, found[name], message, True, not isinstance(error, SetupError))


def _apply(project: Project, signed: Signed) -> str:
    request = requests.parse(signed.text, Request)
    status = project.log.read()[request.cycle]
    decisions = [event for event in timeline(project.git, status) if isinstance(event, _DECISIONS)]
    pushed = project.log.place_of(project.log.fetched_tip()) or 0
    if any(event.seq > pushed and ev.request_in(event) == signed for event in decisions):
        return ""
    if why := requests.objection(
        request,
        is_signed=signatures.signer_of(signed, writer.trusted_keys(project)) is not None,
        position=project.log.place_of(request.position),
        decided=max((event.seq for event in decisions), default=status.opened),
        digest=last_draft_digest(status),
    ):
        raise Refused(f"It asks to {request.verb} it as {request.email}, but {why}.")
    project.clear_locks()
    if request.verb == "approve":
        approval.approve_request(project, status, request, signed)
    elif request.verb == "reject":
        event = ev.Reject(note=request.note or "", request=signed, actor=request.email)
        project.log.append(status.id, event, seen=status)
    else:
        _revise(project, status, request, signed)
    return one_line(f"{status.id}: logged the request of {request.email} to {request.verb} it.")


def _revise(project: Project, status: Status, request: Request, signed: Signed) -> None:
    work = revising.draft_to_revise(project, status, request.digest).work
    if request.tree and history.look_up(project.git, [f"{request.tree}^{{tree}}"]) == [None]:
        raise Refused("The edit that it refers to wasn't fetched.")
    edited = ev.Work(work.start, request.tree) if request.tree else None
    revision = revising.build_revision(status, work, edited, request.note)
    event = ev.Revise(
        revision=revision, message=request.message, request=signed, actor=request.email
    )
    revising.log_revision(project, status, event)

"""The writer's side of requests: verify each one that was fetched, and log it as its signer's."""

from collections.abc import Iterator
from typing import NamedTuple

from cyclegate.engine import signatures, writer
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused, SetupError
from cyclegate.git import history, parcels
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.status import Status
from cyclegate.review import approval, revising
from cyclegate.review.outbox import digest_of
from cyclegate.review.review import timeline
from cyclegate.text import one_line
from cyclegate.trust import requests
from cyclegate.trust.changes import Oid
from cyclegate.trust.requests import Request, Signed

_DECISIONS = (ev.Approve, ev.Reject, ev.Revise, ev.Undo, ev.Retry, ev.Replace, ev.Register)


class Outcome(NamedTuple):
    """What became of one request."""

    name: str
    parcel: Oid
    message: str
    """Empty if an earlier sync took the request, and hasn't pushed the log yet."""
    is_ignored: bool = False
    is_settled: bool = True
    """False if the fault is this machine's, so that the request should be tried again."""


def receive(project: Project) -> Iterator[Outcome]:
    """Take the fetched requests. If two people disagree, the one who doesn't approve prevails."""
    found = parcels.under(project.git, f"{writer.shared_refs(project)}requests/")
    texts = {name: parcels.read(project.git, parcel) for name, parcel in found.items()}
    for name in sorted(found, key=lambda name: requests.says(texts[name].text, verb="approve")):
        try:
            yield Outcome(name, found[name], _take(project, texts[name]))
        except (BadInput, Refused, SetupError) as error:
            message = one_line(f"A request for {name.partition('/')[0]} was ignored. {error}")
            yield Outcome(name, found[name], message, True, not isinstance(error, SetupError))


def _take(project: Project, signed: Signed) -> str:
    request = requests.parse(signed.text, Request)
    status = project.log.read()[request.cycle]
    decisions = [event for event in timeline(project, status) if isinstance(event, _DECISIONS)]
    pushed = project.log.place_of(project.log.fetched_tip()) or 0
    if any(event.seq > pushed and ev.request_in(event) == signed for event in decisions):
        return ""
    if why := requests.objection(
        request,
        is_signed=signatures.signer_of(signed, writer.trusted_keys(project)) is not None,
        position=project.log.place_of(request.position),
        decided=max((event.seq for event in decisions), default=status.opened),
        digest=digest_of(status),
    ):
        raise Refused(f"It asks to {request.verb} it as {request.email}, but {why}.")
    project.clear_locks()
    if request.verb == "approve":
        approval.approve_for(project, status, request, signed)
    elif request.verb == "reject":
        event = ev.Reject(note=request.note or "", request=signed, actor=request.email)
        project.log.append(status.id, event, seen=status)
    else:
        _revise(project, status, request, signed)
    return one_line(f"{status.id}: logged the request of {request.email} to {request.verb} it.")


def _revise(project: Project, status: Status, request: Request, signed: Signed) -> None:
    work = revising.last_draft(project, status, request.digest).work
    if request.tree and history.look_up(project.git, [f"{request.tree}^{{tree}}"]) == [None]:
        raise Refused("Its edit didn't arrive with it.")
    edited = ev.Work(work.start, request.tree) if request.tree else None
    revision = revising.revision_of(status, work, edited, request.note)
    event = ev.Revise(
        revision=revision, message=request.message, request=signed, actor=request.email
    )
    revising.send_back(project, status, event)

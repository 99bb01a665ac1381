"""The owner's approval, and the inbox of cycles that are waiting for a decision.

An approval names a draft by its digest, and no other content ever lands under it.
"""

from contextlib import ExitStack
from pathlib import Path

from cyclegate.config import limits
from cyclegate.engine import landing, queue, signatures
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused, SetupError
from cyclegate.git import repository
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.log import is_log
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.states import WORKING, State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.plugins import PLUGINS
from cyclegate.review import outbox
from cyclegate.text import well_formed
from cyclegate.trust.reasons import Code, reason
from cyclegate.trust.requests import Request, Signed


def standing_approval(status: Status) -> ev.Approval | None:
    """Return the approval that is logged for this cycle and hasn't landed yet."""
    under_way = status.state in (*WORKING, State.DRAFTED, State.APPROVED)
    return status.approval if under_way else None


def require_draft(status: Status) -> ev.Draft:
    if status.state is not State.DRAFTED or status.draft is None:
        raise WrongState(
            f"{status.id} is {status.state}, and only a draft can be approved. "
            f"See `cyclegate status {status.id}`."
        )
    return status.draft


def approve(
    project: Project,
    cycle_id: str,
    digest: str,
    *,
    wait: bool = True,
    to_branch: str | None = None,
    key: Path | None = None,
    signature: str | None = None,
    progress: Progress | None = None,
) -> Status:
    """Log the approval and, with ``wait``, land it. Raises unless it ends approved or landed.

    Where the policy lists keys, the approval carries ``signature``, or one made here: with ``key``,
    or else with git's signing key or the SSH agent.
    """
    status = project.log.read()[cycle_id]
    if project.log.is_followed():
        return _ask(project, status, digest, to_branch, key, signature)
    project.clear_locks()
    with ExitStack() as locks:
        if digest == status.last_digest:  # A run may be replaying this draft. Wait for it.
            locks.enter_context(project.driving(status.id, limits.LOCK_WAIT_SECONDS))
            before, status = status, project.log.read()[cycle_id]
            if status.landed and not before.landed:
                return status
        standing = standing_approval(status)
        if digest != (standing or require_draft(status)).digest:
            raise _another_digest(status)
        if standing is None or _has_lapsed(project, status):
            branch = standing.branch if standing and to_branch is None else to_branch
            approval = _approval(project, status, digest, branch, key, signature)
            status = _log(project, status, approval)
        elif to_branch not in (None, standing.branch):
            raise WrongState(f"{status.id} is approved already, to land on {status.lands_on}.")
    if wait:
        status = queue.land_in_turn(project, status.id, PLUGINS, progress or Progress())
        if status.state is not State.LANDED:
            raise _not_landed(status, digest)
    return status


def _ask(
    project: Project,
    status: Status,
    digest: str,
    to_branch: str | None,
    key: Path | None,
    signature: str | None,
) -> Status:
    """Ask the clone that writes the log to take an approval."""
    if digest != require_draft(status).digest:
        raise _another_digest(status)
    if signature is not None:
        raise BadInput("Another clone writes the log, so this one has to sign. Use --key.")
    if to_branch is not None:
        _require_branch_name(project, to_branch)
    return outbox.ask(project, status, "approve", key, branch=to_branch)


def approve_for(project: Project, status: Status, request: Request, signed: Signed) -> Status:
    """Log the approval in another clone's verified request. The next run lands it."""
    digest = require_draft(status).digest
    branch = _destination(project, status, request.branch)
    approval = ev.Approval(
        digest, request.name, request.email, branch, signed.signature, signed.text
    )
    return _log(project, status, approval)


def _destination(project: Project, status: Status, to_branch: str | None) -> str | None:
    """Return the new branch to land on, if any. Raises if the draft couldn't land."""
    if to_branch is not None:
        _require_branch_name(project, to_branch)
    elif project.remote(status.branch):
        to_branch = status.pull_branch
    landing.check(project, status, to_branch)
    return to_branch


def _has_lapsed(project: Project, status: Status) -> bool:
    """Whether the policy's keys have changed under an approval that waits to land."""
    if status.state is not State.APPROVED or status.intended or not status.approval:
        return False
    policy = project.rules(project.tip(status.branch)).policy
    return not signatures.is_signed(status.id, status.approval, policy)


def _approval(
    project: Project,
    status: Status,
    digest: str,
    to_branch: str | None,
    key: Path | None,
    signature: str | None,
) -> ev.Approval:
    name, email = repository.identity(project.repo)
    policy = project.rules(project.tip(status.branch)).policy
    approval = ev.Approval(digest, name, email, _destination(project, status, to_branch))
    return signatures.signed(project.repo, policy, status.id, approval, key, signature)


def _log(project: Project, status: Status, approval: ev.Approval) -> Status:
    if status.state is State.APPROVED:
        lapse = reason(Code.CONFLICT, "The policy's keys have changed since the approval.")
        status = project.log.append(status.id, ev.Return(reason=lapse), seen=status)[status.id]
    event = ev.Approve(approval=approval, actor=approval.email)
    return project.log.append(status.id, event, seen=status)[status.id]


def _require_branch_name(project: Project, name: str) -> None:
    answer = project.git.attempt("check-ref-format", "--branch", name)
    if answer.stdout.decode(errors="replace").strip() != name or well_formed(name) != name:
        raise BadInput(f"--to-branch: {name!r} can't be a branch's name. Give another.")
    if is_log("/".join(name.split("/")[:2])) or name == "cyclegate":
        raise BadInput(f"--to-branch: {name} is kept for the log. Give another name.")
    for other in project.repo.branches():
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise Refused(f"The branch {other} is in the way of {name}. Name another.")


def _another_digest(status: Status) -> Refused:
    return Refused(
        f"{status.id} wasn't landed: its draft has another digest, so it isn't the change that "
        f"you saw. Run `cyclegate review {status.id}`.",
        code="digest-mismatch",
    )


def _not_landed(status: Status, digest: str) -> Refused | SetupError:
    if status.draft and status.draft.digest != digest:
        return _another_digest(status)
    if status.reason is None:
        return Refused(f"{status.id} wasn't landed: it is {status.state} now. Run `cyclegate run`.")
    message = f"{status.id} wasn't landed, and is {status.state}. {status.reason.message}"
    if status.reason.code is Code.SETUP_ERROR:
        return SetupError(message)
    return Refused(message, code=status.reason.code)


def needs_owner(status: Status) -> bool:
    if status.state is State.DRAFTED:
        return status.approval is None  # With one, a replay is about to reaffirm it.
    return status.state in (State.PROPOSED, State.BLOCKED)


def inbox(ledger: Ledger) -> list[Status]:
    """Return the cycles that need a decision, in the order of their registration."""
    return list(filter(needs_owner, ledger.unfinished()))


def land(project: Project, cycle_id: str, progress: Progress) -> Status:
    """Finish an approval that was logged without waiting. Any other cycle is left as it is."""

    status = project.log.read()[cycle_id]
    standing = None if project.log.is_followed() else standing_approval(status)
    return approve(project, cycle_id, standing.digest, progress=progress) if standing else status

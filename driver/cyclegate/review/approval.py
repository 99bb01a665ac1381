"""Approving a draft. An approval names its digest, and no other content ever lands under it."""

from contextlib import ExitStack
from pathlib import Path

from cyclegate.config import limits, ssh_keys
from cyclegate.engine import landing, queue, signatures
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused, SetupError
from cyclegate.git import repository
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import is_log
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.states import WORKING, State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.plugins import PLUGINS
from cyclegate.review import outbox
from cyclegate.trust.reasons import Code, reason
from cyclegate.trust.requests import Request, Signed


def pending_approval(status: Status) -> ev.Approval | None:
    """Return the approval that is logged for this cycle and hasn't landed yet."""
    return status.approval if status.state in (*WORKING, State.DRAFTED, State.APPROVED) else None


def has_lapsed(project: Project, status: Status) -> bool:
    """Whether a pending approval no longer counts, because the policy's keys have changed."""
    if status.state is not State.APPROVED or status.landing.intended or not status.approval:
        return False
    policy = project.rules(project.tip(status.branch)).policy
    return not signatures.is_signed(status.id, status.approval, policy)


def expected_digest(status: Status) -> str:
    """Return the digest that ``approve`` accepts. Raises if there is nothing to approve."""
    return (pending_approval(status) or _require_draft(status)).digest


def signing_command(project: Project, status: Status) -> str | None:
    """Return the command that signs a draft's approval, if the policy requires a signature."""
    if status.state is not State.DRAFTED or status.approval:
        return None
    tip = project.target(status.branch)
    if not (tip and project.rules(tip).policy.approvals.keys):
        return None
    statement = ssh_keys.statement(status.id, expected_digest(status)).decode().strip()
    return f"echo {statement} | ssh-keygen -Y sign -n {ssh_keys.NAMESPACE} -f KEY"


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

    If the policy lists keys, the approval carries ``signature``. Without one it is signed here,
    with ``key``, git's signing key or the SSH agent. In a clone that only follows the log, the
    approval becomes a signed request instead.
    """
    status = project.log.read()[cycle_id]
    if to_branch is not None:
        _require_branch_name(project, to_branch)
    if project.log.is_followed():
        if digest != _require_draft(status).digest:
            raise _digest_mismatch(status)
        if signature is not None:
            raise BadInput("Another clone writes the log, so this one has to sign. Use --key.")
        return outbox.add(project, status, "approve", key, branch=to_branch)
    project.clear_locks()
    with ExitStack() as locks:
        if digest == status.decision.last_digest:  # A run may be replaying this draft. Wait for it.
            locks.enter_context(project.driving(status.id, limits.LOCK_WAIT_SECONDS))
            before, status = status, project.log.read()[cycle_id]
            if status.landing.commit and not before.landing.commit:
                return status
        if digest != expected_digest(status):
            raise _digest_mismatch(status)
        pending = pending_approval(status)
        if pending is None or has_lapsed(project, status):
            name, email = repository.identity(project.repo)
            policy = project.rules(project.tip(status.branch)).policy
            branch = pending.branch if pending and to_branch is None else to_branch
            unsigned = ev.Approval(digest, name, email, _destination(project, status, branch))
            approval = signatures.signed(project.repo, policy, status.id, unsigned, key, signature)
            status = _log_approval(project, status, approval)
        elif to_branch not in (None, pending.branch):
            raise WrongState(f"{status.id} is approved already, to land on {status.lands_on}.")
    if wait:
        status = queue.land_in_turn(project, status.id, PLUGINS, progress or Progress())
        is_next_step = status.approval is not None and status.waits_for_step
        if status.state is not State.LANDED and not is_next_step:
            raise _landing_error(status, digest)
    return status


def approve_request(project: Project, status: Status, request: Request, signed: Signed) -> Status:
    """Log the approval in another clone's verified request. The next run lands it."""
    digest = _require_draft(status).digest
    if request.branch is not None:
        _require_branch_name(project, request.branch)
    branch = _destination(project, status, request.branch)
    approval = ev.Approval(
        digest, request.name, request.email, branch, signed.signature, signed.text
    )
    return _log_approval(project, status, approval)


def land(project: Project, cycle_id: str, progress: Progress) -> Status:
    """Land a cycle that was approved without waiting. Any other cycle is left as it is."""
    status = project.log.read()[cycle_id]
    pending = None if project.log.is_followed() else pending_approval(status)
    return approve(project, cycle_id, pending.digest, progress=progress) if pending else status


def _require_draft(status: Status) -> ev.Draft:
    if status.state is not State.DRAFTED or status.draft is None:
        raise WrongState(
            f"{status.id} is {status.standing}, and only a draft can be approved. "
            f"See `cyclegate status {status.id}`."
        )
    return status.draft


def _destination(project: Project, status: Status, to_branch: str | None) -> str | None:
    """Return the new branch to land on, if any. Raises if the draft couldn't land."""
    if to_branch is None and project.remote(status.branch):
        to_branch = status.pull_branch
    landing.check(project, status, to_branch)
    return to_branch


def _log_approval(project: Project, status: Status, approval: ev.Approval) -> Status:
    if status.state is State.APPROVED:
        lapse = reason(Code.CONFLICT, "The policy's keys have changed since the approval.")
        status = project.log.append(status.id, ev.Return(reason=lapse), seen=status)[status.id]
    event = ev.Approve(approval=approval, actor=approval.email)
    return project.log.append(status.id, event, seen=status)[status.id]


def _require_branch_name(project: Project, name: str) -> None:
    checked = project.git.attempt("check-ref-format", "--branch", name)
    # Git expands shorthands such as @{-1}, so the name must also come back unchanged.
    if checked.status or checked.stdout.decode(errors="replace").strip() != name:
        raise BadInput(f"--to-branch: {name!r} isn't a valid branch name. Give another.")
    if is_log("/".join(name.split("/")[:2])) or name == "cyclegate":
        raise BadInput(f"--to-branch: {name} is reserved for the log. Give another name.")
    for other in project.repo.branches():
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise Refused(f"Git can't create {name} while the branch {other} exists. Name another.")


def _digest_mismatch(status: Status) -> Refused:
    return Refused(
        f"{status.id} wasn't landed: its draft has another digest, so it isn't the change that "
        f"you saw. Run `cyclegate review {status.id}`.",
        code="digest-mismatch",
    )


def _landing_error(status: Status, digest: str) -> Refused | SetupError:
    if status.draft and status.draft.digest != digest:
        return _digest_mismatch(status)
    if status.reason is None:
        return Refused(f"{status.id} wasn't landed: it is {status.state} now. Run `cyclegate run`.")
    message = f"{status.id} wasn't landed, and is {status.state}. {status.reason.message}"
    if status.reason.code is Code.SETUP_ERROR:
        return SetupError(message)
    return Refused(message, code=status.reason.code)

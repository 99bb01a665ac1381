"""The last step: an approved draft becomes the owner's commit on the branch.

The commit is logged as intended before anything is written, so that the next run can finish a
landing that was killed halfway.
"""

from cyclegate.engine import digests, signatures, stacks
from cyclegate.engine.context import CycleContext
from cyclegate.engine.project import Project
from cyclegate.errors import SetupError
from cyclegate.git import branch_update, history, refs, repository, trees
from cyclegate.git.branch_update import Landing
from cyclegate.git.worktrees import Obstructed, find_worktree
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.status import Status
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, reason


def land(context: CycleContext) -> ev.Event | None:
    """Move the branch to the approved draft, or finish a landing that was interrupted.

    Returns None if the work must first be checked on the target's tip: if that isn't the draft's
    base, or if its second run was made on top of drafts that haven't landed.
    """
    project, status = context.project, context.status
    with project.landing():
        if status.landing.intended and is_on_branch(project, status):
            return ev.Land(commit=status.landing.intended, branch=status.lands_on)
        if status.registration.on:
            project.log.read()  # The step under it may just have been sent back.
            if stacks.must_wait(project, status, stacks.footing_of(project, status)):
                return ev.Wait(waiting_for=(status.registration.on,))
        if context.tip() != status.base or not status.evidence.has_passed_alone:
            return None
        if not status.landing.intended and _is_outdated(project, status):
            return ev.Replay()
        try:
            signatures.require_signed(project, status)
        except signatures.Unsigned as error:
            return ev.Return(reason=reason(Code.CONFLICT, error.message))
        if not context.attended and repository.needs_a_person(project.repo):
            message = f"Signing the commit needs you. Run `cyclegate approve {status.id}`."
            return ev.Wait(reason=reason(Code.SETUP_ERROR, message))
        commit = _commit(context)
        try:
            has_moved = _move_branch(context, commit)
        except Obstructed as obstacle:
            why = reason(Code.CONFLICT, obstacle.message, obstacle.paths)
            # An interrupted landing may have half written the checkout, so it must be finished.
            return ev.Wait(reason=why) if status.landing.intended else ev.Return(reason=why)
        return ev.Land(commit=commit, branch=status.lands_on) if has_moved else None


def _is_outdated(project: Project, status: Status) -> bool:
    """Whether a draft must be made again although its base is the tip. It keeps its digest."""
    draft, registration = status.draft, status.registration
    assert draft
    if project.policy_commit and project.policy_commit != status.evidence.policy:
        return True  # The policy is on its own branch, and has changed since the checks ran.
    # Earlier releases staged a report's cycle file, which holds the report.
    return registration.reproduces and registration.file.path in trees.changed_paths(
        project.git, draft.base, draft.tree
    )


def is_on_branch(project: Project, status: Status) -> bool:
    """Whether an interrupted landing got as far as moving the branch."""
    tip = status.landing.intended and project.repo.tip(status.lands_on)
    return bool(
        status.landing.intended and tip and project.repo.is_ancestor(status.landing.intended, tip)
    )


def check(project: Project, status: Status, new_branch: str | None) -> None:
    """Raise Obstructed if the draft couldn't land now."""
    assert status.draft
    if new_branch:
        _require_free(project, status, new_branch)
    elif project.tip(status.branch) == status.draft.base:
        branch_update.check(project.repo, _landing(project, status, status.draft.commit))
    else:
        find_worktree(project.repo, status.branch)


def _require_free(project: Project, status: Status, branch: str) -> Oid | None:
    """Raise unless the branch is new, or has only this cycle's earlier commit. Returns its tip."""
    tip = project.repo.tip(branch)
    if tip and tip not in status.landing.earlier_commits:
        advice = "Rename it" if branch == status.pull_branch else "Name a new one"
        raise Obstructed(f"The branch {branch} exists already. {advice}.")
    if tip and find_worktree(project.repo, branch):
        raise Obstructed(f"The branch {branch} is checked out. Switch to another branch first.")
    return tip


def _landing(project: Project, status: Status, commit: Oid) -> Landing:
    assert status.draft and status.latest
    contained = [status.latest.work.tree]
    submitted = status.candidates.submitted
    if submitted and history.has_all(project.git, [submitted.tree]):  # Another clone may have it.
        contained.append(submitted.tree)
    if status.landing.intended:
        contained.append(status.landing.intended)
    return Landing(status.branch, status.draft.base, commit, contained)


def _move_branch(context: CycleContext, commit: Oid) -> bool:
    """Returns False if somebody else moved the branch first."""
    project, status = context.project, context.status

    def intend() -> None:
        if commit != status.landing.intended:
            context.journal.append(ev.Intend(commit=commit))

    if status.lands_on == status.branch:
        request = _landing(project, status, commit)
        return branch_update.land(
            project.repo, request, intend=intend, exclusive=project.log.exclusive
        )
    earlier = _require_free(project, status, status.lands_on)
    intend()
    with project.log.exclusive():
        create = refs.Move(f"refs/heads/{status.lands_on}", commit, earlier or refs.ABSENT)
        refs.move(project.repo, [create], why="cyclegate: land")
    return True


def commit_in_advance(context: CycleContext) -> Oid | None:
    """Write the commit that staged work would land as, unless signing it needs a person."""
    assert context.status.evidence.staged
    signatures.require_signed(context.project, context.status)
    if repository.needs_a_person(context.project.repo):
        return None
    return _write_commit(context, context.status.evidence.staged)


def _commit(context: CycleContext) -> Oid:
    """Return the commit to land. An earlier one is reused if it has the same tree and parent."""
    draft = context.status.draft
    assert draft
    for commit in filter(None, (context.commit, context.status.landing.intended)):
        if digests.is_commit_of(context.project.git, commit, draft):
            return commit
    return _write_commit(context, draft.tree)


def _write_commit(context: CycleContext, tree: Oid) -> Oid:
    """Commit a tree on the base in the approver's name, citing a log that has the approval."""
    repo, status = context.project.repo, context.status
    approval, anchor = status.approval, context.project.log.ledger.tip
    assert approval and anchor
    body, others = digests.message_of(context.terms)
    message = trailers.with_trailers(
        body, status.id, anchor, trailers.signed_off(others, approval.approver)
    )
    try:
        return repository.commit_as(
            repo, approval.name, approval.email, tree, context.terms.base, message
        )
    except SetupError as error:
        raise SetupError(f"The commit couldn't be written or signed: {error.message}") from None

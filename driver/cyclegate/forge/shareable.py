"""Decides which of a cycle's git objects go to ``forge.log_remote`` with the log.

Work is often refused because it holds what it shouldn't, such as a file of keys. So work leaves the
machine only if it is within its bounds, and no check and no person has objected to it. Earlier
attempts and failing output never leave.
"""

from cyclegate.config.patterns import allows
from cyclegate.engine.project import Project, cycle_of
from cyclegate.git import history, trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.trust.changes import Oid


def shareable_objects(project: Project, status: Status) -> set[Oid]:
    """Return what another clone needs in order to review the cycle or to go on with it."""
    if status.state in (State.WITHDRAWN, State.UNCHANGED):
        return set()
    if status.state is State.LANDED:
        version = status.decision.last_draft if status.awaits_merge else None
        return status.needed_objects.union(version.objects if version else ())
    if _has_doubtful_work(project, status):
        start = status.candidates.start
        return {*status.definition.objects, *([start.base, start.tree] if start else ())}
    # Findings quote the work, and those from before the latest may quote an attempt that failed.
    findings = status.decision.findings[-1:] if status.decision.blocked else ()
    return status.needed_objects.union(findings)


def _has_doubtful_work(project: Project, status: Status) -> bool:
    """Whether any work that the cycle would go on from is refused, or may yet be out of bounds."""
    if status.state in (State.FAILED, State.REJECTED, State.BUILT):
        return True
    if status.held and not status.approval:
        return True
    carried = status.candidates.carried
    is_trying_again = carried is not None and carried.is_kept
    if status.candidates.shelved or is_trying_again:
        return True
    waiting = [each.work for each in (carried, status.decision.revision) if each]
    waiting += status.decision.edits
    return not all(_is_harmless(project, status, work) for work in waiting)


def _is_harmless(project: Project, status: Status, work: ev.Work) -> bool:
    """Whether unchecked work touches only allowed paths, and starts from what is published."""
    git, latest = project.git, status.latest
    if work.tree in status.attempts.refused_trees or not history.has_all(
        git, [work.start, work.tree]
    ):
        return False
    if latest and latest.was_verified and latest.work == work:
        return True
    cycle = cycle_of(status.definition)
    own = (*cycle.allow, *status.registration.also_allow)
    allowed = (*own, *cycle.acceptance.written, *cycle.acceptance.tests)
    if not all(allows(allowed, path) for path in trees.changed_paths(git, work.start, work.tree)):
        return False
    # A submission starts from the owner's HEAD, which may have commits that were never pushed.
    if work != status.candidates.submitted:
        return True
    unpublished = trees.changed_paths(git, project.tip(status.branch), work.start)
    return unpublished <= set(status.definition.frozen_paths)

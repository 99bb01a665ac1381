"""When one cycle waits for another. Light enough for an idle tick."""

from cyclegate.core.changes import Oid, folders_above
from cyclegate.core.messages import CYCLE_TRAILER
from cyclegate.core.states import State
from cyclegate.core.status import Status
from cyclegate.effects.git import trees
from cyclegate.usecases.project import Project

_PAST_THE_GATE = (
    *(State.GATED, State.RECORDED, State.STAGED, State.VERIFIED),
    *(State.DRAFTED, State.APPROVED),
)


def unlanded(project: Project, status: Status) -> tuple[str, ...]:
    """Those of the cycle's ``after`` that aren't on its branch yet."""
    return tuple(
        name for name in status.registration.after if not _has_landed(project, name, status.branch)
    )


def _has_landed(project: Project, cycle_id: str, branch: str) -> bool:
    other = project.log.ledger.get(cycle_id)
    if other is None or other.state is not State.LANDED:
        return other is not None and other.state is State.UNCHANGED
    if other.lands_on == branch:
        return True
    # It went to another branch, and may have been merged, squashed or rebased since.
    trailer = f"--grep=^ *{CYCLE_TRAILER}: {cycle_id.replace('.', '[.]')}$"
    return bool(project.git.attempt("rev-list", "-1", trailer, f"refs/heads/{branch}", "--").stdout)


def may_hold(other: Status, status: Status) -> bool:
    """Of two cycles at ``bounded`` at once, the first to get there goes on."""
    is_gating = other.state is State.BOUNDED and not other.waiting_for and not other.delay
    ahead = other.state in _PAST_THE_GATE or (is_gating and other.seq < status.seq)
    return ahead and other.id != status.id and other.branch == status.branch


def holders(project: Project, status: Status) -> tuple[str, ...]:
    """The undecided cycles with which this one's work wouldn't merge."""
    others = [other for other in project.log.read().unfinished() if may_hold(other, status)]
    if not others:
        return ()
    assert status.work and status.base
    mine = _paths(project, status.base, status.work.tree)
    return tuple(other.id for other in others if _clashes(project, other, status.work.tree, mine))


def _paths(project: Project, old: Oid, new: Oid) -> set[str]:
    return {change.path for change in trees.changes(project.git, old, new)}


def _clashes(project: Project, other: Status, tree: Oid, mine: set[str]) -> bool:
    assert other.work and other.base
    theirs = _paths(project, other.base, other.work.tree)
    if not (_meets(mine, theirs) or _meets(theirs, mine)):
        return False
    old = trees.tree_of(project.git, other.base)
    return bool(trees.merge(project.git, old, other.work.tree, tree)[1])


def _meets(paths: set[str], others: set[str]) -> bool:
    return any(not others.isdisjoint([path, *folders_above(path)]) for path in paths)

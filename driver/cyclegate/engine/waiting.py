"""Why a cycle may have to wait: for other cycles, or for a back-off after a fault of the machine.

An idle tick calls these, so the module stays light. The back-off, and the tip that a waiting draft
last merged with, are kept in the state folder and not in the log: losing one only costs a try.
"""

import time
from contextlib import suppress
from pathlib import Path

from cyclegate.config import limits
from cyclegate.config.layout import LAYOUTS
from cyclegate.engine.messages import body_of
from cyclegate.engine.project import Project
from cyclegate.git import history, trees, union
from cyclegate.lifecycle.states import PAST_THE_GATE, State
from cyclegate.lifecycle.status import Status
from cyclegate.state_files import StateFile, keep, recall
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid, folders_above


class _Backoff(StateFile, frozen=True):
    since: float = 0
    seconds: float = 0
    tip: Oid | None = None


def _backoff_path(project: Project, cycle_id: str) -> Path:
    return project.repo.state / "backoff" / cycle_id


def lengthen_backoff(project: Project, status: Status) -> None:
    seconds = (
        2 * recall(_backoff_path(project, status.id), _Backoff).seconds
        or limits.BACKOFF_FIRST_SECONDS
    )
    tip = project.target(status.branch)
    backoff = _Backoff(time.time(), min(seconds, limits.BACKOFF_LONGEST_SECONDS), tip)
    with suppress(OSError):
        keep(_backoff_path(project, status.id), backoff)


def forget(project: Project, cycle_id: str) -> None:
    """Drop what is remembered about a cycle's waiting, because it has moved on."""
    for path in (_backoff_path(project, cycle_id), _merge_path(project, cycle_id)):
        with suppress(OSError):
            path.unlink()


def is_backing_off(project: Project, status: Status, tip: Oid | None) -> bool:
    """Whether it is too early to try again. A new commit may fix the fault, so it ends the wait."""
    backoff = recall(_backoff_path(project, status.id), _Backoff) if status.delay else _Backoff()
    return backoff.tip == tip and 0 <= time.time() - backoff.since < backoff.seconds


class _Merge(StateFile, frozen=True):
    draft: Oid | None = None
    tip: Oid | None = None


def _merge_path(project: Project, cycle_id: str) -> Path:
    return project.repo.state / "merges" / cycle_id


def note_merge(project: Project, status: Status, tip: Oid) -> None:
    """Remember that a draft keeps its digest on this tip, so that later ticks needn't merge it."""
    assert status.draft
    with suppress(OSError):
        keep(_merge_path(project, status.id), _Merge(status.draft.commit, tip))


def is_known_to_merge(project: Project, status: Status, tip: Oid | None) -> bool:
    if not status.draft or status.approval or tip == status.base:
        return False
    return recall(_merge_path(project, status.id), _Merge) == _Merge(status.draft.commit, tip)


def is_held(project: Project, status: Status) -> bool:
    """Whether the cycles that this one was last logged as waiting for are still in its way."""
    if not status.waiting_for:
        return False
    if status.state is State.REGISTERED:
        return unlanded(project, status) == status.waiting_for
    is_ahead = all(_may_hold(project.log.ledger[other], status) for other in status.waiting_for)
    return is_ahead and not _has_new_policy(project, status)


def _has_new_policy(project: Project, status: Status) -> bool:
    """Whether the policy has changed since the cycle's base. It may now allow the overlap."""
    base, tip = status.base, project.target(status.branch)
    if not base or not tip or tip == base:
        return False
    paths = [layout.policy for layout in LAYOUTS]
    return any(trees.read(project.git, base, p) != trees.read(project.git, tip, p) for p in paths)


def unlanded(project: Project, status: Status) -> tuple[str, ...]:
    """Return the ids in the cycle's ``after`` that aren't on its branch yet."""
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
    tip = project.target(branch)
    mentions = history.commits(project.git, "-F", f"--grep={cycle_id}", tip) if tip else ()
    return any(_contains(project, commit, other) for commit in mentions)


def _contains(project: Project, commit: history.Commit, landed: Status) -> bool:
    """Whether a commit is a cycle's own, or a copy that cites it and changes its files."""
    if commit.oid == landed.landed:
        return True
    cited = trailers.citations(commit.message)
    if not commit.parents or not any(each.cycle == landed.id and each.anchor for each in cited):
        return False
    assert landed.draft
    sides = (landed.draft.base, landed.draft.tree)
    is_known = None not in history.look_up(project.git, sides)
    if is_known and not _paths(project, *sides) <= _paths(project, commit.parents[0], commit.oid):
        return False

    def cited_body(citation: trailers.Citation) -> str:
        status = project.log.ledger.get(citation.cycle)
        return body_of(status) if status else ""

    return any(each.cycle == landed.id for each in trailers.unquoted(cited, cited_body))


def _may_hold(other: Status, status: Status) -> bool:
    """Whether ``other`` is ahead. Of two cycles at ``bounded``, the first to get there is."""
    is_gating = other.state is State.BOUNDED and not other.waiting_for and not other.delay
    ahead = other.state in PAST_THE_GATE or (is_gating and other.seq < status.seq)
    return ahead and other.id != status.id and other.branch == status.branch


def holders(project: Project, status: Status) -> tuple[str, ...]:
    """Return the cycles that must be decided before this one's work is checked."""
    assert status.base
    overlap = project.rules(status.base).policy.landing.overlap
    return conflicting(project, status) if overlap == "hold" else ()


def conflicting(project: Project, status: Status) -> tuple[str, ...]:
    """Return the undecided cycles whose work conflicts with this one's."""
    others = [other for other in project.log.read().unfinished() if _may_hold(other, status)]
    if not others:
        return ()
    assert status.work and status.base
    mine = _paths(project, status.base, status.work.tree)
    return tuple(other.id for other in others if _conflicts(project, other, status, mine))


def _paths(project: Project, old: Oid, new: Oid) -> set[str]:
    return {change.path for change in trees.changes(project.git, old, new)}


def _conflicts(project: Project, other: Status, status: Status, mine: set[str]) -> bool:
    assert other.work and other.base and status.work and status.base
    theirs = _paths(project, other.base, other.work.tree)
    if not (_overlaps(mine, theirs) or _overlaps(theirs, mine)):
        return False
    old = trees.tree_of(project.git, other.base)
    patterns = project.rules(status.base).policy.landing.union
    return bool(union.merge(project.git, old, other.work.tree, status.work.tree, patterns)[1])


def _overlaps(paths: set[str], others: set[str]) -> bool:
    return any(not others.isdisjoint([path, *folders_above(path)]) for path in paths)

"""Why a cycle may have to wait: for other cycles, or for a back-off after a fault of the machine.

An idle tick calls these, so the module stays light. The back-off, the tip that a waiting draft last
merged with, and the remote that a policy names are kept in the state folder and not in the log:
losing one only costs a try.
"""

import time
from contextlib import suppress
from pathlib import Path

from cyclegate.config import limits
from cyclegate.config.layout import LAYOUTS
from cyclegate.engine.project import Project
from cyclegate.git import trees
from cyclegate.lifecycle.states import PAST_THE_GATE, State
from cyclegate.lifecycle.status import Status
from cyclegate.state_files import StateFile, read_state, write_state
from cyclegate.trust.changes import Oid

_REMOTES_KEPT = 20


class _Backoff(StateFile, frozen=True):
    since: float = 0
    seconds: float = 0
    tip: Oid | None = None


def _backoff_path(project: Project, cycle_id: str) -> Path:
    return project.repo.state / "backoff" / cycle_id


def lengthen_backoff(project: Project, status: Status) -> None:
    path = _backoff_path(project, status.id)
    doubled = 2 * read_state(path, _Backoff).seconds or limits.BACKOFF_FIRST_SECONDS
    seconds, tip = min(doubled, limits.BACKOFF_LONGEST_SECONDS), project.target(status.branch)
    with suppress(OSError):
        write_state(path, _Backoff(time.time(), seconds, tip))


def forget(project: Project, cycle_id: str) -> None:
    """Delete a cycle's back-off and its remembered merge, because it has made progress."""
    for path in (_backoff_path(project, cycle_id), _merge_path(project, cycle_id)):
        with suppress(OSError):
            path.unlink()


def is_backing_off(project: Project, status: Status, tip: Oid | None) -> bool:
    """Whether it is too early to try again. A new commit may fix the fault, so it ends the wait."""
    path = _backoff_path(project, status.id)
    backoff = read_state(path, _Backoff) if status.delay else _Backoff()
    return backoff.tip == tip and 0 <= time.time() - backoff.since < backoff.seconds


class _Merge(StateFile, frozen=True):
    draft: Oid | None = None
    tip: Oid | None = None


def _merge_path(project: Project, cycle_id: str) -> Path:
    return project.repo.state / "merges" / cycle_id


def remember_merge(project: Project, status: Status, tip: Oid) -> None:
    """Remember that a draft keeps its digest on this tip, so that later ticks needn't merge it."""
    assert status.draft
    with suppress(OSError):
        write_state(_merge_path(project, status.id), _Merge(status.draft.commit, tip))


def is_known_to_merge(project: Project, status: Status, tip: Oid | None) -> bool:
    assert status.draft
    return read_state(_merge_path(project, status.id), _Merge) == _Merge(status.draft.commit, tip)


class _Remotes(StateFile, frozen=True):
    """Recent commits, each with the ``forge.remote`` of its policy."""

    pairs: tuple[tuple[Oid, str | None], ...] = ()


def expected_target(project: Project, branch: str) -> Oid | None:
    """Like ``Project.target``, but without parsing a policy that an earlier tick has parsed.

    Use it only to decide whether to drive a cycle. The steps read the policy for themselves.
    """
    commit = project.policy_commit or project.repo.tip(branch)
    if commit is None:
        return None
    path = project.repo.state / "remotes"
    remotes = dict(read_state(path, _Remotes).pairs)
    if commit not in remotes:
        remotes[commit] = project.remote(branch)
        with suppress(OSError):
            write_state(path, _Remotes(tuple(remotes.items())[-_REMOTES_KEPT:]))
    return project.target_on(remotes[commit], branch)


def is_waiting_for_others(project: Project, status: Status) -> bool:
    """Whether the cycles that this one was last logged as waiting for are still in its way."""
    if not status.waiting_for or status.waits_for_step:  # ``next_action`` knows about that step.
        return False
    if status.state is State.REGISTERED:
        return unlanded_prerequisites(project, status) == status.waiting_for
    are_ahead = all(is_ahead(project.log.ledger[other], status) for other in status.waiting_for)
    return are_ahead and not _has_new_policy(project, status)


def _has_new_policy(project: Project, status: Status) -> bool:
    """Whether the policy has changed since the cycle's base. It may now allow the overlap."""
    base, tip = status.base, project.target(status.branch)
    if not base or not tip or tip == base:
        return False
    paths = [layout.policy for layout in LAYOUTS]
    return any(trees.read(project.git, base, p) != trees.read(project.git, tip, p) for p in paths)


def unlanded_prerequisites(project: Project, status: Status) -> tuple[str, ...]:
    """Return the ids in the cycle's ``after`` that aren't on its branch yet."""
    return tuple(
        name for name in status.registration.after if not has_landed(project, name, status.branch)
    )


def has_landed(project: Project, cycle_id: str, branch: str) -> bool:
    """Whether a cycle's change is on a branch, by its own landing or by a merge."""
    other = project.log.ledger.get(cycle_id)
    if other is None or other.state is not State.LANDED:
        return other is not None and other.state is State.UNCHANGED
    if other.landing.is_reverted:
        return False
    is_merged = other.landing.pull and other.landing.pull.state == "merged"
    if other.lands_on == branch or (is_merged and other.branch == branch):
        return True
    from cyclegate.engine import merges  # Most idle ticks don't get this far.

    tip = project.target(branch)
    return bool(tip and merges.is_merged(project, other, tip))


def is_ahead(other: Status, status: Status) -> bool:
    """Whether ``other`` is ahead of this cycle. If both are ``bounded``, the earlier is ahead."""
    is_gating = other.state is State.BOUNDED and not other.waiting_for and not other.delay
    if other.waits_for_step:  # That step may be waiting for this cycle.
        return False
    ahead = other.state in PAST_THE_GATE or (is_gating and other.seq < status.seq)
    return ahead and other.id != status.id and other.branch == status.branch

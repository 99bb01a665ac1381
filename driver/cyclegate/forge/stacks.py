"""Keeps the pull requests of a stack on top of each other.

A step's pull request asks for a merge into the branch of the step under it, so that it shows only
its own change. When that step gets another commit, or is squashed into the target, the one above
is replayed. The next run checks it and commits it again, with its approval if its change is the
same, and the same pull request gets the new commit.
"""

from collections.abc import Sequence

from cyclegate.forge.context import Followed
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status


def bottom_up(statuses: Sequence[Status]) -> list[Status]:
    """Put each step after the one under it, so that one sync can pass a change up a stack."""
    remaining = {status.id: status for status in statuses}
    ordered: list[Status] = []
    for status in statuses:
        chain = []
        step = remaining.pop(status.id, None)
        while step:
            chain.append(step)
            step = remaining.pop(step.registration.on or "", None)
        ordered += reversed(chain)
    return ordered


def restack(cycle: Followed) -> None:
    """Replay an approved step, if what it was built on has been replaced or turned down."""
    if cycle.status.registration.on and _has_offer(cycle) and not _is_in_place(cycle):
        _replay(cycle)


def _has_offer(cycle: Followed) -> bool:
    status = cycle.status
    return status.awaits_merge and status.has_standing_draft and not cycle.is_foreign


def _is_in_place(cycle: Followed) -> bool:
    draft, step, target = cycle.status.draft, cycle.step, cycle.target
    assert draft
    if step:
        return step.has_standing_draft and step.landing.commit == draft.base
    return target is None or cycle.project.repo.is_ancestor(draft.base, target)


def _replay(cycle: Followed) -> None:
    cycle.log(ev.Replay())
    step = cycle.status.registration.on
    cycle.link.say(f"{cycle.status.id} will be checked again, to follow the step under it, {step}.")


def is_stranded(cycle: Followed) -> bool:
    """Whether the step under it was turned down. Merging this one would carry that step in."""
    step = cycle.step
    if step is None:
        return False
    pull = step.landing.pull
    is_undone = pull is not None and pull.state in ("closed", "reverted")
    return is_undone or step.state is State.WITHDRAWN


def take_closing(cycle: Followed) -> None:
    """Decide whether a step goes on, now that its pull request has been closed.

    A forge may close it only because its base branch was deleted, and then it needs a new one. If
    a person closed it, a replay that is under way mustn't open another.
    """
    status, found = cycle.status, cycle.found
    has_lost_base = found and found.state == "closed" and cycle.link.tip(found.base) is None
    if has_lost_base or is_stranded(cycle):
        if _has_offer(cycle):
            _replay(cycle)
        return
    pull, published = status.landing.pull, status.landing.published
    is_replaying = status.approval is not None and status.landing.commit is None
    if is_replaying and pull and published and published.approval:
        cycle.log(ev.Accept(commit=pull.commit, approval=published.approval))

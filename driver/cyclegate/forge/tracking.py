"""Logs the state of a cycle's pull request, and takes a review or a merge as an approval.

The target's history is trusted over the forge's API: a merge counts only once the fetched target
has it. Who reviewed or merged is the forge's word, and the log says so.
"""

from collections.abc import Sequence
from typing import Literal

from cyclegate.engine import merges
from cyclegate.forge import stacks, teammates
from cyclegate.forge.clients.base import Check, CheckState, PullRequest
from cyclegate.forge.context import Followed
from cyclegate.git import history
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.situation import situation
from cyclegate.lifecycle.states import WORKING, State
from cyclegate.lifecycle.values import replace


class NotFetched(Exception):
    """The forge has merged a pull request since the fetch. The next sync takes it from there."""


def follow(cycle: Followed, pull: ev.Pull) -> None:
    """Log a pull request's state, if it has changed."""
    if pull != cycle.status.landing.pull:
        cycle.log(ev.Follow(pull=pull))
        if pull.state != "pushed":
            cycle.link.say(situation(cycle.status).text)


def follow_end(cycle: Followed, known: ev.Pull, state: Literal["merged", "closed"]) -> None:
    """Log that a pull request is no longer open, and so has no checks or conflicts."""
    follow(cycle, ev.Pull(state, known.commit, known.number, known.url))


def notice_merge(cycle: Followed) -> None:
    """Log it if the target has the cycle's approved change. This needs only git."""
    project, status, target = cycle.project, cycle.status, cycle.target
    published, pull, commit = status.landing.published, status.landing.pull, status.landing.commit
    if not target:
        return
    if commit:
        if status.awaits_merge and merges.is_merged(project, status, target):
            follow_end(cycle, pull or ev.Pull("merged", commit), "merged")
    elif pull and published and published.approval:
        # The cycle is being revised, but the commit in its pull request is still approved.
        draft = published.version.draft
        if merges.has_change(project, status, draft, pull.commit, target):
            _accept(cycle, published.approval)
            follow_end(cycle, pull, "merged")


def refresh(cycle: Followed) -> None:
    """Log what has happened to the pull request. Raises NotFetched if it is too soon to tell."""
    _notice_push(cycle)
    known, client = cycle.status.landing.pull, cycle.link.client
    if known is None or known.was_merged or (known.state == "closed" and not cycle.head):
        return
    if client is None:
        if cycle.head:
            follow(cycle, _open(cycle, known))
        else:
            _take_closing(cycle, known)
        return
    if not known.number:
        branch, commits = cycle.status.pull_branch, {known.commit, cycle.head or known.commit}
        number = client.find_pull(branch, commits)
        cycle.found = next(iter(client.pulls([number])), None) if number else None
    if (found := cycle.found) is None:
        return
    known = replace(known, number=found.number, url=found.url)
    if found.state == "open":
        follow(cycle, _open(cycle, known))
    elif found.state == "merged" and found.base == cycle.status.branch:
        _take_merge(cycle, known, found)
    else:
        _take_closing(cycle, known)


def _notice_push(cycle: Followed) -> None:
    """Log a commit that was pushed by hand, or by a sync that was killed before it could."""
    known, commit = cycle.status.landing.pull, cycle.commit
    if commit is None or (known and known.commit == commit):
        return
    if commit not in (cycle.head, cycle.found and cycle.found.head):
        return
    if known and known.state == "open":
        follow(cycle, ev.Pull("open", commit, known.number, known.url))
    else:
        follow(cycle, ev.Pull("pushed", commit))


def _open(cycle: Followed, known: ev.Pull) -> ev.Pull:
    head, base, found = cycle.head, cycle.base_tip, cycle.found
    # Git is asked about conflicts, because a forge takes its time to work them out.
    conflicts = bool(head and base and not history.merged(cycle.project.git, head, base))
    checks = _overall(found.checks) if found and found.head == head else None
    return replace(known, state="open", checks=checks, conflicts=conflicts)


def _overall(checks: Sequence[Check]) -> CheckState | None:
    states = {check.state for check in checks}
    if "failing" in states:
        return "failing"
    if "pending" in states:
        return "pending"
    return "passing" if states else None


def _take_closing(cycle: Followed, known: ev.Pull) -> None:
    """Closing the pull request of a draft rejects it, or the next draft would open another."""
    if known.state != "closed" and cycle.status.registration.on:
        stacks.take_closing(cycle)
    if known.state != "closed" and cycle.is_reviewed_on_forge:
        if cycle.status.state in WORKING:
            return  # Only a finished draft can be rejected.
        if cycle.status.state is State.DRAFTED:
            cycle.log(ev.Reject(note=f"Pull request #{known.number} was closed."))
    follow_end(cycle, known, "closed")


def _take_merge(cycle: Followed, known: ev.Pull, found: PullRequest) -> None:
    merged, target = found.merged_as or found.head, cycle.target
    is_here = history.has_all(cycle.project.git, [merged])
    if not (target and is_here and cycle.project.repo.is_ancestor(merged, target)):
        raise NotFetched
    status, published = cycle.status, cycle.status.landing.published
    if status.landing.commit:
        # If a later commit has been approved since, that one needs a pull request of its own.
        if known.commit == status.landing.commit:
            follow_end(cycle, known, "merged")
        else:
            follow_end(cycle, known, "closed")
    elif approval := (published and published.approval) or _approval_by_merge(cycle, found):
        follow(cycle, known)
        _accept(cycle, approval)
        follow_end(cycle, known, "merged")
    elif cycle.is_reviewed_on_forge:
        note = (
            f"Pull request #{known.number} was merged, but no maintainer approved a verified "
            "commit of it. The audit will report that."
        )
        if status.state is not State.WITHDRAWN:
            cycle.log(ev.Withdraw(note=note))
        cycle.link.warn(f"{status.id}: {note}")
        follow_end(cycle, known, "merged")
    else:  # A revision voided the approval, as the audit will report.
        follow_end(cycle, known, "closed")


def _approval_by_merge(cycle: Followed, found: PullRequest) -> ev.Approval | None:
    """Return the approval for a pull request that was merged before any was logged."""
    if not (cycle.is_reviewed_on_forge and cycle.status.landing.published):
        return None
    if not teammates.was_merged_unchanged(cycle, found):
        return None
    if found.merged_by in cycle.link.maintainers:
        return replace(_forge_approval(cycle, found.merged_by), forge="merge")
    return _approval_by_review(cycle, found)


def _approval_by_review(cycle: Followed, found: PullRequest) -> ev.Approval | None:
    pull = cycle.status.landing.pull
    assert pull
    comments = cycle.link.read_pull(found).comments
    review = cycle.link.maintainers.approval(comments, pull.commit)
    return _forge_approval(cycle, review.author) if review else None


def take_review(cycle: Followed) -> None:
    """Log a maintainer's approving review of a published draft as its approval."""
    status, pull = cycle.status, cycle.status.landing.pull
    if not (status.state is State.DRAFTED and cycle.found and pull and pull.state == "open"):
        return
    if pull.commit == cycle.commit and (approval := _approval_by_review(cycle, cycle.found)):
        _accept(cycle, approval)


def _forge_approval(cycle: Followed, login: str) -> ev.Approval:
    status = cycle.status
    assert status.landing.published
    digest = status.landing.published.version.draft.digest
    return ev.Approval(digest, login, "", status.pull_branch, forge="review")


def _accept(cycle: Followed, approval: ev.Approval) -> None:
    pull = cycle.status.landing.pull
    assert pull
    actor = approval.name if approval.forge else ""
    cycle.log(ev.Accept(commit=pull.commit, approval=approval, actor=actor))
    if approval.forge:
        cycle.link.say(f"{cycle.status.id}: {approval.name}'s {approval.forge} approves it.")

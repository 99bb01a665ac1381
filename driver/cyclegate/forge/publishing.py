"""Everything that `sync --push` writes for a cycle: its branch, its pull request and its comment.

The forge's state is read before anything is sent, and is logged afterwards. So if a sync fails
halfway, the next one finishes the job, and nothing is opened or posted twice.
"""

from cyclegate.engine import admission
from cyclegate.errors import Refused
from cyclegate.forge import remotes, stacks, teammates, texts, tracking
from cyclegate.forge.clients.base import PullRequest
from cyclegate.forge.context import Followed
from cyclegate.git.refs import Move
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import State
from cyclegate.review.review import review
from cyclegate.trust.changes import Oid
from cyclegate.trust.conversations import Comment

_NEED_A_LOCAL_APPROVAL = ("ci", "dependencies", "submodules")
"""With one of these concerns, publishing a draft would let it choose what the forge's CI runs."""


def publish(cycle: Followed) -> None:
    """Push a commit that hasn't been published, and open, update or close its pull request."""
    status, client = cycle.status, cycle.link.client
    commit, known = cycle.commit, status.landing.pull
    if status.state is State.WITHDRAWN or stacks.is_stranded(cycle):
        _close(cycle)
        return
    if commit is None:
        return
    if known and known.commit == commit and known.state != "pushed":
        _correct_base(cycle)
        return
    if cycle.found and cycle.found.state != "open" and known and known.state == "open":
        return  # Its closing has yet to be logged.
    if status.awaits_merge:
        admission.require_publishable(cycle.project, status)
    elif not _may_publish_unread(cycle):
        return
    if known is None or known.commit != commit:
        _replace_commit(cycle, commit)
    if client and cycle.status.landing.pull == ev.Pull("pushed", commit):
        number, url = client.open_pull(status.pull_branch, texts.pull_request(cycle))
        tracking.follow(cycle, ev.Pull("open", commit, number, url))


def _correct_base(cycle: Followed) -> None:
    """Move a step's pull request, as when the step under it was merged without a squash."""
    link, found = cycle.link, _own_open_pull(cycle)
    if link.client and found and cycle.status.registration.on and found.base != cycle.base_branch:
        link.client.update_pull(found.number, texts.pull_request(cycle))
        link.say(f"{cycle.status.id}: moved pull request #{found.number} to {cycle.base_branch}.")


def _may_publish_unread(cycle: Followed) -> bool:
    if cycle.is_foreign:
        return False
    shown = review(cycle.project, cycle.status.id)
    kinds = {concern.kind for concern in shown.second_look}
    return shown.diff is not None and kinds.isdisjoint(_NEED_A_LOCAL_APPROVAL)


def _replace_commit(cycle: Followed, commit: Oid) -> None:
    link, status, known, head = cycle.link, cycle.status, cycle.status.landing.pull, cycle.head
    _require_pushable(cycle)
    pushed = ev.Pull("pushed" if link.client else "open", commit)
    if link.client and known and known.number and known.state == "open":
        # This comes first, because the next sync can tell whether the push happened.
        link.client.update_pull(known.number, texts.pull_request(cycle))
        pushed = ev.Pull("open", commit, known.number, known.url)
    move = Move(f"refs/heads/{status.pull_branch}", commit, head)
    remotes.upload_lfs_content(cycle.project.repo, link.settings.remote, [commit])
    remotes.push(cycle.project.repo, link.settings.remote, [move])
    link.say(f"Pushed {status.pull_branch} to {link.settings.remote}, at {commit[:12]}.")
    tracking.follow(cycle, pushed)


def _require_pushable(cycle: Followed) -> None:
    status, remote = cycle.status, cycle.link.settings.remote
    assert status.draft
    if head := teammates.unadopted(cycle):
        raise Refused(
            f"{status.id} wasn't pushed: {remote}/{status.pull_branch} is at {head[:12]}, whose "
            "change isn't part of the cycle. Save what you need from that branch, delete it, and "
            "run `cyclegate sync --push`.",
            code="foreign-commit",
        )
    if step := cycle.step:
        if not (step.landing.pull and step.landing.pull.commit == status.draft.base):
            raise Refused(
                f"{status.id} wasn't pushed: it would publish the step under it, which isn't on "
                f"{remote}/{step.pull_branch}. See `cyclegate status {step.id}`.",
                code="unpublished-base",
            )
    elif not (cycle.target and cycle.project.repo.is_ancestor(status.draft.base, cycle.target)):
        raise Refused(
            f"{status.id} wasn't pushed: it is based on commits that {remote}/{status.branch} "
            "doesn't have, and they would be published with it. Run "
            f"`cyclegate revise {status.id} --message TEXT` to draft it on the remote's tip.",
            code="unpublished-base",
        )


def _close(cycle: Followed) -> None:
    pull, client, found = cycle.status.landing.pull, cycle.link.client, _own_open_pull(cycle)
    if client and pull and found:
        client.close_pull(found.number)
        tracking.follow_end(cycle, pull, "closed")


def _own_open_pull(cycle: Followed) -> PullRequest | None:
    """A fetched log could name anybody's pull request, so it must be on the cycle's own branch."""
    found = cycle.found
    if found and found.state == "open" and found.head == cycle.head:
        return found
    return None


def reply(cycle: Followed) -> None:
    """Post the agent's question or the cause of a failure on the issue, and keep it up to date."""
    link, issue = cycle.link, cycle.issue
    if not (link.client and issue and cycle.is_labelled) or cycle.is_foreign:
        return
    text, posted = texts.issue_comment(cycle.status), _own_comment(cycle)
    if posted is None:
        if not texts.needs_a_reply(cycle.status):
            return
        link.conversations.forget(link.name_of(issue))  # A killed sync may have posted it.
        posted = _own_comment(cycle)
    if posted and posted.text.split() == text.split():
        return
    link.conversations.forget(link.name_of(issue))
    comment_id = posted.id.removeprefix("comment-") if posted else None
    link.client.write_comment(issue.number, comment_id, text)
    link.say(f"{cycle.status.id}: {'updated the' if posted else 'wrote a'} comment on its issue.")


def _own_comment(cycle: Followed) -> Comment | None:
    assert cycle.issue
    comments = cycle.link.read_issue(cycle.issue).comments
    return next((comment for comment in comments if comment.is_own), None)

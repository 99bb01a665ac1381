"""Turns labelled issues into cycles, and keeps each cycle in step with its issue."""

from datetime import datetime
from typing import NamedTuple

from cyclegate.backlog import registration
from cyclegate.forge.clients.base import Issue
from cyclegate.forge.context import Followed, Link
from cyclegate.forge.issue_reports import (
    define,
    has_no_draft,
    redefinition,
    text_of,
    with_comments,
    without_comments,
)
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import FINISHED, State
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.review import comments
from cyclegate.text import one_line
from cyclegate.trust.conversations import Comment, Conversation, Moment

# A maintainer labels an issue


def take(link: Link, issue: Issue, known: Status | None) -> None:
    """Add a labelled issue, if a maintainer stands behind its label and its text."""
    if known and not _has_ended(known):
        return
    conversation, maintainers = link.read_issue(issue), link.maintainers
    handled = _handled_before_restart(link, known, conversation) if known else []
    if handled is None:
        return
    if maintainers.labelled_at(issue.author, conversation.labellings) is None:
        _pass_over(link, issue, "no maintainer applied its label, or wrote it")
        return
    spoke_at = _last_spoke(link, issue, conversation)
    if not maintainers.vouch_for_edits(conversation, spoke_at, is_first_reading=True):
        cause = "it has changed since it was labelled. Read it, and comment `/cyclegate retry`"
        _pass_over(link, issue, cause)
        return
    said = maintainers.vouched(conversation.comments, spoke_at)
    text, quoted = with_comments(text_of(issue), said)
    project, source = link.project, ev.Issue(issue.number, is_labelled=True)
    cycle_id, defined = define(project, project.home_branch, source, text)
    labeller = conversation.labellings[-1].by
    event = ev.Register(
        registration=defined,
        actor=labeller if labeller in maintainers else issue.author,
        handles=tuple(dict.fromkeys([*handled, *(comment.id for comment in quoted)])),
    )
    registration.open_cycle(project, cycle_id, event)
    words = comments.whose([issue.author, *(comment.author for comment in quoted)])
    link.say(f"Added #{issue.number} as {cycle_id}: {one_line(defined.title)}. {words}")


def _has_ended(status: Status) -> bool:
    """Whether only a new cycle can do more. An issue may be reopened after its fix was merged."""
    pull = status.landing.pull
    return status.state is State.WITHDRAWN or (pull is not None and pull.state == "merged")


def _handled_before_restart(
    link: Link, ended: Status, conversation: Conversation
) -> list[str] | None:
    """Return the ids that a new cycle mustn't act on, or None if nobody has asked for one."""
    handled = list(ended.landing.handled)
    for command in link.maintainers.commands(conversation.comments):
        if command.comment.id in handled:
            continue
        if command.verb == "retry" and not command.flaw:
            return handled
        handled.append(command.comment.id)
    return None


def _pass_over(link: Link, issue: Issue, cause: str) -> None:
    if link.name_of(issue) in link.conversations.fresh:  # Don't say it again at every sync.
        link.warn(f"#{issue.number} wasn't added: {cause}.")


def _last_spoke(link: Link, issue: Issue, conversation: Conversation) -> Moment | None:
    """Return when a maintainer last labelled an issue, or gave a command on it."""
    commands = link.maintainers.commands(conversation.comments)
    moments = [command.comment.at for command in commands if not command.flaw]
    if labelled := link.maintainers.labelled_at(issue.author, conversation.labellings):
        moments.append(labelled)
    return max(moments, default=None)


# The issue changes


def withdraw_if_closed(cycle: Followed) -> None:
    status, issue = cycle.status, cycle.issue
    if not (issue and issue.closed) or (status.state in FINISHED and not status.awaits_merge):
        return
    # After a revert, the issue is still closed by the first merge.
    reverted_at = status.landing.reverted_at
    if reverted_at and issue.closed < datetime.fromisoformat(reverted_at).timestamp() + 1:
        return
    cycle.log(ev.Withdraw(note=f"Issue #{issue.number} was closed."))
    cycle.link.say(f"{status.id} is withdrawn, because issue #{issue.number} was closed.")


class Reading(NamedTuple):
    """As much of an issue as a maintainer has vouched for."""

    text: str
    quoted: list[Comment]
    is_edited: bool
    """Whether its own text, without the comments, differs from the cycle's."""


def update(cycle: Followed) -> None:
    """Take up an edit of a labelled issue. Until work begins, take up new comments too."""
    if not can_update(cycle) or cycle.is_foreign:
        return
    assert cycle.issue
    spoke_at = _last_spoke(cycle.link, cycle.issue, cycle.link.read_issue(cycle.issue))
    reading = reread(cycle, spoke_at, is_first_reading=False)
    new = tuple(comment.id for comment in reading.quoted if not cycle.has_handled(comment.id))
    has_begun = cycle.status.attempts.total or cycle.status.state is State.FAILED
    if reading.is_edited or (new and not has_begun):
        cycle.log(replace(redefinition(cycle.project, cycle.status, reading.text), handles=new))
        words = comments.whose([cycle.issue.author, *(each.author for each in reading.quoted)])
        cycle.link.say(f"{cycle.status.id} is updated from its issue. {words}")


def can_update(cycle: Followed) -> bool:
    return cycle.issue is not None and cycle.is_labelled and has_no_draft(cycle.status)


def reread(cycle: Followed, spoke_at: Moment | None, *, is_first_reading: bool) -> Reading:
    """Read a cycle's issue again. An edit that nobody has vouched for leaves the text as it was."""
    assert cycle.issue
    conversation, maintainers = cycle.link.read_issue(cycle.issue), cycle.link.maintainers
    own_text = before = without_comments(cycle.status)
    if conversation.edits and maintainers.vouch_for_edits(
        conversation, spoke_at, is_first_reading=is_first_reading
    ):
        own_text = text_of(cycle.issue)
    text, quoted = with_comments(own_text, maintainers.vouched(conversation.comments, spoke_at))
    return Reading(text, quoted, is_edited=own_text != before)

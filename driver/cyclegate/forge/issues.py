"""Turns a forge's issues into cycles, and keeps each cycle in step with its issue."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from cyclegate.backlog import registration, reports
from cyclegate.backlog.reports import Added
from cyclegate.config import limits
from cyclegate.engine import writer
from cyclegate.engine.project import Project, cycle_of
from cyclegate.errors import BadInput
from cyclegate.forge.clients import connect
from cyclegate.forge.clients.base import Issue
from cyclegate.forge.context import Followed, Link
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import person
from cyclegate.lifecycle.states import FINISHED, State
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.review import comments
from cyclegate.text import listed, one_line
from cyclegate.trust.conversations import Comment, Conversation, Moment, worth_reading

_COMMENTS = "\n\n## Comments on the issue\n\n"


def cycles_by_issue(project: Project) -> dict[int, Status]:
    """Return the latest cycle for each issue."""
    found = {}
    for status in sorted(project.log.read().everything(), key=lambda status: status.opened):
        name, _, number = status.id.partition("-")
        if status.registration.issue:
            found[status.registration.issue.number] = status
        elif name == "issue" and number.isdecimal():  # Before format 3, only the id named it.
            found[int(number)] = status
    return found


# The owner adds an issue


def add(
    project: Project,
    branch: str | None,
    numbers: Collection[int],
    labels: Collection[str],
    *,
    no_test: bool,
) -> list[Added]:
    """Add issues for `add`. One that is named again updates its cycle, if that has no draft."""
    branch, _ = registration.target(project, branch)
    forge = project.forge(branch)
    client = connect(project.repo, forge) if forge else None
    if client is None:
        raise BadInput(
            "Nothing was added: --issue and --label need [forge] with a preset in the policy.",
            code="no-forge",
        )
    named = {issue.number: issue for issue in client.issues(list(numbers))}
    if missing := [f"#{number}" for number in numbers if number not in named]:
        raise BadInput(f"Nothing was added: the repository has no issue {listed(missing)}.")
    known = cycles_by_issue(project)
    labelled = sorted(issue for label in labels for issue in client.labelled(label))
    new = {issue.number: issue for issue in labelled if issue.number not in known}
    added = []
    for issue in (named | new).values():
        said = client.read_issue(issue, None).comments
        added.append(
            _add_one(project, branch, issue, said, known.get(issue.number), no_test=no_test)
        )
    return added


def _add_one(
    project: Project,
    branch: str,
    issue: Issue,
    said: Sequence[Comment],
    known: Status | None,
    *,
    no_test: bool,
) -> Added:
    text, _ = _report(_own_text(issue), worth_reading(said))
    actor, handles = person(project.repo), tuple(comment.id for comment in said)
    if known is None or known.branch != branch or known.state is State.WITHDRAWN:
        cycle_id, defined = _define(project, branch, ev.Issue(issue.number), text)
        defined = replace(defined, no_test=no_test)
        writer.take_over(project)
        event = ev.Register(registration=defined, actor=actor, handles=handles)
        return Added(registration.open_cycle(project, cycle_id, event), is_new=True)
    if _has_no_draft(known) and text != cycle_of(known.definition).goal:
        update = replace(redefinition(project, known, text), actor=actor)
        known = registration.redefine(project, known.id, update, seen=known)
    return Added(known, is_new=False)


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
    text, quoted = _report(_own_text(issue), maintainers.vouched(conversation.comments, spoke_at))
    project, source = link.project, ev.Issue(issue.number, is_labelled=True)
    cycle_id, defined = _define(project, project.home_branch, source, text)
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
    return cycle.issue is not None and cycle.is_labelled and _has_no_draft(cycle.status)


def reread(cycle: Followed, spoke_at: Moment | None, *, is_first_reading: bool) -> Reading:
    """Read a cycle's issue again. An edit that nobody has vouched for leaves the text as it was."""
    assert cycle.issue
    conversation, maintainers = cycle.link.read_issue(cycle.issue), cycle.link.maintainers
    own_text = before = cycle_of(cycle.status.definition).goal.partition(_COMMENTS)[0]
    if conversation.edits and maintainers.vouch_for_edits(
        conversation, spoke_at, is_first_reading=is_first_reading
    ):
        own_text = _own_text(cycle.issue)
    text, quoted = _report(own_text, maintainers.vouched(conversation.comments, spoke_at))
    return Reading(text, quoted, is_edited=own_text != before)


def _has_no_draft(status: Status) -> bool:
    return status.decision.last_draft is None and status.state not in FINISHED


# An issue as a report


def _own_text(issue: Issue) -> str:
    body = issue.body.replace(_COMMENTS.strip(), "Comments")  # That heading marks where it ends.
    text = f"{' '.join(issue.title.split())}\n\n{body}"
    return text[: limits.BUG_REPORT_BYTES // 2].strip()


def _report(own_text: str, said: Sequence[Comment]) -> tuple[str, list[Comment]]:
    """Return an issue's text with as many of these comments as fit, and those comments."""
    quotes, quoted = comments.quote_all(said, limits.BUG_REPORT_BYTES // 4)
    return f"{own_text}{_COMMENTS}{quotes}" if quoted else own_text, quoted


def _define(
    project: Project, branch: str, issue: ev.Issue | None, text: str, cycle_id: str | None = None
) -> tuple[str, ev.Registration]:
    """Return the id and the registration of a cycle for a report, under the policy's backlog."""
    name = cycle_id or f"issue-{issue.number if issue else ''}"
    report = reports.Report(name, text, text.partition("\n")[0])
    source = reports.cycle_file(project, report, reports.policy_with_backlog(project, branch))
    source = source._replace(id=cycle_id or source.id)
    prepared = registration.prepare(project, source, branch)
    return source.id, replace(prepared.registration, issue=issue)


def redefinition(project: Project, status: Status, text: str) -> ev.Replace:
    """Return the event that starts a cycle again from a new text, and keeps its note."""
    _, defined = _define(project, status.branch, status.registration.issue, text, status.id)
    updated = replace(
        status.registration, text=defined.text, file=defined.file, title=defined.title
    )
    return ev.Replace(registration=updated, note=status.decision.note)

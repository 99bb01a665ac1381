"""Carries out the maintainers' commands and requests for changes.

Each becomes one event that names the comment, so a killed sync neither repeats nor loses it. A
command's text is only ever a note: nothing here can give a cycle other paths, or excuse a test.
"""

from collections.abc import Sequence

from cyclegate.config import limits
from cyclegate.forge import issue_reports, issues
from cyclegate.forge.context import Followed
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import FINISHED, WORKING, State
from cyclegate.lifecycle.status import WrongState
from cyclegate.lifecycle.values import replace
from cyclegate.review import comments, retrying, revising
from cyclegate.text import counted, listed, one_line
from cyclegate.trust.conversations import Command, Comment, worth_reading

_NO_REASON = "A maintainer has requested changes, and hasn't said which. Check the work again."


class _Inapplicable(Exception):
    """A command can't be carried out, now or later. The message is for its author."""


def obey(cycle: Followed) -> None:
    """Act on each command that is new, in the order in which they were written."""
    link = cycle.link
    if not link.settings.maintainers:
        return
    said = [*_on_the_issue(cycle), *_on_the_pull_request(cycle)]
    for command in link.maintainers.commands(said):
        if cycle.has_handled(command.comment.id):
            continue
        if cycle.status.state is State.WITHDRAWN or _has_to_wait(cycle, command):
            return
        _carry_out(cycle, command, said)


def _on_the_issue(cycle: Followed) -> Sequence[Comment]:
    return cycle.link.read_issue(cycle.issue).comments if cycle.issue else ()


def _on_the_pull_request(cycle: Followed) -> Sequence[Comment]:
    return cycle.link.read_pull(cycle.found).comments if cycle.found else ()


def _has_to_wait(cycle: Followed, command: Command) -> bool:
    """Whether a revision has to wait for a draft that is being rebuilt with another test."""
    status = cycle.status
    is_rebuilding = status.state in WORKING and status.decision.last_draft is not None
    return command.verb == "revise" and is_rebuilding and not revising.can_revise(status)


def _carry_out(cycle: Followed, command: Command, said: Sequence[Comment]) -> None:
    comment, cycle_id = command.comment, cycle.status.id
    author = one_line(comment.author)
    try:
        event, quoted = _event_for(cycle, command, said)
    except _Inapplicable as error:
        cycle.log(ev.Ignore(note=str(error), actor=comment.author, handles=(comment.id,)))
        cycle.link.warn(f"{cycle_id}: a command of {author}'s was ignored. {error}")
        return
    new = [each.id for each in (comment, *quoted) if not cycle.has_handled(each.id)]
    cycle.log(replace(event, actor=comment.author, handles=tuple(dict.fromkeys(new))))
    sentence = f"{cycle_id}: {author} asked to {command.verb} it."
    if command.verb != "withdraw":
        sentence += f" {comments.whose(each.author for each in (comment, *quoted))}"
    cycle.link.say(sentence)


def _event_for(
    cycle: Followed, command: Command, said: Sequence[Comment]
) -> tuple[ev.Event, list[Comment]]:
    """Return the event for a command, and the comments that it gives to the agent."""
    if command.flaw:
        raise _Inapplicable(command.flaw)
    text = command.note[: limits.NOTE_LENGTH // 2]
    if command.verb == "withdraw":
        return _withdrawal(cycle, text or None), []
    if cycle.is_foreign:
        raise _Inapplicable("The cycle comes from another clone's log, so it can't be run here.")
    if command.verb == "retry" and issues.can_update(cycle):
        reading = issues.reread(cycle, command.comment.at, is_first_reading=True)
        if reading.is_edited or (cycle.status.state in WORKING and not cycle.status.held):
            event = issue_reports.redefinition(cycle.project, cycle.status, reading.text)
            notes = "\n".join(filter(None, (event.note, text)))[-limits.NOTE_LENGTH :]
            return replace(event, note=notes or None), reading.quoted
    unheard = [comment for comment in said if not cycle.has_handled(comment.id)]
    vouched = cycle.link.maintainers.vouched(unheard, command.comment.at)
    note, quoted = comments.note_with(text, vouched)
    if command.verb == "retry":
        return _retry(cycle, note), quoted
    if note is None and command.comment.verdict:
        note = _NO_REASON
    return _revision(cycle, note), quoted


def _withdrawal(cycle: Followed, note: str | None) -> ev.Withdraw:
    if cycle.status.state in FINISHED and not cycle.status.awaits_merge:
        raise _Inapplicable("The work is already finished.")
    return ev.Withdraw(note=note)


def _retry(cycle: Followed, note: str | None) -> ev.Retry:
    try:
        return retrying.retry_event(cycle.project, cycle.status, note)
    except WrongState:
        cause = "Only work that has failed, or was rejected or reverted, can be retried."
        raise _Inapplicable(cause) from None


def _revision(cycle: Followed, note: str | None) -> ev.Revise:
    status = cycle.status
    if not revising.can_revise(status):
        raise _Inapplicable("There is no draft to revise. If the work has stopped, use retry.")
    if status.registration.builder == "submit":
        raise _Inapplicable("This change has no builder. Push a commit to its branch instead.")
    if note is None:
        raise _Inapplicable("Say what to revise, after the command.")
    version = revising.draft_to_revise(cycle.project, status, None)
    return ev.Revise(revision=revising.build_revision(status, version.work, None, note))


def keep_comments(cycle: Followed) -> None:
    """Store an open pull request's comments, for the owner's `revise` to give to the builder."""
    if not (cycle.found and cycle.found.state == "open"):
        return
    new = comments.store(cycle.project, cycle.status, worth_reading(_on_the_pull_request(cycle)))
    if new:
        authors = listed(list(dict.fromkeys(comment.author for comment in new)))
        cycle.link.say(
            f"Pull request #{cycle.found.number} has {counted(len(new), 'new comment')}, by "
            f"{authors}. To have the builder address them: cyclegate revise {cycle.status.id}"
        )

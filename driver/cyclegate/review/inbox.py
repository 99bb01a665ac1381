"""The owner's choices in the inbox, which the terminal and the web page share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from cyclegate.backlog import proposals
from cyclegate.engine.observer import situation_of
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import Superseded, timeline
from cyclegate.lifecycle.situation import Group, Situation, is_declined
from cyclegate.lifecycle.states import FINISHED, State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.review import approval, decisions, outbox, retrying, revising, stacks


def needs_decision(status: Status) -> bool:
    """Whether the cycle is a draft, a proposal or a blocked cycle that the owner must decide."""
    if status.state is State.DRAFTED:
        # If it has an approval, the driver is about to reaffirm it.
        return status.approval is None and not status.waits_for_step
    return status.state in (State.PROPOSED, State.BLOCKED)


def decision_warning(project: Project, status: Status, situation: Situation) -> str:
    """Warn if the owner's last decision hasn't been sent, or is an approval that didn't hold."""
    request = outbox.pending(project, status)
    return outbox.reminder(request) if request else situation.warning


class Choice(NamedTuple):
    """Something that the owner can do with a cycle."""

    name: str
    label: str
    key: str
    """The key that chooses it at a terminal."""
    apply: Callable[[Project, Status, str], Status]
    """Logs the decision, given the status that the owner saw and their note."""
    question: str = ""
    """The prompt for the note. Empty if the choice takes none."""
    needs_note: bool = False


def _approve(project: Project, seen: Status, _: str) -> Status:
    assert seen.draft
    return approval.approve(project, seen.id, seen.draft.digest, wait=False)


def _approve_stack(project: Project, seen: Status, _: str) -> Status:
    """Approve a stack. The draft that the owner saw contains the files of every step under it."""
    project.log.read()
    digest = stacks.digest_of(stacks.steps_to_approve(project, seen))
    return stacks.approve_up_to(project, seen.id, digest, wait=False)


def _accept(project: Project, seen: Status, _: str) -> Status:
    return proposals.accept(project, seen.id)


def _revise(project: Project, seen: Status, note: str) -> Status:
    return revising.revise(project, seen.id, note=note, digest=outbox.last_draft_digest(seen))


def _undo(project: Project, seen: Status, _: str) -> Status:
    return revising.undo(project, seen.id)


def _reject(project: Project, seen: Status, note: str) -> Status:
    return decisions.reject(project, seen.id, note)


def _retry(project: Project, seen: Status, note: str) -> Status:
    return retrying.retry(project, seen.id, note)


def _retest(project: Project, seen: Status, note: str) -> Status:
    return retrying.retry(project, seen.id, note, new_test=True)


def _withdraw(project: Project, seen: Status, note: str) -> Status:
    return decisions.withdraw(project, seen.id, note)


APPROVE = Choice("approve", "Approve", "a", _approve)
APPROVE_STACK = Choice("stack", "Approve the stack up to here", "e", _approve_stack)
ACCEPT = Choice("accept", "Accept", "a", _accept)
REVISE = Choice("revise", "Revise", "v", _revise, "What should change?", needs_note=True)
UNDO = Choice("undo", "Undo revision", "z", _undo)
REJECT = Choice("reject", "Reject", "r", _reject, "What is wrong?", needs_note=True)
RETRY = Choice("retry", "Retry", "t", _retry, "Any advice for the next attempt?")
ANSWER = Choice("retry", "Answer", "t", _retry, "What is your answer?", needs_note=True)
RETEST = Choice("retest", "Retry with a new test", "n", _retest, "What is wrong with the test?")
WITHDRAW = Choice("withdraw", "Withdraw", "w", _withdraw, "Why withdraw it?")


def choices(project: Project, status: Status, situation: Situation) -> Iterator[Choice]:
    """Yield what the owner can do with a cycle now, apart from ruling. The likeliest is first."""
    group = situation.group
    is_undecided_draft = status.state is State.DRAFTED and not status.approval
    can_retry = group in (Group.FAILED, Group.REJECTED) or status.held is not None
    if group is Group.READY:
        yield APPROVE
        if any(not step.approval for step in project.log.ledger.steps_under(status)):
            yield APPROVE_STACK
    elif status.state is State.PROPOSED:
        yield ACCEPT
    elif is_declined(status):
        yield ANSWER
    elif status.landing.is_reverted or (can_retry and not status.definition.objections):
        yield RETRY
    if is_undecided_draft or can_retry or status.state in (State.PROPOSED, State.FAILED):
        if revising.can_revise(status) and status.registration.builder != "submit":
            yield REVISE
        if is_undecided_draft or status.state is State.PROPOSED:
            yield REJECT
        elif status.definition.reproduction:
            yield RETEST
        if revising.can_undo(status):
            yield UNDO
    if status.state not in FINISHED:
        yield WITHDRAW


def apply_once(project: Project, cycle_id: str, name: str, note: str, seen: int | None) -> Status:
    """Apply the choice with this name, for a form that may be stale or sent twice.

    ``seen`` is the sequence number of the status that the form showed. A repeat changes nothing.
    If the cycle has changed in any other way, every choice but a withdrawal is refused.
    """
    status = project.log.read()[cycle_id]
    seen = status.seq if seen is None else seen
    step = {"accept": "register", "retest": "retry", "stack": "approve"}.get(name, name)
    for event in timeline(project.git, status):
        if event.seq > seen and event.step == step and _has_note(event, note):
            return status
    situation = situation_of(project, status)
    choice = next((each for each in choices(project, status, situation) if each.name == name), None)
    if choice is None:
        raise WrongState(f"You can't {name} it now. {situation.text}")
    if seen != status.seq and choice is not WITHDRAW:
        raise Superseded(f"{status.id} has changed since the page was shown. Look again.")
    if choice.needs_note and not note:
        raise BadInput(f"Write a note first. {choice.question}")
    return choice.apply(project, status, note)


def _has_note(event: ev.Event, note: str) -> bool:
    """Whether a decision was logged with this note. One that takes no note always matches."""
    match event:
        case ev.Revise():
            return (event.revision.note or "") == note
        case ev.Reject() | ev.Retry() | ev.Withdraw():
            return (event.note or "") == note
    return True

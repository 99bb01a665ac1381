"""The inbox that the terminal and the web page share: its summary, and the owner's choices."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple

from cyclegate.backlog import proposals
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import Superseded
from cyclegate.lifecycle.spending import Total, dollars, runs, total
from cyclegate.lifecycle.states import FINISHED, WORKING, State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.review import approval, decisions, outbox, plans, retrying, revising, stacks
from cyclegate.review.documents import combined_cost, is_declined, pull_state, summary
from cyclegate.review.review import timeline
from cyclegate.text import counted

_RECENT = 10
"""How many finished cycles the summary lists."""


class Group(StrEnum):
    """The headings of the summary, in order."""

    READY = "Ready to land"
    ASKING = "Needs your answer"
    FAILED = "Failed"
    LANDING = "Landing queue"
    PULL_REQUESTS = "Pull requests"
    UNDER_WAY = "In progress"
    REJECTED = "Rejected"
    FINISHED = "Recently finished"


FOR_THE_OWNER = (Group.READY, Group.ASKING, Group.FAILED)


class Entry(NamedTuple):
    """One cycle in the summary."""

    status: Status
    text: str
    """What is happening to it and why. Empty for a draft that is simply ready to land."""
    warning: str
    on: str | None = None
    """The step under it, until that has landed."""

    @property
    def cost(self) -> str:
        return format_cost(total(self.status.spending))


class Overview(NamedTuple):
    """The summary that the inbox opens with."""

    groups: dict[Group, list[Entry]]
    cost: Total
    """What agents have spent on the cycles that are still open."""
    plans: list[str]
    """How each current plan stands."""

    @property
    def headline(self) -> str:
        ready, asking, failed = (len(self.groups[group]) for group in FOR_THE_OWNER)
        parts = (
            ready and f"{ready} ready to land",
            asking and f"{asking} waiting for your answer",
            failed and f"{failed} failed",
        )
        return (", ".join(part for part in parts if part) or "Nothing is waiting for you") + "."


def overview(project: Project) -> Overview:
    """Sort the open and the recently finished cycles into groups."""
    ledger = project.log.read()
    finished = dict.fromkeys([*ledger.unmerged, *list(ledger.finished)[: -_RECENT - 1 : -1]])
    recent = [ledger[cycle_id] for cycle_id in finished]
    groups: dict[Group, list[Entry]] = {group: [] for group in Group}
    queue = ledger.queue()
    unapproved = [status for status in stacks.in_order(project) if not status.approval]
    for status in (*queue, *unapproved, *recent):
        group = group_of(status)
        has_news = status.reason or status.registration.no_test or status.landing.pull
        is_plain = group is Group.READY and not has_news
        text = "" if is_plain else activity(project, status) or summary(status)
        on = status.registration.on if status.registration.on in ledger.open else None
        groups[group].append(Entry(status, text, decision_warning(project, status), on))
    agent_runs = (run for status in ledger.unfinished() for run in runs(status.spending))
    standings = [plans.summary(ledger, name) for name in plans.current(ledger)]
    return Overview(groups, combined_cost(agent_runs), standings)


def format_cost(spent: Total) -> str:
    """Format a cost in a word or two. The result is empty if no agent has run."""
    if spent.usd is None:
        return f"{dollars(spent.known_usd)} or more" if spent.known_usd else "cost unknown"
    return dollars(spent.usd) if spent.runs else ""


def waiting(project: Project) -> list[Status]:
    """Return the cycles that the owner should look at, in the order of the summary."""
    statuses = stacks.in_order(project)
    return [status for group in FOR_THE_OWNER for status in statuses if group_of(status) is group]


def needs_decision(status: Status) -> bool:
    """Whether the cycle is a draft, a proposal or a blocked cycle that the owner must decide."""
    if status.state is State.DRAFTED:
        # If it has an approval, the driver is about to reaffirm it.
        return status.approval is None and not status.waits_for_step
    return status.state in (State.PROPOSED, State.BLOCKED)


def group_of(status: Status) -> Group:
    if status.awaits_merge and pull_state(status) != "closed":
        return Group.PULL_REQUESTS
    if status.state in FINISHED:
        return Group.FINISHED
    if approval.pending_approval(status):
        return Group.LANDING
    if status.state is State.DRAFTED and not status.waits_for_step:
        return Group.READY
    if needs_decision(status) or is_declined(status):
        return Group.ASKING
    if status.state is State.FAILED or status.held:
        return Group.FAILED
    return Group.REJECTED if status.state is State.REJECTED else Group.UNDER_WAY


def activity(project: Project, status: Status) -> str | None:
    """Say what is being done to a cycle right now, or return None if nothing is."""
    if status.state not in WORKING or not project.is_driven(status.id):
        return None
    if status.round:
        return f"{status.id} is in round {status.round} of {status.registration.rounds}."
    if status.state is State.BASELINED and not status.candidates.carried:
        return f"{status.id} is being built (attempt {max(status.attempts.used, 1)})."
    return f"{status.id} is being checked."


def decision_warning(project: Project, status: Status) -> str:
    """Warn if the owner's last decision hasn't been sent, or is an approval that didn't hold."""
    if request := outbox.pending(project, status):
        return outbox.reminder(request)
    if not status.landing.place or status.approval or status.state in FINISHED:
        return ""
    by_people = (event for event in reversed(timeline(project, status)) if event.actor != "driver")
    last = next((event for event in by_people if not isinstance(event, ev.Adjudicate)), None)
    if not isinstance(last, ev.Approve):
        return ""
    if status.draft and status.draft.digest != last.approval.digest:
        return (
            f"Your approval didn't hold: on the newer {status.branch}, this is no longer the "
            "change that you approved. Read it again."
        )
    return "Your approval didn't hold, and nothing has landed."


def state_name(status: Status) -> str:
    """Name a cycle's state for a person, who needn't know the driver's steps."""
    if is_declined(status):
        return "declined"
    if state := pull_state(status):
        return state
    if status.state not in WORKING:
        return status.state
    if status.delay or status.waiting_for:
        return "on hold"
    return "queued" if status.state is State.REGISTERED else "in progress"


def label(status: Status) -> str:
    """Label a cycle in the inbox, as in "draft", "2 findings" or "failed"."""
    if status.state is State.BLOCKED:
        return counted(len(status.decision.unruled), "finding")
    if status.state is State.DRAFTED and status.waits_for_step:
        return "on hold"
    names = {State.DRAFTED: "draft", State.PROPOSED: "proposal"}
    return names.get(status.state) or state_name(status)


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
    """The draft that the owner saw fixes the files of every step under it."""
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
APPROVE_STACK = Choice("stack", "Approve the stack up to here", "u", _approve_stack)
ACCEPT = Choice("accept", "Accept", "a", _accept)
REVISE = Choice("revise", "Revise", "v", _revise, "What should change?", needs_note=True)
UNDO = Choice("undo", "Undo revision", "z", _undo)
REJECT = Choice("reject", "Reject", "r", _reject, "What is wrong?", needs_note=True)
RETRY = Choice("retry", "Retry", "t", _retry, "Any advice for the next attempt?")
ANSWER = Choice("retry", "Answer", "t", _retry, "What is your answer?", needs_note=True)
RETEST = Choice("retest", "Retry with a new test", "n", _retest, "What is wrong with the test?")
WITHDRAW = Choice("withdraw", "Withdraw", "w", _withdraw, "Why withdraw it?")


def choices(project: Project, status: Status) -> Iterator[Choice]:
    """Yield what the owner can do with a cycle now, apart from ruling. The likeliest is first."""
    group = group_of(status)
    can_retry = group in (Group.FAILED, Group.REJECTED) and not status.definition.objections
    if group is Group.READY:
        yield APPROVE
        if any(not step.approval for step in project.log.ledger.steps_under(status)):
            yield APPROVE_STACK
    elif status.state is State.PROPOSED:
        yield ACCEPT
    elif is_declined(status):
        yield ANSWER
    elif can_retry or status.landing.is_reverted:
        yield RETRY
    if group in (*FOR_THE_OWNER, Group.REJECTED) and status.state is not State.BLOCKED:
        if revising.can_revise(status) and status.registration.builder != "submit":
            yield REVISE
        if group is Group.READY or status.state is State.PROPOSED:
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
    for event in timeline(project, status):
        if event.seq > seen and event.step == step and _has_note(event, note):
            return status
    choice = next((each for each in choices(project, status) if each.name == name), None)
    if choice is None:
        raise WrongState(f"You can't {name} it now. {summary(status)}")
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

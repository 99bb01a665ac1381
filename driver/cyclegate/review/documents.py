"""A cycle's status as every face gives it: as JSON, and in a sentence."""

from typing import Any

from cyclegate.config.formats import FORMAT
from cyclegate.errors import CyclegateError
from cyclegate.lifecycle.recurrence import is_template, period_of
from cyclegate.lifecycle.spending import total
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.text import counted, listed, well_formed


def document(status: Status) -> dict[str, Any]:
    draft = status.draft
    return {
        "format": FORMAT,
        "id": status.id,
        "title": status.registration.title,
        "branch": status.branch,
        "state": status.state,
        "attempts": status.attempts,
        "waiting_for": status.waiting_for,
        "sandbox": status.sandbox,
        "reason": status.reason,
        "objections": status.objections,
        "every": status.registration.every,
        "spending": total(status.spending),
        "notes": status.work.notes if status.work else (),
        "landed": status.landed and {"commit": status.landed},
        "draft": draft
        and {
            "commit": draft.commit,
            "tree": draft.tree,
            "base": draft.base,
            "digest": draft.digest,
        },
    }


def fault_document(fault: CyclegateError) -> dict[str, str]:
    return {"code": fault.code, "message": well_formed(fault.message)}


def summary(status: Status) -> str:
    """The verdict, and then its cause."""
    words = f"{status.id} is {status.state}"
    if status.landed:
        return f"{status.id} has landed on {status.lands_on} as {status.landed[:12]}."
    if status.state is State.FAILED:
        words = f"{status.id} has failed"
    if status.waiting_for:
        return f"{words}, and waits for {listed(status.waiting_for)}."
    if status.state is State.BLOCKED:
        return f"{words}: the owner has {counted(len(status.unruled), 'finding')} to rule on."
    if status.state is State.PROPOSED:
        return "\n- ".join([f"{words}, and waits for the owner.", *status.objections])
    if status.state is State.WITHDRAWN and is_template(status):
        return f"{words}, and recurs no more."
    if status.state is State.REGISTERED and is_template(status):
        every = period_of(status.registration.every)
        return f"{words}, and runs every {every} as {status.id}@DATE until it is withdrawn."
    if status.state is State.UNCHANGED:
        return f"{words}: its build had nothing to change."
    if status.reason and status.state not in (State.WITHDRAWN, State.REJECTED):
        return f"{words} ({status.reason.code}). {status.reason.message}"
    return f"{words}."


def next_command(status: Status) -> str | None:
    awaits_work = status.registration.builder == "submit" and not status.carried
    match status.state:
        case State.LANDED | State.UNCHANGED | State.WITHDRAWN:
            return None
        case State.PROPOSED | State.DRAFTED:
            verb = "review"
        case State.REJECTED if status.objections:
            return None
        case State.BLOCKED:
            verb = "adjudicate"
        case State.FAILED if not status.attempts:
            verb = "logs"  # Its criterion is frozen, so a retry would most likely end the same.
        case State.FAILED | State.REJECTED:
            verb = "retry"
        case State.REGISTERED | State.BASELINED if awaits_work and not status.delay:
            verb = "submit"
        case _ if status.waiting_for:
            return f"cyclegate status {status.waiting_for[0]}"
        case _:
            verb = "run"
    return f"cyclegate {verb} {status.id}"


def told(status: Status) -> str:
    """The summary, what the build's runner noticed, and the command to run next."""
    text = summary(status)
    is_current = status.work and not status.landed
    notes = (
        [note for note in status.work.notes if note not in text]
        if is_current and status.work
        else []
    )
    if status.spending:
        notes.append(f"Spent: {total(status.spending)}.")
    command = next_command(status)
    return "\n".join([text, *notes, *([f"Next: {command}"] if command else [])])

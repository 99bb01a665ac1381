"""Describes a cycle's status, as JSON and in words, for the CLI, the web pages and MCP."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from cyclegate.config.formats import FORMAT
from cyclegate.errors import CyclegateError
from cyclegate.lifecycle.recurrence import is_template, period_of
from cyclegate.lifecycle.spending import Run, Total, total
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.text import counted, listed, well_formed
from cyclegate.trust.reasons import Code, Reason

PAUSED = "The loop is paused. Run `cyclegate resume`."
_SITUATIONS = {
    State.REGISTERED: "is registered, and ready to run",
    State.BASELINED: "has no finished build yet",
    State.DRAFTED: "is drafted: it passed every check, and needs the owner's approval",
    State.APPROVED: "is approved, but hasn't landed yet",
    State.FAILED: "has failed",
    State.REJECTED: "was rejected by the owner",
    State.UNCHANGED: "is finished: its build found nothing to change",
    State.WITHDRAWN: "is withdrawn",
}


def document(status: Status) -> dict[str, Any]:
    """Return the status as the JSON object that ``--json`` prints."""
    draft, work = status.draft, status.latest.work if status.latest else None
    return {
        "format": FORMAT,
        "id": status.id,
        "title": status.registration.title,
        "branch": status.branch,
        "state": status.state,
        "attempts": status.attempts.used,
        "candidates": status.attempts.total,
        "on": status.registration.on,
        "plan": status.registration.plan and status.registration.plan.name,
        "waiting_for": status.waiting_for,
        "sandbox": status.candidates.sandbox,
        "reason": status.reason,
        "objections": status.definition.objections,
        "every": status.registration.every,
        "no_test": status.registration.no_test,
        "spending": total(status.spending),
        "notes": work.notes if work else (),
        "agent": work.statement if work else None,
        "landed": status.landing.commit and {"commit": status.landing.commit},
        "pull_request": status.landing.pull
        and {
            "state": status.landing.pull.state,
            "number": status.landing.pull.number,
            "url": status.landing.pull.url,
            "checks": status.landing.pull.checks,
            "conflicts": status.landing.pull.conflicts,
        },
        "draft": draft
        and {
            "commit": draft.commit,
            "tree": draft.tree,
            "base": draft.base,
            "digest": draft.digest,
        },
    }


def fault_document(error: CyclegateError) -> dict[str, str]:
    return {"code": error.code, "message": well_formed(error.message)}


def combined_cost(runs: Iterable[Run]) -> Total:
    """Add up the agent runs of several cycles."""
    # Without its allowance a run counts as ended, so it isn't paired with another cycle's entry.
    return total(replace(run.cost, allowance=None) for run in runs)


def current_reason(status: Status) -> Reason | None:
    """Return why a cycle is stopped. A refusal no longer counts after new work or a retry."""
    if status.state is State.BASELINED:
        is_current = (
            status.attempts.used > 0
            and not status.candidates.carried
            and not status.attempts.is_building
        )
    else:
        is_current = status.state in (State.FAILED, State.DRAFTED)
    return status.reason if is_current else status.delay


def is_declined(status: Status) -> bool:
    """Whether the cycle failed because its agent declined the task, or asked a question."""
    code = status.refusal and status.refusal.code
    return status.state is State.FAILED and code is Code.DECLINED


def summary(status: Status) -> str:
    """Say what is happening to a cycle, and why."""
    if status.registration.no_test:
        return f"{_summary(status)} It has no test of its own."
    return _summary(status)


def _summary(status: Status) -> str:
    if status.landing.commit and status.lands_on == status.pull_branch:
        return _pull_summary(status)
    if status.landing.pull and status.landing.pull.state == "open":
        return f"{_cycle_summary(status)} Its {pull_sentence(status).removeprefix('the ')}"
    return _cycle_summary(status)


def _cycle_summary(status: Status) -> str:
    if status.landing.commit:
        return f"{status.id} has landed on {status.lands_on} as {status.landing.commit[:12]}."
    if status.waits_for_step and status.approval:
        return (
            f"{status.id} is approved, and lands after the step under it, {status.registration.on}."
        )
    if status.waiting_for:
        return f"{status.id} is waiting for {listed(status.waiting_for)}."
    if status.state is State.PROPOSED:
        heading = f"{status.id} is proposed, and needs the owner's consent before it runs:"
        return "\n- ".join([heading, *status.definition.objections])
    if not (reason := current_reason(status)):
        return f"{status.id} {_situation(status)}."
    if status.delay:
        held = "is approved, but can't land yet" if status.state is State.APPROVED else "is on hold"
        return f"{status.id} {held}. {reason.message}"
    if is_declined(status):
        return f"{status.id} was declined. {reason.message}"
    if status.state is State.FAILED:
        after = f" after {counted(status.attempts.used, 'attempt')}" if status.attempts.used else ""
        return f"{status.id} has failed{after}. {reason.message}"
    if status.state is State.DRAFTED:
        return f"{status.id} couldn't land, and needs a new approval. {reason.message}"
    return f"{status.id} needs another attempt: the last one was refused. {reason.message}"


def pull_state(status: Status) -> str | None:
    """Return the state of an approved cycle's pull request, which may also be ``unpushed``."""
    if not status.landing.commit or status.lands_on != status.pull_branch:
        return None
    pull = status.landing.pull
    is_current = pull and (pull.commit == status.landing.commit or pull.was_merged)
    return pull.state if pull and is_current else "unpushed"


def _pull_summary(status: Status) -> str:
    state = pull_state(status)
    if state == "unpushed":
        return f"{status.id} is approved and on {status.lands_on}, which hasn't been pushed."
    if state == "pushed":
        return f"{status.id} is pushed as {status.lands_on}, but has no pull request yet."
    return f"{status.id}: {pull_sentence(status)}"


def pull_sentence(status: Status) -> str:
    """Describe a cycle's pull request, starting in lower case."""
    pull = status.landing.pull
    assert pull
    subject = f"pull request #{pull.number}" if pull.number else f"the branch {status.pull_branch}"
    outcomes = {
        "merged": f"is merged into {status.branch}",
        "closed": "is closed, and not merged",
        "reverted": f"was merged, and then reverted on {status.branch}",
    }
    sentences = [f"{subject} {outcomes.get(pull.state, 'is open')}."]
    if pull.checks:
        sentences.append(f"Its checks are {pull.checks}.")
    if pull.conflicts:
        sentences.append(f"It conflicts with {status.branch}.")
    if pull.url:
        sentences.append(pull.url)
    return " ".join(sentences)


def is_under_review(status: Status) -> bool:
    """Whether the cycle's draft is in an open pull request, where a maintainer can approve it."""
    pull, draft = status.landing.pull, status.draft
    if not (status.state is State.DRAFTED and draft and pull):
        return False
    return (pull.state, pull.commit) == ("open", draft.commit)


def _situation(status: Status) -> str:
    """Describe a cycle's state, as the rest of a sentence that starts with its id."""
    match status.state:
        case State.DRAFTED if is_under_review(status):
            return "is drafted: it passed every check, and needs a maintainer's review"
        case State.WITHDRAWN if is_template(status):
            return "is withdrawn, and won't run again"
        case State.REGISTERED if is_template(status):
            every = period_of(status.registration.every)
            return f"is registered, and will run every {every} as {status.id}@DATE until withdrawn"
        case State.BASELINED | State.BUILT | State.BOUNDED if status.round:
            done = f"{status.round - 1} of {status.registration.rounds} rounds"
            return f"has run {done}, and kept {status.rounds.number_kept}"
        case State.BASELINED if status.attempts.is_building:
            doing = "writing a test in" if status.definition.is_reproducing else "building"
            return f"is {doing} attempt {status.attempts.used}"
        case State.REGISTERED | State.BASELINED if (
            status.decision.revision and not status.candidates.carried
        ):
            return "is ready for its builder to revise the draft"
        case State.REGISTERED | State.BASELINED if status.candidates.carried:
            return "has work that is ready to be checked"
        case State.BASELINED if status.registration.builder == "submit":
            return "is waiting for work to be submitted"
        case State.REGISTERED if status.registration.builder == "submit":
            return "is registered, and is waiting for work to be submitted"
        case State.BASELINED | State.BUILT if status.definition.is_reproducing:
            return "has no test that reproduces its report yet"
        case State.BLOCKED:
            findings = counted(len(status.decision.unruled), "finding")
            return f"is blocked until the owner rules on {findings}"
    return _SITUATIONS.get(status.state, "is partway through its checks")


def next_command(status: Status) -> str | None:
    """Return the command that moves this cycle on, or None if there is nothing left to do."""
    awaits_work = status.registration.builder == "submit" and not status.candidates.carried
    match status.state:
        case State.LANDED if pull_state(status) in ("unpushed", "pushed"):
            return f"cyclegate sync --push  # publishes {status.lands_on}, with its evidence"
        case State.LANDED if status.landing.is_reverted:
            verb = "retry"
        case State.LANDED | State.UNCHANGED | State.WITHDRAWN:
            return None
        case _ if status.waits_for_step:
            return f"cyclegate status {status.registration.on}"
        case State.PROPOSED | State.DRAFTED:
            verb = "review"
        case State.REJECTED if status.definition.objections:
            return None
        case State.BLOCKED:
            verb = "adjudicate"
        case State.FAILED if is_declined(status):
            return f"cyclegate retry {status.id} --note ANSWER"
        case State.FAILED if status.decision.revision:
            return f"cyclegate revise {status.id} --undo"
        case State.BASELINED if status.attempts.is_building:
            return f"cyclegate logs {status.id} --follow"
        case State.FAILED if not (status.attempts.used or status.rounds.finished):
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


def describe(status: Status) -> str:
    """Return the summary, the build's notes and the next command, as one message."""
    text = summary(status)
    build_notes = status.latest.work.notes if status.latest and not status.landing.commit else ()
    notes = [note for note in build_notes if note not in text]
    if status.spending:
        notes.append(f"Spent: {total(status.spending)}.")
    command = next_command(status)
    return "\n".join([text, *notes, *([f"Next: {command}"] if command else [])])

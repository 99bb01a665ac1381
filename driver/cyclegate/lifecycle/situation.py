"""Says what is happening to a cycle, whether it needs the owner, and which command helps.

``situation`` is the only function that does. `status`, the inbox, the web pages, notifications and
MCP all print its answer, so they can't disagree.
"""

import shlex
from enum import StrEnum
from typing import NamedTuple

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.recurrence import is_template, period_of
from cyclegate.lifecycle.states import FINISHED, State
from cyclegate.lifecycle.status import Status
from cyclegate.text import counted, listed
from cyclegate.trust.reasons import Code, Reason

BROKEN_POLICY = "broken policy"
WITHDRAWN_CYCLE = "needs a withdrawn cycle"


class Group(StrEnum):
    """The headings of the inbox, in order."""

    READY = "Ready to land"
    ASKING = "Needs your answer"
    FAILED = "Failed"
    HELD = "Held up"
    LANDING = "Landing queue"
    PULL_REQUESTS = "Pull requests"
    UNDER_WAY = "In progress"
    REJECTED = "Rejected"
    FINISHED = "Recently finished"


FOR_THE_OWNER = (Group.READY, Group.ASKING, Group.FAILED, Group.HELD)


class Present(NamedTuple):
    """What is true of a cycle now, and isn't in the log. ``engine.observer`` finds it out."""

    is_driven: bool = False
    """Whether a process is running its steps."""
    is_paused: bool = False
    policy_fault: str = ""
    """Why its branch's policy can't be read."""
    conflict: str = ""
    """How its draft conflicts with what the branch has gained since."""
    withdrawn: tuple[str, ...] = ()
    """The cycles that it waits for in vain."""
    missing_step: str | None = None
    """A step under its draft that no longer has a draft of its own."""


_NOTHING_MORE = Present()


class Situation(NamedTuple):
    id: str
    group: Group
    label: str
    """A word or two for a list, such as "on hold"."""
    news: str
    """The rest of a sentence that starts with the id, such as "is on hold"."""
    detail: str = ""
    """Whole sentences that give the cause."""
    command: str | None = None
    """The command that helps most, or None if there is nothing left to do."""
    why: str = ""
    """The cause in a word or two, such as a reason code."""
    warning: str = ""
    """Says that the owner's approval didn't hold, until they decide again."""

    @property
    def text(self) -> str:
        return f"{self.id} {self.news}. {self.detail}".rstrip()


def situation(status: Status, present: Present = _NOTHING_MORE) -> Situation:
    """Describe a cycle. Without ``present``, the description rests on the log alone."""
    if status.state in FINISHED:
        return _finished(status)
    found = _stopped(status) or _held_up(status, present) or _going_on(status, present)
    if status.registration.no_test:
        found = found._replace(detail=f"{found.detail} It has no test of its own.".lstrip())
    pull = status.landing.pull
    if pull and pull.state == "open":
        found = _with_open_pull(found, status, pull)
    if present.is_paused and found.command == _command("run", status):
        # No run starts while the loop is paused, but `approve` still lands what is approved.
        command = _command("approve", status) if status.approval else "cyclegate resume"
        found = found._replace(command=command)
    return found._replace(warning=_lapse_warning(status))


def current_reason(status: Status) -> Reason | None:
    """Return why a cycle is stopped. A refusal no longer counts after new work or a retry."""
    if status.state is State.BASELINED:
        attempts = status.attempts
        has_tried = attempts.used > 0 or attempts.rebuilds > 0
        is_current = has_tried and not status.candidates.carried and not attempts.is_building
    else:
        is_current = status.state in (State.FAILED, State.DRAFTED)
    return status.reason if is_current else status.delay


def is_declined(status: Status) -> bool:
    """Whether the cycle failed because its agent declined the task, or asked a question."""
    code = status.refusal and status.refusal.code
    return status.state is State.FAILED and code is Code.DECLINED


def pull_state(status: Status) -> str | None:
    """Return the state of an approved cycle's pull request, which may also be ``unpushed``."""
    if not status.landing.commit or status.lands_on != status.pull_branch:
        return None
    pull = status.landing.pull
    is_current = pull and (pull.commit == status.landing.commit or pull.was_merged)
    return pull.state if pull and is_current else "unpushed"


def _command(verb: str, status: Status, flags: str = "") -> str:
    return f"cyclegate {verb} {status.id} {flags}".rstrip()


# Finished cycles


def _finished(status: Status) -> Situation:
    if state := pull_state(status):
        return _in_pull_request(status, state)
    if status.landing.commit:
        news = f"has landed on {status.lands_on} as {status.landing.commit[:12]}"
    elif status.state is State.UNCHANGED:
        news = "is finished: its build found nothing to change"
    elif is_template(status):
        news = "is withdrawn, and won't run again"
    else:
        news = "is withdrawn"
    return Situation(status.id, Group.FINISHED, status.state, news)


def _in_pull_request(status: Status, state: str) -> Situation:
    pull = status.landing.pull
    push = f"cyclegate sync --push  # publishes {status.lands_on}, with its evidence"
    if pull is None or state == "unpushed":
        news = f"is approved and on {status.lands_on}, which hasn't been pushed"
        return Situation(status.id, Group.PULL_REQUESTS, state, news, command=push)
    if state == "pushed":
        news = f"is pushed as {status.lands_on}, but has no pull request yet"
        return Situation(status.id, Group.PULL_REQUESTS, state, news, command=push)
    outcomes = {
        "open": "is open",
        "merged": f"is merged into {status.branch}",
        "closed": "is closed, and not merged",
        "reverted": f"was merged, and then reverted on {status.branch}",
    }
    return Situation(
        status.id,
        Group.PULL_REQUESTS if state == "open" else Group.FINISHED,
        label=state,
        news=f"is in {_pull_name(status, pull)}, which {outcomes[state]}",
        detail=_pull_detail(status, pull),
        command=_command("retry", status) if state == "reverted" else None,
        why=", ".join(pull.health),
    )


def _pull_name(status: Status, pull: ev.Pull) -> str:
    return f"pull request #{pull.number}" if pull.number else f"the branch {status.pull_branch}"


def _pull_detail(status: Status, pull: ev.Pull) -> str:
    sentences = []
    if pull.checks:
        sentences.append(f"Its checks are {pull.checks}.")
    if pull.conflicts:
        sentences.append(f"It conflicts with {status.branch}.")
    if pull.url:
        sentences.append(pull.url)
    return " ".join(sentences)


def _with_open_pull(found: Situation, status: Status, pull: ev.Pull) -> Situation:
    """Add the pull request of a cycle that is under review there, or is being revised."""
    sentences = (
        found.detail,
        f"Its {_pull_name(status, pull)} is open.",
        _pull_detail(status, pull),
    )
    detail = " ".join(filter(None, sentences))
    return found._replace(detail=detail, why=found.why or ", ".join(pull.health))


# Cycles that no run moves until the owner has decided something


def _stopped(status: Status) -> Situation | None:
    if status.state is State.PROPOSED:
        news = "is proposed, and needs the owner's consent before it runs"
        detail = " ".join(status.definition.objections)
        command = _command("review", status)
        return Situation(status.id, Group.ASKING, "proposed", news, detail, command)
    if status.decision.unruled:
        findings = counted(len(status.decision.unruled), "finding")
        news = f"is blocked until the owner rules on {findings}"
        command = _command("adjudicate", status)
        return Situation(status.id, Group.ASKING, "blocked", news, command=command, why=findings)
    if status.state is State.REJECTED:
        return _rejected(status)
    if status.state is State.FAILED:
        return _failed(status)
    return None


def _rejected(status: Status) -> Situation:
    detail = f"The reason: {status.decision.note}" if status.decision.note else ""
    was_registered = not status.definition.objections
    command = _command("retry", status) if was_registered else None
    news = "was rejected by the owner"
    return Situation(status.id, Group.REJECTED, "rejected", news, detail, command)


def _failed(status: Status) -> Situation:
    refusal, attempts = status.refusal, status.attempts.used
    detail, why = (refusal.message, refusal.code) if refusal else ("", "")
    if is_declined(status):
        command = _command("retry", status, "--note ANSWER")
        return Situation(status.id, Group.ASKING, "declined", "was declined", detail, command, why)
    if why == Code.NO_CHANGE and status.definition.is_reproducing:
        detail += " For tests that already fail, run `cyclegate add --failing`."
    news = f"has failed after {counted(attempts, 'attempt')}" if attempts else "has failed"
    return Situation(status.id, Group.FAILED, "failed", news, detail, _after_failure(status), why)


def _after_failure(status: Status) -> str:
    registration, refusal = status.registration, status.refusal
    frozen = {file.path for file in (registration.file, *registration.files)}
    if refusal and refusal.code is Code.CONFLICT and frozen.intersection(refusal.paths):
        return f"cyclegate register --replace {shlex.quote(registration.file.path)}"
    if status.decision.revision and status.decision.has_draft_to_restore:
        return _command("revise", status, "--undo")
    if not (status.attempts.used or status.rounds.finished):
        # Its criterion is frozen, so a retry would most likely end the same.
        return _command("logs", status)
    return _command("retry", status)


# Cycles that wait for something else


def _held_up(status: Status, present: Present) -> Situation | None:
    if present.is_driven:
        return None
    group, why, command = Group.HELD, "", _command("run", status)
    if present.policy_fault:
        detail, why, command = present.policy_fault, BROKEN_POLICY, "cyclegate doctor"
    elif present.withdrawn:
        detail = f"It has to land after {listed(present.withdrawn)}, which you withdrew."
        why, command = WITHDRAWN_CYCLE, _command("withdraw", status)
    elif delay := status.delay:
        detail, why = delay.message, delay.code
        if delay.code is Code.BUDGET:  # Most such waits end by themselves.
            group = Group.LANDING if status.approval else Group.UNDER_WAY
            command = "cyclegate status"
        elif delay.code is Code.CEILING:
            command = "cyclegate doctor"
    else:
        return None
    news = "is approved, but can't land yet" if status.approval else "is on hold"
    return Situation(status.id, group, "on hold", news, detail, command, why)


# Cycles that are on their way


def _going_on(status: Status, present: Present) -> Situation:
    group = Group.LANDING if status.approval else Group.UNDER_WAY
    others = status.waiting_for
    if present.missing_step and not others:
        others = (present.missing_step,)
    if others:
        news, command = f"is waiting for {listed(others)}", f"cyclegate status {others[0]}"
        if status.approval and status.waits_for_step:
            news = f"is approved, and lands after the step under it, {others[0]}"
        why = f"waits for {listed(others, 2)}"
        return Situation(status.id, group, "on hold", news, command=command, why=why)
    if status.approval:
        return _approved(status, present)
    if status.state is State.DRAFTED:
        return _drafted(status, present)
    if is_template(status):
        every = f"every {period_of(status.registration.every)}"
        news = f"is registered, and will run {every} as {status.id}@DATE until withdrawn"
        return Situation(status.id, group, "recurring", news, "", _command("run", status), every)
    if present.is_driven:
        command = _command("logs", status, "--follow")
        return Situation(status.id, group, "in progress", _activity(status), command=command)
    return _queued(status)


def _approved(status: Status, present: Present) -> Situation:
    if present.is_driven:
        news, command = "is approved, and is being landed", _command("logs", status, "--follow")
    else:
        news, command = "is approved, but hasn't landed yet", _command("run", status)
    return Situation(status.id, Group.LANDING, "approved", news, present.conflict, command)


def _drafted(status: Status, present: Present) -> Situation:
    if present.conflict:
        news, command = "can't land as it is", _command("run", status)
        detail = f"{present.conflict} The next run sends it back for new work."
        return Situation(
            status.id, Group.UNDER_WAY, "outdated", news, detail, command, Code.CONFLICT
        )
    command = _command("review", status)
    if refusal := status.refusal:
        news = "couldn't land, and needs a new approval"
        return Situation(
            status.id, Group.READY, "drafted", news, refusal.message, command, refusal.code
        )
    needed = "a maintainer's review" if status.published_pull else "the owner's approval"
    detail = f"It passed every check, and needs {needed}."
    return Situation(status.id, Group.READY, "drafted", "is drafted", detail, command)


def _activity(status: Status) -> str:
    """Say what the driver is doing to a cycle right now."""
    if status.round:
        return f"is in round {status.round} of {status.registration.rounds}"
    if status.state is not State.BASELINED or status.candidates.carried:
        return "is being checked"
    attempt = max(status.attempts.used, 1)
    if status.definition.is_reproducing:
        return f"is having its test written (attempt {attempt})"
    return f"is being built (attempt {attempt})"


def _queued(status: Status) -> Situation:
    """Describe a cycle whose next step waits for a run, or for work to be submitted."""
    is_unbuilt = status.state in (State.REGISTERED, State.BASELINED)
    needs_work = is_unbuilt and not status.candidates.carried
    label, command = "queued", _command("run", status)
    if needs_work and status.registration.builder == "submit":
        label, command = "needs work", _command("submit", status)
    if status.attempts.is_building:
        step = f"round {status.round}" if status.round else f"attempt {status.attempts.used}"
        news = f"was interrupted during {step}"
        return Situation(status.id, Group.UNDER_WAY, "interrupted", news, command=command)
    if reason := current_reason(status):
        news = "needs another attempt: the last one was refused"
        return Situation(
            status.id, Group.UNDER_WAY, label, news, reason.message, command, reason.code
        )
    news = _before_work(status) if needs_work else _after_work(status)
    return Situation(status.id, Group.UNDER_WAY, label, news, command=command)


def _before_work(status: Status) -> str:
    is_new = status.state is State.REGISTERED
    if status.round and not is_new:
        return _rounds_so_far(status)
    if status.decision.revision:
        return "is ready for its builder to revise the draft"
    if status.registration.builder == "submit":
        waiting = "is waiting for work to be submitted"
        return f"is registered, and {waiting}" if is_new else waiting
    if is_new:
        return "is registered, and ready to run"
    if status.definition.is_reproducing:
        return "has no test that reproduces its report yet"
    return "has no finished build yet"


def _after_work(status: Status) -> str:
    if status.state is State.BLOCKED:
        return "has a ruling on every finding, and is ready to go on"
    if status.round:
        return _rounds_so_far(status)
    if status.state in (State.REGISTERED, State.BASELINED):
        return "has work that is ready to be checked"
    return "is partway through its checks"


def _rounds_so_far(status: Status) -> str:
    done = f"{status.round - 1} of {status.registration.rounds} rounds"
    return f"has run {done}, and kept {status.rounds.number_kept}"


def _lapse_warning(status: Status) -> str:
    lapse = status.decision.lapse
    if lapse is None:
        return ""
    sentences = ["Your approval didn't hold, and nothing has landed."]
    if lapse.reason is None:
        sentences.append(f"On the newer {status.branch}, it isn't the change that you approved.")
    elif lapse.reason != current_reason(status):  # Otherwise it is the situation's own cause.
        sentences.append(lapse.reason.message)
    if status.draft and status.draft.digest != lapse.version.draft.digest:
        sentences.append("This is a new draft, so read it again.")
    return " ".join(sentences)

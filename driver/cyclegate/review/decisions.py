"""The owner's decisions other than approval: reject, withdraw, pause and rule on findings.

Each decision is one event in the log, which a running driver sees at its next step.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.engine.findings import load
from cyclegate.engine.landing import is_on_branch
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from cyclegate.git import history
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.fold import apply
from cyclegate.lifecycle.log import Superseded, now, person
from cyclegate.lifecycle.states import CORRECTABLE, State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.review import outbox
from cyclegate.text import listed, well_formed
from cyclegate.trust.rulings import Ruling
from cyclegate.trust.verdicts import Finding


class Occurrence(Struct, frozen=True):
    """A finding as the owner sees it: numbered, with its ruling if it has one."""

    number: int
    """Stable for the life of the cycle, so a number from an old listing is still right."""
    finding: Finding
    items: tuple[str, ...]
    """Every file or row that has this exact sentence. One ruling covers them all."""
    ruling: Ruling | None


def reject(project: Project, cycle_id: str, reason: str) -> Status:
    """Reject a draft or a proposal. The reason is shown to the next attempt."""
    if not reason.strip():
        raise BadInput("--reason is empty. Say what is wrong, so the next attempt can fix it.")
    status = project.log.read()[cycle_id]
    event = ev.Reject(note=clean_note(reason), cycle=status.id)
    if project.log.is_followed():
        apply(status, event)  # Fail now if the writing clone would refuse it later.
        return outbox.add(project, status, "reject", note=event.note)
    return decide(project, status.id, event)


def withdraw(project: Project, cycle_id: str, reason: str | None = None) -> Status:
    """End a cycle for good, unless an interrupted landing has already moved the branch."""
    project.clear_locks()
    with project.landing():
        status = project.log.read()[cycle_id]
        if status.approval and not status.landing.commit and is_on_branch(project, status):
            raise WrongState(
                f"{status.id} can't be withdrawn: its commit is already on the branch. "
                "Run `cyclegate run` to finish landing it."
            )
        return decide(project, cycle_id, ev.Withdraw(note=reason and clean_note(reason)))


def set_paused(project: Project, paused: bool, reason: str | None = None) -> None:
    if bool(project.log.read().paused) != paused:
        event = ev.Pause(note=reason and clean_note(reason)) if paused else ev.Resume()
        project.log.append("", replace(event, actor=person(project.repo)))


def decide(project: Project, cycle_id: str, event: ev.Event, seen: Status | None = None) -> Status:
    """Log an event in the owner's name, and return the cycle's new status."""
    cycle_id = project.log.read()[cycle_id].id
    project.clear_locks()
    event = replace(event, actor=event.actor or person(project.repo))
    return project.log.append(cycle_id, event, seen=seen)[cycle_id]


def clean_note(text: str) -> str:
    """Clean up the owner's text for the log. Raises BadInput if it is too long."""
    if len(text) > limits.NOTE_LENGTH:
        raise BadInput(f"The note is too long: the limit is {limits.NOTE_LENGTH:,} characters.")
    return well_formed(text).strip()


def occurrences(project: Project, status: Status) -> list[Occurrence]:
    """List a cycle's findings so far. A clone that has only the log finds none."""
    if not status.decision.findings:
        return []
    blobs = list(filter(None, history.look_up(project.git, status.decision.findings)))
    by_key: dict[str, list[Finding]] = {}
    for finding in load(project.git, blobs):
        by_key.setdefault(finding.key, []).append(finding)
    rulings = {ruling.key: ruling for ruling in status.decision.rulings}
    return [
        Occurrence(number, same[0], _distinct_items(same), rulings.get(key))
        for number, (key, same) in enumerate(by_key.items(), 1)
    ]


def _distinct_items(findings: Sequence[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(finding.item for finding in findings if finding.item))


def rule(
    project: Project,
    cycle_id: str,
    *,
    benign: Sequence[int] = (),
    real: Sequence[int] = (),
    reason: str,
) -> Status:
    """Log rulings on findings, given by number. The cycle is unblocked once all have a ruling.

    A new ruling on a finding replaces the earlier one. If the cycle was already unblocked, that
    voids any approval, and the next run checks the work again.
    """
    if not reason.strip():
        raise BadInput("No ruling was recorded: it needs a reason. Give one with --reason.")
    if both := sorted(set(benign) & set(real)):
        raise BadInput(f"No ruling was recorded: finding {both[0]} is given as benign and real.")
    status = project.log.read()[cycle_id]
    if not can_rule(status):
        raise WrongState(
            f"{status.id} has no findings to rule on: it is {status.standing}. "
            f"See `cyclegate review {status.id}`."
        )
    keys = {each.number: each.finding.key for each in occurrences(project, status)}
    if unknown := [str(number) for number in (*benign, *real) if number not in keys]:
        raise BadInput(
            f"No ruling was recorded: {status.id} has no finding {listed(unknown)}. "
            f"`cyclegate adjudicate {status.id}` lists them."
        )
    by, at = person(project.repo), now()
    choices: dict[int, Literal["benign", "real"]] = dict.fromkeys(benign, "benign")
    choices.update(dict.fromkeys(real, "real"))
    rulings = tuple(
        Ruling(key=keys[number], ruling=choice, reason=clean_note(reason), by=by, at=at)
        for number, choice in sorted(choices.items())
    )
    kind = ev.Adjudicate if status.state is State.BLOCKED else ev.Correct
    decide(project, status.id, kind(rulings=rulings), seen=status)
    return unblock(project, status.id)


def rule_once(project: Project, cycle_id: str, number: int, ruling: str, reason: str) -> Status:
    """Rule on one finding, unless it already has this very ruling, as after a double click."""
    findings = occurrences(project, project.log.read()[cycle_id])
    last = next((each.ruling for each in findings if each.number == number), None)
    if last and (last.ruling, last.reason) == (ruling, reason):
        return unblock(project, cycle_id)
    return rule(project, cycle_id, reason=reason, **{ruling: [number]})


def can_rule(status: Status) -> bool:
    """Whether the cycle has findings to rule on, or rulings that can still be corrected."""
    is_correctable = status.state in CORRECTABLE and not status.is_landing
    return status.state is State.BLOCKED or (is_correctable and bool(status.decision.rulings))


def unblock(project: Project, cycle_id: str) -> Status:
    """Unblock a cycle whose findings all have rulings, even if a crash interrupted ``rule``."""
    status = project.log.read()[cycle_id]
    if status.state is not State.BLOCKED or status.decision.unruled:
        return status
    project.clear_locks()
    try:
        return project.log.append(status.id, ev.Unblock(), seen=status)[status.id]
    except Superseded:
        return project.log.read()[status.id]

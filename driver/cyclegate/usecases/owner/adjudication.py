"""The owner's rulings on the findings that block a cycle."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from cyclegate.core import events as ev
from cyclegate.core.errors import BadInput
from cyclegate.core.rulings import Ruling
from cyclegate.core.states import State
from cyclegate.core.status import Status, WrongState
from cyclegate.core.text import listed
from cyclegate.core.verdicts import Finding
from cyclegate.effects.git import history
from cyclegate.effects.log import Superseded, now, person
from cyclegate.usecases.driving.findings import load
from cyclegate.usecases.owner.decisions import as_note
from cyclegate.usecases.project import Project


class Occurrence(Struct, frozen=True):
    number: int
    """It means the same finding all through a cycle's life, so an old list can't mislead."""
    finding: Finding
    items: tuple[str, ...]
    """Every file or row that has this very sentence. One ruling covers them all."""
    ruling: Ruling | None


def occurrences(project: Project, status: Status) -> list[Occurrence]:
    """The findings of every block so far. A clone has the log without them."""
    if not status.findings:
        return []
    blobs = list(filter(None, history.look_up(project.git, status.findings)))
    by_key: dict[str, list[Finding]] = {}
    for finding in load(project.git, blobs):
        by_key.setdefault(finding.key, []).append(finding)
    rulings = {ruling.key: ruling for ruling in status.rulings}
    return [
        Occurrence(number, same[0], _items(same), rulings.get(key))
        for number, (key, same) in enumerate(by_key.items(), 1)
    ]


def _items(findings: Sequence[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(finding.item for finding in findings if finding.item))


def rule(
    project: Project,
    cycle_id: str,
    *,
    benign: Sequence[int] = (),
    real: Sequence[int] = (),
    reason: str,
) -> Status:
    """Log rulings on findings, by their numbers. The last one lets the cycle go on."""
    if not reason.strip():
        raise BadInput("Nothing was ruled: a ruling needs a reason. Say why.")
    if both := sorted(set(benign) & set(real)):
        raise BadInput(f"Nothing was ruled: finding {both[0]} can't be both benign and real.")
    status = project.log.read()[cycle_id]
    if status.state is not State.BLOCKED:
        raise WrongState(
            f"{status.id} is {status.state}, and has no finding that waits for a ruling. "
            f"See `cyclegate review {status.id}`."
        )
    keys = {each.number: each.finding.key for each in occurrences(project, status)}
    if unknown := [str(number) for number in (*benign, *real) if number not in keys]:
        raise BadInput(
            f"Nothing was ruled: {status.id} has no finding {listed(unknown)}. "
            f"`cyclegate adjudicate {status.id}` lists them."
        )
    by, at = person(project.repo), now()
    words: dict[int, Literal["benign", "real"]] = dict.fromkeys(benign, "benign")
    words.update(dict.fromkeys(real, "real"))
    rulings = tuple(
        Ruling(key=keys[number], ruling=word, reason=as_note(reason), by=by, at=at)
        for number, word in sorted(words.items())
    )
    project.clear_locks()
    project.log.append(status.id, ev.Adjudicate(rulings=rulings, actor=by), seen=status)
    return release(project, status.id)


def release(project: Project, cycle_id: str) -> Status:
    """Unblock a cycle if every finding has its ruling. A crash may have come between the two."""
    status = project.log.read()[cycle_id]
    if status.state is not State.BLOCKED or status.unruled:
        return status
    project.clear_locks()
    try:
        return project.log.append(status.id, ev.Unblock(), seen=status)[status.id]
    except Superseded:
        return project.log.read()[status.id]

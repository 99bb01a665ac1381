"""How the owner sees and approves a stack: as one thing, whole or up to a step."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from cyclegate.engine import line, stacks
from cyclegate.engine.project import Project
from cyclegate.errors import Refused
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.review import approval


class Stack(Struct, frozen=True):
    """The unlanded steps around one cycle, each from the bottom up."""

    under: tuple[str, ...]
    above: tuple[str, ...]
    digest: str | None
    """What `approve --stack` accepts for the cycle and the steps under it, if they are ready."""


def stack_of(project: Project, status: Status) -> Stack | None:
    ledger = project.log.ledger
    under, above = ledger.steps_under(status), ledger.steps_above(status)
    if not (under or above):
        return None
    steps = [*under, status]
    digest = digest_of(steps) if are_ready(project, steps) else None
    return Stack(tuple(each.id for each in under), tuple(each.id for each in above), digest)


def in_order(project: Project) -> list[Status]:
    """Return the open cycles: first the line of drafts, and each stack together, bottom up."""
    ledger = project.log.ledger
    statuses = ledger.unfinished()
    branches = dict.fromkeys(status.branch for status in statuses)
    in_line = [status for branch in branches for status in line.drafts(project, branch)]
    once_each = {status.id: status for status in (*in_line, *statuses)}
    return ledger.with_stacks_together(list(once_each.values()))


def are_ready(project: Project, steps: Sequence[Status]) -> bool:
    """Whether each step is a draft that was made on the present draft of the one under it."""
    if not all(step.state in (State.DRAFTED, State.APPROVED) for step in steps):
        return False
    top = steps[-1]
    footing = stacks.footing_of(project, top)
    return footing.step is None or stacks.stands_on(project, top, footing.commit)


def steps_to_approve(project: Project, status: Status) -> list[Status]:
    """Return a cycle and the unlanded steps under it, bottom up. Raises unless all are ready."""
    steps = [*project.log.ledger.steps_under(status), status]
    if not are_ready(project, steps):
        raise WrongState(
            f"Nothing was approved: not every step up to {status.id} has a current draft. "
            "Run `cyclegate run`, or see `cyclegate status`."
        )
    return steps


def digest_of(steps: Sequence[Status]) -> str:
    """Return one digest for several drafts. A single draft keeps its own."""
    digests = [approval.expected_digest(step) for step in steps]
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def approve_up_to(
    project: Project,
    cycle_id: str,
    digest: str,
    *,
    wait: bool = True,
    key: Path | None = None,
    progress: Progress | None = None,
) -> Status:
    """Approve a cycle and every step under it. Each gets an approval and a commit of its own."""
    steps = steps_to_approve(project, project.log.read()[cycle_id])
    if digest != digest_of(steps):
        raise Refused(
            f"Nothing was approved: the steps up to {steps[-1].id} have another digest, so they "
            f"aren't the changes that you saw. Run `cyclegate review {steps[-1].id}`.",
            code="digest-mismatch",
        )
    for step in steps:
        status = approval.approve(
            project, step.id, approval.expected_digest(step), wait=False, key=key
        )
    if wait:
        for step in steps:
            status = approval.land(project, step.id, progress or Progress())
    return status

"""What waits for the owner: drafts, proposals and findings."""

from cyclegate.core.ledger import Ledger
from cyclegate.core.states import State
from cyclegate.core.status import Status
from cyclegate.usecases.progress import Progress
from cyclegate.usecases.project import Project


def needs_owner(status: Status) -> bool:
    if status.state is State.DRAFTED:
        return status.approval is None  # With one, a replay is about to reaffirm it.
    return status.state in (State.PROPOSED, State.BLOCKED)


def inbox(ledger: Ledger) -> list[Status]:
    """In the order of their registration."""
    return list(filter(needs_owner, ledger.unfinished()))


def failed(ledger: Ledger) -> list[Status]:
    """No decision is due on these, but the owner should hear of them."""
    return [status for status in ledger.unfinished() if status.state is State.FAILED]


def land(project: Project, cycle_id: str, progress: Progress) -> Status:
    """Finish an approval that was logged without waiting. Any other cycle is left as it is."""
    from cyclegate.usecases.owner.approval import (  # It brings the sandbox.
        approve,
        standing_approval,
    )

    status = project.log.read()[cycle_id]
    standing = standing_approval(status)
    return approve(project, cycle_id, standing.digest, progress=progress) if standing else status

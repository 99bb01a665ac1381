"""Notifies the owner of cycles that need a decision, have failed or are held up.

At the end of a tick, each cycle's current state is compared with what has been sent already. So
there is no queue to lose, and no backlog of old events to flood the owner with. A separate process
does the sending, so that a slow server doesn't hold up the tick.
"""

import hashlib
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from cyclegate.config import limits
from cyclegate.config.formats import decode_config
from cyclegate.config.layout import LAYOUTS
from cyclegate.diagnostics import debug
from cyclegate.engine.project import Project, is_owners_branch, main_branch
from cyclegate.errors import CyclegateError
from cyclegate.git import trees
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.state_files import StateFile, read_state, write_state
from cyclegate.text import unix_lines


class Notice(Struct, frozen=True):
    """One thing to tell the owner about a cycle."""

    key: str
    """The cycle's id and a hash of the event, so that it is sent once even if it is replayed."""
    status: Status


class Sent(StateFile, frozen=True):
    """The record of which notices have been sent."""

    keys: frozenset[str] = frozenset()
    receipts: frozenset[str] = frozenset()
    """A notice's key and an address's hash for each delivery, so a retry skips that address."""
    fault: str | None = None


def notify(project: Project) -> None:
    """Send any new notices. Never raises, or waits longer than ``limits.NOTIFY_WAIT_SECONDS``."""
    try:
        sent = read_sent(project)
        waiting = unsent_notices(project, sent)
        if any(_has_notify_table(project, branch) for branch in waiting):
            _start_sender(project)
        elif waiting or sent.fault:
            # Mark them as sent, so that turning on [notify] later doesn't send old events.
            keys = {each.key for notices in waiting.values() for each in notices}
            write_sent(project, Sent(sent.keys | keys))
    except (CyclegateError, OSError, ValueError, RecursionError):
        debug("notify", exc_info=True)


def _has_notify_table(project: Project, branch: str) -> bool:
    """Look in the policy's TOML, because validating it would slow down an idle tick."""
    import tomllib  # Only a tick that has something to send pays for this import.

    tip = project.policy_commit or project.target(branch)
    for layout in LAYOUTS:
        if data := tip and trees.read(project.git, tip, layout.policy):
            return bool(tomllib.loads(unix_lines(decode_config(data, layout.policy))).get("notify"))
    return False


def _start_sender(project: Project) -> None:
    # With -P, a folder named cyclegate in the repository isn't imported.
    sender = subprocess.Popen(
        [sys.executable, "-P", "-m", "cyclegate.schedule.sender"],
        cwd=project.repo.root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with suppress(subprocess.TimeoutExpired):
        sender.wait(limits.NOTIFY_WAIT_SECONDS)


def notice_for(status: Status) -> Notice | None:
    """Return the notice for a cycle's current state, or None if it needs no attention."""
    event = _event_to_tell(status)
    if event is None:
        return None
    digest = hashlib.sha256(repr(event).encode()).hexdigest()[:16]
    return Notice(f"{status.id} {digest}", status)


def _event_to_tell(status: Status) -> tuple[str, tuple[object, ...]] | None:
    """Identify what the owner should hear of. Its hash is stored, so these texts must stay."""
    pull = status.published_pull
    match status.state:
        case State.PROPOSED:
            return "is proposed", ()
        case State.BLOCKED:
            return "is blocked", (status.decision.findings[-1],)
        case State.FAILED if status.refusal:
            return f"has failed ({status.refusal.code})", (status.seq,)
        case _ if status.delay and status.state is not State.REJECTED:
            return f"is held up ({status.delay.code})", (status.attempts.used,)
        case State.DRAFTED | State.LANDED if pull and (pull.checks == "failing" or pull.conflicts):
            return "has a pull request in trouble", (pull,)
        case State.DRAFTED if status.draft and not status.approval:
            # After a rejection, or a landing that couldn't be made, the same draft is sent again.
            cause = status.reason.message if status.reason else ""
            return "is drafted", (status.draft.digest, status.decision.note, cause)
    return None


def _path(project: Project) -> Path:
    """The record is kept outside the state folder, which must be safe to delete."""
    return project.repo.locks / "notified"


def read_sent(project: Project) -> Sent:
    return read_state(_path(project), Sent)


def write_sent(project: Project, sent: Sent) -> None:
    """Save the record of sent notices, dropping those of finished cycles."""
    ledger = project.log.ledger
    finished = ledger.finished.keys() - ledger.unmerged
    keys, receipts = (
        frozenset(key for key in keys if key.partition(" ")[0] not in finished)
        for keys in (sent.keys, sent.receipts)
    )
    write_state(_path(project), Sent(keys, receipts, sent.fault))


def unsent_notices(project: Project, sent: Sent) -> dict[str, list[Notice]]:
    """Group the unsent notices by the branch whose policy has the addresses.

    A branch that a proposer made is never used, since its policy could name any address.
    """
    found = defaultdict(list)
    ledger = project.log.ledger
    for status in (*ledger.unfinished(), *(ledger[name] for name in ledger.unmerged)):
        if (each := notice_for(status)) and each.key not in sent.keys:
            is_trusted = not status.definition.objections or is_owners_branch(
                project, status.branch
            )
            found[status.branch if is_trusted else main_branch(project) or ""].append(each)
    return found

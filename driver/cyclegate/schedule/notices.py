"""Telling the owner what waits: whatever stands at the end of a tick, and hasn't been told.

So there is no queue to lose, and no history to flood with. The sending is a process of its own,
which a tick leaves behind if a server is slow.

What the owner is told without asking: that a cycle waits for them, or has failed.
"""

import hashlib
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cyclegate.config import limits
from cyclegate.config.layout import LAYOUTS
from cyclegate.diagnostics import debug
from cyclegate.engine.project import Project, is_owners_branch, main_branch
from cyclegate.errors import CyclegateError
from cyclegate.git import trees
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.state_files import StateFile, keep, recall
from cyclegate.text import counted, decode, one_line, unix_lines

NOTICES_SHOWN = 20
NOTICE_LENGTH = 300

_HARMLESS = str.maketrans({"@": "\uff20", ">": "\uff1e"})


class Notice(NamedTuple):
    key: str
    """Equal for the same news, however often a replay brings it."""
    status: Status
    news: str
    cause: str
    verb: str


def notice(status: Status) -> Notice | None:
    def of(news: str, cause: str, verb: str, *identity: object) -> Notice:
        digest = hashlib.sha256(repr((news, identity)).encode()).hexdigest()[:16]
        return Notice(f"{status.id} {digest}", status, news, cause, verb)

    cause = status.reason.message if status.reason else ""
    match status.state:
        case State.PROPOSED:
            return of("is proposed", " ".join(status.objections), "review")
        case State.BLOCKED:
            cause = f"There is no ruling on {counted(len(status.unruled), 'finding')}."
            return of("is blocked", cause, "adjudicate", status.findings[-1])
        case State.FAILED if status.refusal:
            return of(f"has failed ({status.refusal.code})", cause, "status", status.seq)
        case _ if status.delay and status.state is not State.REJECTED:
            return of(f"is held up ({status.delay.code})", cause, "status", status.attempts)
        case State.DRAFTED if status.draft and not status.approval:
            # After a rejection, or a landing that couldn't be made, the same draft is news again.
            return of("is drafted", cause, "review", status.draft.digest, status.note, cause)
    return None


def id_in(key: str) -> str:
    return key.partition(" ")[0]


def message(repository: str, notices: Sequence[Notice]) -> tuple[str, str]:
    """The title and the body of one message for all of these."""
    first = notices[0]
    news = (
        f"{first.status.id} {first.news}" if not notices[1:] else f"{len(notices)} cycles need you"
    )
    parts = [_paragraph(each) for each in notices[:NOTICES_SHOWN]]
    if len(notices) > NOTICES_SHOWN:
        parts.append(f"And {len(notices) - NOTICES_SHOWN} more: see `cyclegate status`.")
    return f"{_quoted(repository)}: {news}", "\n\n".join(parts)


def _paragraph(notice: Notice) -> str:
    status = notice.status
    lines = (
        f"{status.id} {notice.news}: {_quoted(status.registration.title)}",
        _quoted(notice.cause),
        f"Next: cyclegate {notice.verb} {status.id}",
    )
    return "\n".join(filter(None, lines))


def _quoted(text: str) -> str:
    """Apprise escapes markup, but makes a ping or a link of @everyone, <!here> and <url|words>."""
    line = one_line(text)
    line = line if len(line) <= NOTICE_LENGTH else f"{line[:NOTICE_LENGTH]}..."
    return re.sub(r"([!@]|://).*", lambda rest: rest[0].translate(_HARMLESS), line)


class Told(StateFile, frozen=True):
    keys: frozenset[str] = frozenset()
    receipts: frozenset[str] = frozenset()
    """A key and a digest of an address, for what some addresses have taken and others not."""
    fault: str | None = None


def _path(project: Project) -> Path:
    """Not in the state folder, which must be safe to delete."""
    return project.repo.locks / "notified"


def told(project: Project) -> Told:
    return recall(_path(project), Told)


def remember(project: Project, memo: Told) -> None:
    ledger = project.log.ledger
    keys, receipts = (
        frozenset(key for key in keys if id_in(key) not in ledger.finished)
        for keys in (memo.keys, memo.receipts)
    )
    keep(_path(project), Told(keys, receipts, memo.fault))


def untold(project: Project, memo: Told) -> dict[str, list[Notice]]:
    """By the branch whose policy has the addresses, which is never one of a proposer's making."""
    found = defaultdict(list)
    for status in project.log.ledger.unfinished():
        if (each := notice(status)) and each.key not in memo.keys:
            is_known = not status.objections or is_owners_branch(project, status.branch)
            found[status.branch if is_known else main_branch(project) or ""].append(each)
    return found


def notify(project: Project) -> None:
    """Never raises, and never takes longer than ``limits.NOTIFY_WAIT_SECONDS``."""
    try:
        memo = told(project)
        waiting = untold(project, memo)
        if any(_may_notify(project, branch) for branch in waiting):
            _start_sender(project)
        elif waiting or memo.fault:
            keys = {each.key for notices in waiting.values() for each in notices}
            remember(project, Told(memo.keys | keys))
    except (CyclegateError, OSError, ValueError, RecursionError):
        debug("notify", exc_info=True)


def _may_notify(project: Project, branch: str) -> bool:
    """Whether the policy has the table. To validate it would take longer than an idle tick."""
    for layout in LAYOUTS:
        if data := trees.read(project.git, f"refs/heads/{branch}", layout.policy):
            return bool(tomllib.loads(unix_lines(decode(data, layout.policy))).get("notify"))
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

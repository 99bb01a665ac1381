"""Telling the owner what waits: whatever stands at the end of a tick, and hasn't been told.

So there is no queue to lose, and no history to flood with. The sending is a process of its own,
which a tick leaves behind if a server is slow.
"""

import subprocess
import sys
import tomllib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from cyclegate.core import limits
from cyclegate.core.errors import CyclegateError
from cyclegate.core.layout import LAYOUTS
from cyclegate.core.notices import Notice, id_in, notice
from cyclegate.core.text import decode, unix_lines
from cyclegate.effects.diagnostics import debug
from cyclegate.effects.git import trees
from cyclegate.effects.memos import Memo, keep, recall
from cyclegate.usecases.intake import branches
from cyclegate.usecases.project import Project


class Told(Memo, frozen=True):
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
            is_known = not status.objections or branches.is_the_owners(project, status.branch)
            found[status.branch if is_known else branches.main_branch(project) or ""].append(each)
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
        [sys.executable, "-P", "-m", "cyclegate.usecases.cron.sending"],
        cwd=project.repo.root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with suppress(subprocess.TimeoutExpired):
        sender.wait(limits.NOTIFY_WAIT_SECONDS)

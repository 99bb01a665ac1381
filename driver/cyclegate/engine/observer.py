"""Finds out what the log can't say about a cycle, for the commands and pages that describe it.

`status` describes every open cycle, so the cost here must not grow with their number. Each
branch's policy is read once, and only the first few outdated drafts are merged.
"""

import hashlib
from contextlib import suppress

from cyclegate import __version__
from cyclegate.config import limits
from cyclegate.engine import waiting
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError
from cyclegate.git import history, trees
from cyclegate.lifecycle.situation import Present, Situation, situation
from cyclegate.lifecycle.states import FINISHED, State
from cyclegate.lifecycle.status import Status
from cyclegate.state_files import StateFile, read_state, write_state
from cyclegate.trust.changes import Oid, paths_overlap
from cyclegate.trust.reasons import Refusal

_POLICIES_KEPT = 20


class _ValidPolicies(StateFile, frozen=True):
    """Hashes of policies that are valid. Validating one would double the time of `status`."""

    hashes: tuple[str, ...] = ()


def situation_of(project: Project, status: Status) -> Situation:
    """Describe one cycle as it is now. For several, share an ``Observer``."""
    return Observer(project).situation(status)


class Observer:
    """Describes cycles as they are now. It remembers its answers, so make one for each listing."""

    def __init__(self, project: Project, most_merges: int = limits.INBOX_ROWS) -> None:
        self._project = project
        self._merges_left = most_merges
        self._driven = project.driven()
        self._tips: dict[str, Oid | None] = {}
        self._faults: dict[str, str] = {}
        self._gains: dict[tuple[Oid, Oid], set[str]] = {}

    def situation(self, status: Status) -> Situation:
        if status.state in FINISHED:
            return situation(status)
        ledger = self._project.log.ledger
        fault = self.policy_fault(status.branch)
        awaits_owner = status.state is State.DRAFTED and not status.approval
        finished = (ledger[name] for name in status.waiting_for if name in ledger.finished)
        present = Present(
            is_driven=not awaits_owner and status.id in self._driven,
            is_paused=bool(ledger.paused),
            policy_fault=fault,
            conflict="" if fault else self._conflict(status),
            withdrawn=tuple(each.id for each in finished if each.state is State.WITHDRAWN),
            missing_step=self._missing_step(status) if awaits_owner else None,
        )
        return situation(status, present)

    def _missing_step(self, status: Status) -> str | None:
        """Name a step under a draft that was sent back or given up. The next run logs the wait."""
        ledger = self._project.log.ledger
        for step in (*ledger.steps_under(status), status):
            lower = ledger.get(step.registration.on or "")
            if lower and not lower.has_standing_draft and lower.state is not State.UNCHANGED:
                return lower.id
        return None

    def policy_fault(self, branch: str) -> str:
        """Say why a branch's policy can't be read, or return an empty string if it can."""
        if branch not in self._faults:
            try:
                tip = self._tips[branch] = self._project.tip(branch)
                self._validate_policy(tip)
                self._faults[branch] = ""
            except CyclegateError as error:
                self._faults[branch] = error.message
        return self._faults[branch]

    def _validate_policy(self, tip: Oid) -> None:
        project = self._project
        _, text = project.policy_file(project.policy_commit or tip) or (None, b"")
        key = hashlib.sha256(__version__.encode() + text).hexdigest()
        path = project.repo.state / "valid-policies"
        known = read_state(path, _ValidPolicies).hashes
        if text and key in known:
            return
        project.rules(tip)
        with suppress(OSError):
            write_state(path, _ValidPolicies((*known, key)[-_POLICIES_KEPT:]))

    def _conflict(self, status: Status) -> str:
        """Say how a draft conflicts with its branch. The next run would find the same."""
        project, draft, tip = self._project, status.draft, self._tips[status.branch]
        if not (draft and tip and tip != draft.base and self._merges_left) or status.is_landing:
            return ""
        self._merges_left -= 1
        step = status.registration.on
        if step and not waiting.has_landed(project, step, status.branch):
            return ""  # It stands on that step's draft, and not on the branch.
        if waiting.is_known_to_merge(project, status, tip):
            return ""
        if not history.has_all(project.git, sorted(status.needed_objects)):
            return ""
        if (draft.base, tip) not in self._gains:
            self._gains[draft.base, tip] = trees.changed_paths(project.git, draft.base, tip)
        ours = trees.changed_paths(project.git, draft.base, draft.tree)
        if not paths_overlap(ours, self._gains[draft.base, tip]):
            return ""
        return _merge_conflict(project, status, tip)


def _merge_conflict(project: Project, status: Status, tip: Oid) -> str:
    from cyclegate.engine.terms import Terms  # It is slow to load, and few drafts get this far.

    assert status.latest
    try:
        Terms.of(project, status).moved_to(tip).rebased(status.latest.work)
    except Refusal as refusal:
        return refusal.reason.message
    return ""

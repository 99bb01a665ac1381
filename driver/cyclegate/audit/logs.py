"""Reads and verifies each log from its first event, without trusting any cache.

It also defines what the rest of the audit works with: landings, matched commits and remarks.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from cyclegate.engine.matching import Landed
from cyclegate.engine.messages import Message, body_of
from cyclegate.git.history import Commit, Tip
from cyclegate.git.repository import Repository
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle import log
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.text import counted
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid

PAGE_EVENTS = 20_000


class Fault(StrEnum):
    """Findings that fail the audit."""

    SHALLOW_CLONE = "shallow-clone"
    DAMAGED_LOG = "damaged-log"
    REWRITTEN_LOG = "rewritten-log"
    TRUNCATED_LOG = "truncated-log"
    UNANCHORED = "unanchored"
    FORGED_TRAILER = "forged-trailer"
    UNAPPROVED = "unapproved"
    ALTERED_COMMIT = "altered-commit"
    BAD_SIGNATURE = "bad-signature"
    LOST_LANDING = "lost-landing"
    NO_CYCLE = "no-cycle"


class Note(StrEnum):
    """Findings that are reported, but don't fail the audit."""

    SAME_CHANGE = "same-change"
    REAPPLIED = "reapplied"
    FORGE_APPROVED = "forge-approved"
    NOT_MERGED = "not-merged"
    INTERRUPTED = "interrupted"
    UNPROVEN = "unproven"
    UNCHECKED = "unchecked"
    OUT_OF_RANGE = "out-of-range"


class Remark(Struct, frozen=True):
    """One fault or note, with the commit and the cycle that it concerns."""

    code: Fault | Note
    message: str
    commit: Oid | None = None
    cycle: str | None = None


class AuditError(Exception):
    """A fault that stops the checks of one commit or one log. The audit goes on with the next."""

    def __init__(
        self, code: Fault, message: str, commit: Oid | None = None, cycle: str | None = None
    ) -> None:
        self.remark = Remark(code, message, commit, cycle)


@dataclass(eq=False)
class VerifiedLog:
    """A log that has been read and checked to its end."""

    tip: Tip
    ledger: Ledger = field(default_factory=Ledger)
    event_numbers: dict[Oid, int] = field(default_factory=dict)
    """The event number of each of the log's commits."""
    by_cycle: dict[str, dict[Oid, "Landing"]] = field(default_factory=dict)
    """Each cycle's landings. It has several if it was retried after a revert."""
    policies: dict[str, Oid] = field(default_factory=dict)
    """The policy's commit, for each cycle that was judged by a policy on its own branch."""
    requested: list[ev.Event] = field(default_factory=list)
    """The decisions that came from other clones."""

    @property
    def landings(self) -> list["Landing"]:
        return [each for landings in self.by_cycle.values() for each in landings.values()]


class Landing(NamedTuple):
    """A commit that a log says has landed, or was about to."""

    log: VerifiedLog
    status: Status
    commit: Oid
    branch: str
    draft: ev.Draft
    approval: ev.Approval
    paths: tuple[str, ...]
    anchors: range
    """The events that its trailer may name: from the approval to the making of the commit."""

    @property
    def cycle(self) -> str:
        return self.status.id

    @property
    def policy(self) -> Oid | None:
        return self.log.policies.get(self.cycle)

    @property
    def message(self) -> Message:
        return Message(body_of(self.status.definition), self.draft.trailers)

    @property
    def change(self) -> Landed:
        """What ``engine.matching`` needs in order to recognise a copy of it."""
        records = tuple(addition.path for addition in self.status.evidence.additions)
        below = (each for each in self.log.landings if each.commit == self.draft.base)
        base_tree = next((each.draft.tree for each in below), None)
        return Landed(self.cycle, self.commit, self.draft, self.paths, records, base_tree)

    def has_message(self, commit: Commit, citation: trailers.Citation) -> bool:
        """Whether a commit's message is exactly the approved one, with this citation."""
        body, others = self.message
        # A commit that was approved on the forge was written before anybody could sign it off.
        others = trailers.signed_off(
            others, None if self.approval.forge else self.approval.approver
        )
        return trailers.is_message(commit.message, body, citation, others)


class MatchedCommit(NamedTuple):
    """A commit that contains a landing's change: the landed commit itself, or a copy of it."""

    commit: Commit
    landing: Landing
    old: Oid
    new: Oid
    """The change, as two trees."""
    in_place: bool = True
    """Whether a comparison with the approved files proved that each edit is in the same place."""

    @property
    def is_original(self) -> bool:
        return self.commit.oid == self.landing.commit


def find_copies(branches: Mapping[str, Sequence[Tip]]) -> list[Sequence[Tip]]:
    """Return the local and remote copies of each log."""
    return [copies for name, copies in sorted(branches.items()) if log.is_log(name)]


def longest_copy(repo: Repository, copies: Sequence[Tip]) -> Tip:
    """Return the copy of a log that is furthest ahead."""
    found, *others = copies
    for other in others:
        if other.commit != found.commit and repo.is_ancestor(found.commit, other.commit):
            found = other
    return found


def events(repo: Repository, tip: Tip) -> Iterator[log.Logged]:
    """Yield a log's events, a page at a time, as git holds a reversed listing in memory."""
    commits = repo.git.run("rev-list", "--first-parent", "--reverse", tip.commit, "--").split()
    ends = [end.decode() for end in commits[PAGE_EVENTS - 1 : -1 : PAGE_EVENTS]]
    del commits
    for page, (after, end) in enumerate(itertools.pairwise([None, *ends, tip.commit])):
        assert end
        yield from log.events(repo.git, end, after, page * PAGE_EVENTS)


def compare_copies(verified: VerifiedLog, copies: Sequence[Tip]) -> Iterator[Remark]:
    """Check that each copy of a log is a prefix of the longest. Only a remote one may lag."""
    for copy in copies:
        if copy.commit not in verified.event_numbers:
            message = (
                f"The log was rewritten, or two clones wrote to it: {copy.name} and "
                f"{verified.tip.name} have diverged. Compare them with `git log`."
            )
            yield Remark(Fault.REWRITTEN_LOG, message, copy.commit)
        elif copy.is_local and copy.commit != verified.tip.commit:
            lacking = verified.ledger.seq - verified.event_numbers[copy.commit]
            message = (
                f"The log is truncated: {copy.name} lacks {counted(lacking, 'event')} of "
                f"{verified.tip.name}. If it is only out of date, run "
                f"`git fetch . {verified.tip.name}:{copy.name}`."
            )
            yield Remark(Fault.TRUNCATED_LOG, message, copy.commit)


def verify(repo: Repository, tip: Tip) -> VerifiedLog:
    """Read a log and collect its landings. Raises AuditError at the first invalid event."""
    verified = VerifiedLog(tip)
    trails: dict[str, _Trail] = defaultdict(_Trail)
    for commit, event in _checked_events(repo, verified):
        verified.event_numbers[commit] = event.seq
        if ev.request_in(event):
            verified.requested.append(event)
        match event:
            case ev.Baseline() | ev.Gate() | ev.Verify() if event.policy:
                verified.policies[event.cycle] = event.policy
            case ev.Baseline() | ev.Gate() | ev.Verify():
                verified.policies.pop(event.cycle, None)
            case ev.Follow() if event.pull.state == "reverted":  # A retry may replace this landing.
                _add_landing(verified, event.cycle, trails[event.cycle])
        trails[event.cycle].follow(event)
    for cycle_id, trail in trails.items():
        if trail.commits:
            _add_landing(verified, cycle_id, trail)
    return verified


@dataclass
class _Trail:
    """What a cycle's events say about the commits that it made."""

    commits: dict[Oid, tuple[tuple[str, ...], range]] = field(default_factory=dict)
    """For each draft and each intended commit, its paths and the events that it may cite."""
    published: dict[str, int] = field(default_factory=dict)
    """For each digest, the first event that a draft cites which was published for review."""
    draft: ev.Drafted | None = None
    verified: int = 0
    approved: int = 0

    def follow(self, event: ev.Event) -> None:
        match event:
            case ev.Verify():
                self.verified = event.seq
            case ev.Drafted():
                self.draft = event
                self.commits[event.draft.commit] = event.paths, range(self.verified, event.seq)
            case ev.Follow() if self._publishes_draft(event.pull):
                assert self.draft
                self.published.setdefault(self.draft.draft.digest, self.verified)
            case ev.Follow() if event.pull.state == "reverted":
                self.published.clear()
            case ev.Approve():  # An approval survives any rebase or replay before the landing.
                self.approved = event.seq
            case ev.Intend():
                assert self.draft
                # The forge may merge a published draft before its approved copy is pushed.
                first = self.published.get(self.draft.draft.digest, self.approved)
                cited = range(min(first, self.approved), event.seq)
                self.commits[event.commit] = self.draft.paths, cited

    def _publishes_draft(self, pull: ev.Pull) -> bool:
        is_draft = self.draft is not None and pull.commit == self.draft.draft.commit
        return is_draft and not pull.was_merged


def _add_landing(verified: VerifiedLog, cycle_id: str, trail: _Trail) -> None:
    status = verified.ledger[cycle_id]
    commit = status.landing.intended
    if commit and status.state in (State.LANDED, State.APPROVED):
        assert status.draft and status.approval
        paths, anchors = trail.commits[commit]
        landing = Landing(
            verified, status, commit, status.branch, status.draft, status.approval, paths, anchors
        )
        verified.by_cycle.setdefault(cycle_id, {})[commit] = landing


def _checked_events(repo: Repository, verified: VerifiedLog) -> Iterator[tuple[Oid, ev.Event]]:
    try:
        for logged in events(repo, verified.tip):
            log.fold(verified.ledger, logged)
            _require_consistent(verified.ledger, logged)
            yield logged.commit, logged.event
    except log.Damaged as error:
        raise AuditError(Fault.DAMAGED_LOG, f"{verified.tip.name}: {error.message}") from None


def _require_consistent(ledger: Ledger, logged: log.Logged) -> None:
    """Check an event's state and subject line, which the fold ignores but people read."""
    event = logged.event
    status = ledger.get(event.cycle)
    state = status.state if status else None
    if event.state != state:
        cause = f"event {event.seq} records the state {event.state}, but its step leads to {state}"
        raise log.Damaged(logged.commit, cause)
    subject = log.subject(event)
    if logged.heading != f"{subject}\n".encode():
        raise log.Damaged(logged.commit, f"the message of event {event.seq} isn't {subject!r}")

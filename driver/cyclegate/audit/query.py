"""Searches the log by cycle, commit, state, path, actor and date, and describes its events."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time
from typing import Any, NamedTuple

import msgspec

from cyclegate.audit import logs
from cyclegate.config.patterns import composed, matches
from cyclegate.errors import BadInput, Refused
from cyclegate.git import history
from cyclegate.git.history import Tip
from cyclegate.git.repository import Repository
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.recurrence import template_of
from cyclegate.lifecycle.states import State
from cyclegate.text import listed
from cyclegate.trust.changes import Oid
from cyclegate.trust.trailers import citations
from cyclegate.trust.verdicts import Result

Cycles = set[tuple[str, str]]
"""Pairs of a log's name and a cycle's id, since two logs may use the same id."""


class Entry(NamedTuple):
    """An event, with the log and the commit that store it."""

    log: str
    commit: Oid
    event: ev.Event

    @property
    def cycle(self) -> tuple[str, str]:
        return self.log, self.event.cycle


class Filter(NamedTuple):
    states: Sequence[State] = ()
    actor: str | None = None
    since: str | None = None
    until: str | None = None
    """``since`` and ``until`` are in the log's time format, so they compare as strings."""

    def admits(self, event: ev.Event) -> bool:
        return (
            (not self.states or event.state in self.states)
            and (self.actor is None or self.actor.casefold() == event.actor.casefold())
            and (self.since is None or event.at >= self.since)
            and (self.until is None or event.at <= self.until)
        )


def moment(text: str, *, day_at: time) -> str:
    """Convert an ISO date or time, UTC by default, to the log's format. Raises ValueError."""
    try:
        found = datetime.combine(date.fromisoformat(text), day_at)
    except ValueError:
        found = datetime.fromisoformat(text)
    utc = found.astimezone(UTC) if found.tzinfo else found
    return utc.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


class History:
    """Read-only access to the events of every log in a repository."""

    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        copies = logs.find_copies(history.branches(repo))
        self._tips = [logs.longest_copy(repo, tips) for tips in copies]

    def entries(self, cycles: Cycles | None = None) -> Iterator[Entry]:
        """Yield the events of these cycles, or of all, oldest first."""
        merged = heapq.merge(*map(self._read, self._tips), key=lambda entry: entry.event.at)
        return (entry for entry in merged if cycles is None or entry.cycle in cycles)

    def _read(self, tip: Tip) -> Iterator[Entry]:
        for logged in logs.events(self._repo, tip):
            yield Entry(tip.name, logged.commit, logged.event)

    def named(self, name: str) -> tuple[Cycles, str | None]:
        """Find the cycles for an id or a commit, with a warning if only trailers link them."""
        commit = self._repo.resolve(f"{name}^{{commit}}")
        message = next(history.commits(self._repo.git, "-1", commit)).message if commit else ""
        cited, cycle_id = citations(message), composed(name)
        by_id: Cycles = set()
        by_commit: Cycles = set()
        by_trailer: Cycles = set()
        for entry in self.entries():
            if cycle_id and cycle_id in (entry.event.cycle, template_of(entry.event.cycle)):
                by_id.add(entry.cycle)
            if (made := _commit_of(entry.event)) and made in (commit, name):
                by_commit.add(entry.cycle)
            by_trailer |= {(entry.log, each.cycle) for each in cited if each.anchor == entry.commit}
        if by_id or by_commit:
            return by_id or by_commit, None
        if by_trailer:
            return by_trailer, (
                f"No log names the commit {name}, so only its trailers link it to these events. "
                "Run `cyclegate audit` to see whether it is a squash, a rebase or a forgery."
            )
        if commit:
            raise Refused(f"{name} didn't come through any logged cycle.", code="no-cycle")
        raise BadInput(
            f"No cycle or commit is named {name!r}. `cyclegate log` lists them.", code="unknown-id"
        )

    def touching(self, pattern: str) -> Cycles:
        """Return the cycles that drafted a change to a matching path, or were refused for one."""
        return {
            entry.cycle
            for entry in self.entries()
            if any(matches(pattern, path) for path in _paths_of(entry.event))
        }


def _commit_of(event: ev.Event) -> Oid | None:
    if isinstance(event, ev.Drafted):
        return event.draft.commit
    return event.commit if isinstance(event, ev.Intend | ev.Land | ev.Accept) else None


def _paths_of(event: ev.Event) -> Sequence[str]:
    if isinstance(event, ev.Refuse | ev.Fail):
        return event.reason.paths
    return event.paths if isinstance(event, ev.Drafted) else ()


def document(entry: Entry) -> dict[str, Any]:
    """Return an event as JSON, with the log and the commit that store it."""
    stored: dict[str, Any] = msgspec.to_builtins(entry.event)
    return stored | {"log": entry.log, "log_commit": entry.commit}


def detail(event: ev.Event) -> str:
    """Describe an event in a few words, for one line of ``cyclegate log``."""
    match event:
        case ev.Register(preapproved=True):
            return f"{event.registration.title} (pre-approved by the policy)"
        case ev.Register() | ev.Propose() | ev.Replace():
            return event.registration.title
        case ev.TryPlan():
            return f"{event.plan}: {event.result.verdict}"
        case ev.Baseline():
            before = f"{_list_verdicts([event.result])} " if event.result else ""
            return f"{before}on {event.base[:12]}"
        case ev.Attempt():
            which = f"round {event.round}" if event.round else f"attempt {event.number}"
            return which + (f": {event.override}" if event.override else "")
        case ev.Round(reason=reason):
            outcome = f"dropped, {reason.code}: {reason.message}" if reason else "kept"
            return f"round {event.number} {outcome}"
        case ev.Conclude():
            return event.why
        case ev.Submit() | ev.Build():
            return f"tree {event.work.tree[:12]}"
        case ev.Rebase():
            return f"onto {event.base[:12]}"
        case ev.Gate(baseline=Result() as before) | ev.Verify(baseline=Result() as before):
            return f"{_list_verdicts(event.results)}; without the work, {_list_verdicts([before])}"
        case ev.Gate() | ev.Verify():
            return f"{_list_verdicts(event.results)}; sandbox {event.sandbox}"
        case ev.Record():
            return listed([addition.path for addition in event.additions])
        case ev.Stage():
            return f"tree {event.tree[:12]}"
        case ev.Drafted():
            return f"digest {event.draft.digest[:12]}: {listed(event.paths)}"
        case ev.Approve(approval=approval):
            signed = ", with a signature" if approval.signature else ""
            return f"digest {approval.digest[:12]}, by {approval.name}{signed}"
        case ev.Accept(approval=approval) if approval.forge:
            return (
                f"{event.commit[:12]}, by {approval.name}'s {approval.forge}, on the forge's word"
            )
        case ev.Accept():
            return f"{event.commit[:12]} stands, as {event.approval.name} had approved it"
        case ev.Follow(pull=pull):
            return ", ".join(
                [f"#{pull.number}" if pull.number else "branch", pull.state, *pull.health]
            )
        case ev.Intend():
            return event.commit[:12]
        case ev.Land():
            return f"{event.commit[:12]} on {event.branch}"
        case ev.Wait(waiting_for=ids) if ids:
            return f"for {listed(ids)}"
        case ev.Refuse() | ev.Fail() | ev.Return() | ev.Wait() if event.reason:
            return f"{event.reason.code}: {event.reason.message}"
        case ev.Spent():
            return f"${event.spend.usd:.2f}" if event.spend.usd else ""
        case ev.Block():
            return f"findings: {len(event.keys)}"
        case ev.Revise(revision=revision, message=message):
            edit = f"tree {revision.work.tree[:12]}" if revision.is_edited else None
            parts = {"edit": edit, "note": revision.note, "message": message}
            return "; ".join(f"{name}: {text}" for name, text in parts.items() if text)
        case ev.Adjudicate() | ev.Correct():
            return listed([f"{each.ruling}: {each.reason}" for each in event.rulings])
        case ev.Reject() | ev.Retry() | ev.Withdraw() | ev.Pause() | ev.Ignore():
            return event.note or ""
    return ""


def _list_verdicts(results: Iterable[Result]) -> str:
    return ", ".join(f"{result.name} {result.verdict}" for result in results)

"""The log as people ask about it: by cycle, commit, state, path, actor and date."""

import heapq
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time
from typing import NamedTuple

from cyclegate.core import events as ev
from cyclegate.core.changes import Oid
from cyclegate.core.errors import BadInput, Refused
from cyclegate.core.patterns import composed, matches
from cyclegate.core.recurrence import template_of
from cyclegate.core.states import State
from cyclegate.core.trailers import citations
from cyclegate.effects.git import history
from cyclegate.effects.git.history import Tip
from cyclegate.effects.git.repository import Repository
from cyclegate.usecases.audit import logs

Cycles = set[tuple[str, str]]
"""A log's name and an id: two logs may use the same id."""


class Entry(NamedTuple):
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
    """Both as the log writes times."""

    def admits(self, event: ev.Event) -> bool:
        return (
            (not self.states or event.state in self.states)
            and (self.actor is None or self.actor.casefold() == event.actor.casefold())
            and (self.since is None or event.at >= self.since)
            and (self.until is None or event.at <= self.until)
        )


def moment(text: str, *, day_at: time) -> str:
    """An ISO date or time, in UTC unless it has an offset. Raises ValueError for anything else."""
    try:
        found = datetime.combine(date.fromisoformat(text), day_at)
    except ValueError:
        found = datetime.fromisoformat(text)
    utc = found.astimezone(UTC) if found.tzinfo else found
    return utc.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"


class History:
    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        self._tips = [logs.longest(repo, tips) for tips in logs.find(history.branches(repo))]

    def entries(self, cycles: Cycles | None = None) -> Iterator[Entry]:
        """Every log's events, oldest first."""
        merged = heapq.merge(*map(self._read, self._tips), key=lambda entry: entry.event.at)
        return (entry for entry in merged if cycles is None or entry.cycle in cycles)

    def _read(self, tip: Tip) -> Iterator[Entry]:
        for logged in logs.events(self._repo, tip):
            yield Entry(tip.name, logged.commit, logged.event)

    def named(self, name: str) -> tuple[Cycles, str | None]:
        """The cycles that an id or a commit stands for, and a warning if only trailers say so."""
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
                f"Only the trailers of {name} tie it to these events: no log names the commit. "
                "`cyclegate audit` tells a squash or a rebase from a forgery."
            )
        if commit:
            raise Refused(f"{name} didn't come through a cycle of any log here.", code="no-cycle")
        raise BadInput(
            f"No cycle or commit is named {name!r}. `cyclegate log` lists them.", code="unknown-id"
        )

    def touching(self, pattern: str) -> Cycles:
        """The cycles that drafted a change to such a path, or were refused over one."""
        return {
            entry.cycle
            for entry in self.entries()
            if any(matches(pattern, path) for path in _paths_of(entry.event))
        }


def _commit_of(event: ev.Event) -> Oid | None:
    if isinstance(event, ev.Drafted):
        return event.draft.commit
    return event.commit if isinstance(event, ev.Intend | ev.Land) else None


def _paths_of(event: ev.Event) -> Sequence[str]:
    if isinstance(event, ev.Refuse | ev.Fail):
        return event.reason.paths
    return event.paths if isinstance(event, ev.Drafted) else ()

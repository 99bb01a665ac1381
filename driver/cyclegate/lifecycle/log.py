"""The log: a branch with one commit for each event, appended by compare-and-swap.

An event is the JSON on the last line of its commit's message. It records its parent commit and its
sequence number, so editing, dropping or moving one is detected even if the commits were rebuilt.
"""

import functools
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cyclegate import __version__
from cyclegate.config.formats import LOG_FORMAT, require_known
from cyclegate.errors import Refused
from cyclegate.files import write_atomically
from cyclegate.git import refs, trees
from cyclegate.git.command import Git, GitFailed
from cyclegate.git.repository import Repository
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.fold import apply
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.lifecycle.values import Value
from cyclegate.locks import locked
from cyclegate.text import well_formed
from cyclegate.trust.changes import Oid

BRANCH = "cyclegate/log"


def is_log(branch: str) -> bool:
    return branch == BRANCH or branch.startswith(f"{BRANCH}-")


class Superseded(WrongState):
    """Another process changed the cycle while this step was running."""


class NotWriter(Refused):
    """This clone only follows the log."""

    code = "not-writer"

    def __init__(self) -> None:
        super().__init__(
            "Nothing was changed, because another clone writes this log. Do it there, or make "
            "this clone the writer with `cyclegate run`. With forge.log_remote, any clone can "
            "approve, reject and revise."
        )


class Damaged(Refused):
    """The log's commits don't form a valid sequence of events."""

    code = "damaged-log"

    def __init__(self, commit: Oid, cause: str) -> None:
        super().__init__(
            f"The log is damaged at {commit[:12]}: {cause.rstrip('.')}. "
            "Restore its branch from the reflog or from a clone."
        )


class Logged(Struct, frozen=True):
    """An event, and the commit that stores it."""

    commit: Oid
    event: ev.Event
    heading: bytes = b""
    """The part of the commit message that comes before the event's JSON."""


def events(git: Git, tip: Oid, after: Oid | None = None, seq: int = 0) -> Iterator[Logged]:
    """Read events from git, oldest first. Raises Damaged at the first break in the chain."""
    span = (tip, f"^{after}") if after else (tip,)
    # With --topo-order, git would read back past ``after``, as far as its last commit-graph.
    options = ("--reverse", "--first-parent", "--no-commit-header", "--format=%H %P%n%B%x00")
    for position, record in enumerate(git.records("rev-list", *options, *span, "--"), seq + 1):
        logged = _parse(record.strip(), after, position)
        after = logged.commit
        yield logged


def timeline(git: Git, status: Status) -> list[ev.Event]:
    """Return the events that led to a status. Their chain was checked when they were folded."""
    options = ("--no-walk=unsorted", "--stdin", "--no-commit-header", "--format=%B%x00")
    commits = "".join(f"{commit}\n" for commit in status.log_commits)
    *messages, _ = git.run("rev-list", *options, stdin=commits.encode()).split(b"\0")
    return [_decoder().decode(message.strip().rpartition(b"\n")[2]) for message in messages]


@functools.cache
def _decoder() -> "msgspec.json.Decoder[ev.AnyEvent]":
    """Built on first use, because an idle tick has no new event to read."""
    return msgspec.json.Decoder(ev.AnyEvent)


def _parse(record: bytes, parent: Oid | None, seq: int) -> Logged:
    ids, _, message = record.partition(b"\n")
    commit, *parents = ids.decode().split()
    heading, _, line = message.rpartition(b"\n")
    try:
        event: ev.Event = _decoder().decode(line)
    except (msgspec.MsgspecError, ValueError) as error:
        with suppress(msgspec.MsgspecError, ValueError):
            require_known(msgspec.json.decode(line, type=dict).get("format"), "The log", LOG_FORMAT)
        raise Damaged(commit, f"it holds no event ({error})") from None
    require_known(event.format, "The log", LOG_FORMAT)
    if event.seq != seq:
        raise Damaged(commit, f"event {event.seq} is in place {seq}: one was dropped or moved")
    if event.parent != parent or parents != ([parent] if parent else []):
        raise Damaged(commit, f"event {seq} was written after another event than this: an edit")
    return Logged(commit, event, heading)


def fold(ledger: Ledger, logged: Logged) -> None:
    """Apply a stored event to the ledger. Raises Damaged if the state machine forbids it."""
    try:
        ledger.add(logged.commit, _upgraded(logged.event, ledger))
    except WrongState as error:
        raise Damaged(logged.commit, error.message) from None


def _upgraded(event: ev.Event, ledger: Ledger) -> ev.Event:
    """Fill in what an older format left implicit, so that the folds needn't know about formats."""
    if isinstance(event, ev.Unfreeze) and event.format < 3:
        status = ledger.get(event.cycle)
        if status and status.candidates.carried:
            return replace(event, fixes=(status.candidates.carried.work,))
    return event


class Log:
    """Reads and appends to one repository's log. Threads may share an instance."""

    def __init__(
        self,
        repo: Repository,
        remote: Callable[[], str | None],
        policy: Callable[[], Oid | None],
    ) -> None:
        """``remote`` returns the remote from which `sync` fetches the log, if there is one.

        ``policy`` returns the value for ``Event.policy``. Both are called only when needed.
        """
        self._policy = policy
        self._repo = repo
        self._remote = remote
        self._ledger: Ledger | None = None
        self._is_local = False
        self._thread_lock = threading.RLock()
        name = repo.config.get("cyclegate.log", BRANCH)
        self.branch = name if is_log(name) else f"{BRANCH}-{name}"

    def read(self) -> Ledger:
        """Return the up-to-date ledger. The object is shared, and later appends modify it."""
        with self._thread_lock:
            tip = self.tip()
            ledger = self._ledger or self._read_cache()
            if ledger.tip != tip:
                ledger = self._catch_up(ledger, tip)
                if self._ledger is None:
                    self._write_cache(ledger)
            self._ledger = ledger
            return ledger

    def read_after(self, earlier: Ledger | None) -> Ledger:
        """Read on from another ``Log``'s answer, and return a copy that appends won't modify."""
        self._ledger = earlier.copy() if earlier else None
        return self.read().copy()

    @property
    def ledger(self) -> Ledger:
        """The ledger as this process last saw it."""
        return self._ledger or self.read()

    def tip(self) -> Oid | None:
        """Return the log's latest commit. A fresh clone continues from the remote's copy."""
        if tip := self._repo.tip(self.branch):
            self._is_local = True
            return tip
        local = f"refs/heads/{self.branch}"
        query = ("--format=%(refname) %(objectname)", local, f"refs/remotes/*/{self.branch}")
        lines = self._repo.git.line("for-each-ref", *query)
        tips = dict(line.split() for line in lines.splitlines())
        self._is_local = local in tips
        if tips and not self._is_local and self._remote():
            return self.fetched_tip()
        return tips.get(local) or next(iter(tips.values()), None)

    def fetched_tip(self) -> Oid | None:
        """Return the latest commit of the copy that `sync` fetches."""
        remote = self._remote()
        if remote is None:
            return None
        return self._repo.fetched_tip(remote, self.branch)

    def is_followed(self) -> bool:
        """Whether another clone writes the log, so that this one has only the fetched copy."""
        return self.tip() is not None and not self._is_local and self._remote() is not None

    def place_of(self, commit: Oid | None) -> int | None:
        """Return the number of the event in a commit, or None if that isn't in this log."""
        git, tip = self._repo.git, self.tip()
        if not (commit and tip and commit.isalnum() and trees.commit_at(git, commit) == commit):
            return None
        is_in_log = self._repo.is_ancestor(commit, tip)
        return int(git.line("rev-list", "--count", commit)) if is_in_log else None

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Hold the lock that every thread and process takes before it moves a ref."""
        with self._thread_lock, locked(self._repo.locks / "log.lock"):
            yield

    def append(self, cycle_id: str, event: ev.Event, *, seen: Status | None = None) -> Ledger:
        """Append an event, and return the updated ledger.

        If ``seen`` is given and the cycle has had an event since that status, raise Superseded.
        """
        with self.exclusive():
            try:
                return self._append(self.ledger, cycle_id, event, seen)
            except (GitFailed, WrongState):
                # Our ledger may be out of date. That is rare, so it is only reread on failure.
                stale = self.ledger.tip, self._is_local
                if (self.read().tip, self._is_local) == stale:
                    raise
                return self._append(self.ledger, cycle_id, event, seen)

    def _append(
        self, ledger: Ledger, cycle_id: str, event: ev.Event, seen: Status | None
    ) -> Ledger:
        if not self._is_local and self.is_followed():
            raise NotWriter
        before = ledger.get(cycle_id)
        if seen and before and before.seq != seen.seq:
            raise Superseded(f"{cycle_id} has just become {before.state}. Check its status.")
        event = self._with_metadata(event, ledger, cycle_id)
        keep: list[refs.Move] = []
        if cycle_id:
            after = apply(before, event)
            event, keep = replace(event, state=after.state), _keep_alive_refs(before, after)
        git = self._repo.git
        empty_tree = trees.tree_of(git, ledger.tip) if ledger.tip else trees.empty_tree(git)
        commit = trees.commit(git, empty_tree, filter(None, [ledger.tip]), _message(event))
        # The branch must be where the ledger has it. With no events, that means absent.
        old = ledger.tip if ledger.tip and self._is_local else refs.ABSENT
        moves = [*keep, refs.Move(f"refs/heads/{self.branch}", commit, old)]
        refs.move(self._repo, moves, why="cyclegate: log")
        self._is_local = True
        ledger.add(commit, event)
        return ledger

    def _with_metadata(self, event: ev.Event, ledger: Ledger, cycle_id: str) -> ev.Event:
        return replace(
            event,
            format=LOG_FORMAT,
            seq=ledger.seq + 1,
            parent=ledger.tip,
            at=now(),
            actor=event.actor or "driver",
            cycle=cycle_id,
            policy=self._policy(),
        )

    def _catch_up(self, ledger: Ledger, tip: Oid | None) -> Ledger:
        """Apply the events that the ledger lacks, or rebuild it if that doesn't reach ``tip``."""
        if tip is None:
            return Ledger()
        if ledger.tip is not None:
            with suppress(Damaged, GitFailed):  # The branch may have been replaced.
                for logged in events(self._repo.git, tip, ledger.tip, ledger.seq):
                    fold(ledger, logged)
            if ledger.tip == tip:
                return ledger
        ledger = Ledger()
        for logged in events(self._repo.git, tip):
            fold(ledger, logged)
        return ledger

    def _read_cache(self) -> Ledger:
        with suppress(OSError, msgspec.MsgspecError):
            data = memoryview((self._repo.state / "ledger").read_bytes())
            if data[:4] == _checksum(data[4:]):
                return msgspec.msgpack.decode(data[4:], type=Ledger)
        return Ledger()

    def _write_cache(self, ledger: Ledger) -> None:
        data = msgspec.msgpack.encode(ledger)
        with suppress(OSError):
            write_atomically(self._repo.state / "ledger", _checksum(data) + data)


def _checksum(data: bytes | memoryview) -> bytes:
    """Checksum the cached ledger and its fields, so that no other release's cache is believed."""
    parts = sorted(each.__struct_fields__ for each in Value.__subclasses__())
    shape = f"{__version__} {Ledger.__struct_fields__} {parts}"
    return zlib.crc32(data, zlib.crc32(shape.encode())).to_bytes(4)


def _keep_alive_refs(before: Status | None, after: Status) -> list[refs.Move]:
    """Return the ref updates that protect the cycle's current objects from ``git gc``."""
    old = before.objects if before else set()
    new = after.objects
    return [
        refs.Move(f"refs/cyclegate/{after.id}/{oid}", oid if oid in new else None)
        for oid in sorted(old ^ new)
    ]


def subject(event: ev.Event) -> str:
    return f"{event.cycle}: {event.step} -> {event.state}" if event.cycle else event.step


def _message(event: ev.Event) -> str:
    return f"{subject(event)}\n\n{msgspec.json.encode(event).decode()}\n"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def person(repo: Repository) -> str:
    """Identify the current user, by git's ``user.email`` or else by login name."""
    import getpass  # An idle tick doesn't load it.

    try:
        return well_formed(repo.config.get("user.email") or getpass.getuser())
    except (KeyError, OSError):
        return "unknown"

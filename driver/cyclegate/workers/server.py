"""A worker's side: take one job at a time, and run it as the driver would have.

A worker's bare copy of a repository. It saves fetching, and is safe to delete.

Passes the output of a worker's commands on to the driver, as it comes.
"""

import hashlib
import os
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn, Self

import msgspec
from msgspec.structs import replace

from cyclegate import __version__
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.config.policy import WorkspaceSettings
from cyclegate.diagnostics import debug
from cyclegate.engine.checking import Spoiled, check_copy
from cyclegate.errors import CyclegateError, SetupError
from cyclegate.files import remove
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository, state_home
from cyclegate.lifecycle.progress import Progress
from cyclegate.locks import first_free
from cyclegate.sandbox.environment import WITHHELD
from cyclegate.sandbox.process import Unwanted, unwanted
from cyclegate.text import listed, one_line, well_formed
from cyclegate.trust.changes import Oid
from cyclegate.workers import protocol
from cyclegate.workers.authentication import read_credentials
from cyclegate.workers.broker import Broker, Lost, Unreachable
from cyclegate.workers.channel import Line, answer
from cyclegate.workers.jobs import is_present
from cyclegate.workspace.workspace import WorkspaceFactory

COMMITS_NAMED = 500

_BASE = "refs/cyclegate/base"


class Cache:
    def __init__(self, repo: Repository, url: str) -> None:
        self.repo, self._git, self._url = repo, repo.git, url

    def fetch(self, base: Oid) -> list[Oid]:
        """Gives commits that are here with all that they lead to: the base, or else the newest."""
        if not self._is_whole(base):
            self._fetch()
        if self._is_whole(base):
            return [base]
        return self._git.line("rev-list", "--all", f"--max-count={COMMITS_NAMED}").split()

    def unpack(self, pack: bytes, base: Oid, tree: Oid) -> None:
        self._git.run("unpack-objects", "-q", stdin=pack)
        if not self._is_whole(base, tree):
            raise SetupError(
                f"The base has history that neither {self._url} nor the driver's clone has. "
                "Push the branch there, or run `git fetch --unshallow` in the driver's clone."
            )
        self._git.run("update-ref", _BASE, base)

    def _is_whole(self, *oids: Oid) -> bool:
        answer = self._git.attempt("rev-list", "--objects", "--quiet", *oids, "--not", "--all")
        return answer.status == 0

    def _fetch(self) -> None:
        answer = self._git.using(GIT_TERMINAL_PROMPT="0").attempt(
            *("-c", "http.lowSpeedLimit=1"),
            *("-c", f"http.lowSpeedTime={limits.FETCH_STALLED_SECONDS}"),
            *("-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"),
            *("fetch", "--quiet", "--prune", "--no-tags", "--update-shallow", "--end-of-options"),
            *(self._url, "+refs/heads/*:refs/heads/*"),
        )
        if answer.status:
            cause = one_line(answer.stderr.strip().partition("\n")[0]).rstrip(".")
            raise SetupError(
                f"{self._url} can't be fetched ({cause}). "
                "Give the worker's git access to it, or mend [workers] url in the policy."
            )


@contextmanager
def open_cache(url: str, object_format: str, conversions: Mapping[str, str]) -> Iterator[Cache]:
    """Each worker on a machine has a copy to itself, so that their gits never meet."""
    key = hashlib.sha256(f"{object_format} {url}".encode()).hexdigest()[:16]
    with first_free(state_home() / "worker", key) as number:
        home = state_home() / "worker" / f"{key}-{number}"
        folder = home / "repository"
        _make(folder, object_format)
        repo = Repository(folder, folder, object_format)
        repo.git = repo.git.using(GIT_DIR=folder)
        repo.state = home / "state"
        # Files are checked out by the driver's settings, and not by this machine's.
        repo.config = {**conversions, "core.attributesfile": os.devnull}
        yield Cache(repo, url)


def _make(folder: Path, object_format: str) -> None:
    if folder.is_dir():
        # Nobody else is here, so a killed git left these.
        for lock in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")]:
            lock.unlink()
        return
    partial = folder.with_suffix(".partial")
    remove(partial)
    partial.mkdir(parents=True)
    Git(partial).run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
    partial.rename(folder)


_TICK_SECONDS = 0.25


class Relay(Progress):
    def __init__(self, line: Line) -> None:
        self._line = line
        self._output: Path | None = None
        self._passed = 0
        self._turn = threading.RLock()
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_up, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        with suppress(Lost):  # The next letter finds that out, or leaves a gap that shows it.
            self._finish()

    def running(self, cycle_id: str, label: str, output: Path) -> None:
        with self._turn:
            self._finish()
            protocol.send(self._line, protocol.Started(label))
            self._output, self._passed = output, 0

    def _keep_up(self) -> None:
        with suppress(Lost):
            while not self._ended.wait(_TICK_SECONDS):
                self._pass_on()

    def _pass_on(self) -> None:
        with self._turn, suppress(FileNotFoundError):
            if self._output is None:
                return
            with self._output.open("rb") as file:
                file.seek(self._passed)
                while data := file.read(protocol.PIECE_BYTES):
                    self._passed += len(data)
                    protocol.send(self._line, protocol.Output(data))

    def _finish(self) -> None:
        with self._turn:
            try:
                self._pass_on()
            finally:
                if self._output:
                    self._output.unlink(missing_ok=True)
                self._output = None


@dataclass(frozen=True)
class _Workshop(WorkspaceFactory):
    hidden: Sequence[str] = field(default=(), repr=False)

    def secrets(self, names: Sequence[str] = ()) -> tuple[str, ...]:
        """Where there is no sandbox, a command could come across the worker's own."""
        return (*super().secrets(names), *self.hidden)


class Worker:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self.name = well_formed(socket.gethostname())
        self.jobs = 0
        """How many it has answered."""
        self._tell = tell
        credentials = read_credentials()
        self._secrets, self._broker = credentials.secrets, Broker(credentials)
        for name in WITHHELD:
            os.environ.pop(name, None)

    def serve(self) -> NoReturn:
        """Jobs run in the main thread, which alone hears Ctrl-C; Celery waits in another."""
        try:
            self._broker.announce()
        except Unreachable as error:
            raise SetupError(
                f"The worker can't start: {error}. Check Redis, and the broker's address."
            ) from None
        taken: queue.Queue[bytes] = queue.Queue()

        def take(job: bytes) -> None:
            taken.put(job)
            taken.join()

        consumer = threading.Thread(target=self._broker.consume, args=[take], daemon=True)
        consumer.start()
        threading.Thread(target=self._stay_present, daemon=True).start()
        self._tell(f"The worker {self.name} is ready.")
        while consumer.is_alive():
            try:
                self._attend(taken.get(timeout=1))
            except queue.Empty:
                continue
            except (Lost, Unwanted, msgspec.DecodeError) as error:
                self._tell(f"A job was dropped: {str(error) or 'the driver has gone'}.")
            taken.task_done()
        raise SetupError("The worker has stopped: Celery failed. Start it again.")

    def _stay_present(self) -> NoReturn:
        was_away = False
        while True:
            time.sleep(0.5)
            try:
                self._broker.announce()
                is_away, news = False, "The broker is back."
            except Unreachable as error:
                is_away, news = True, f"The worker waits: {error}."
            if is_away != was_away:
                self._tell(news)
            was_away = is_away

    def _attend(self, data: bytes) -> None:
        heading = msgspec.json.decode(data, type=protocol.Heading)
        if not (line := answer(self._broker, data, heading.patience)):
            return
        with line:
            unwanted.set(line.lost)
            while not isinstance(protocol.receive(line), protocol.Begin):
                continue
            protocol.send(line, self._outcome(heading, data, line))
            self.jobs += 1

    def _outcome(self, heading: protocol.Heading, data: bytes, line: Line) -> protocol.Letter:
        try:
            _require_version(heading)
            return self._run(msgspec.json.decode(data, type=protocol.Job), line)
        except (Lost, Unwanted):
            raise
        except Exception as error:  # One job's fault never stops the worker.
            debug("fault", exc_info=True)
            return protocol.Fault(self._complain(error))

    def _run(self, job: protocol.Job, line: Line) -> protocol.Letter:
        settings, relay = WorkspaceSettings.model_validate(job.settings), Relay(line)
        with open_cache(job.url, job.object_format, job.conversions) as cache:
            factory = _Workshop(
                cache.repo,
                settings,
                job.cycle_id,
                job.base,
                job.attempt,
                relay,
                hidden=self._secrets,
            )
            _require_means(job, cache.repo.root)
            where = f"It ran on the worker {self.name}, with the sandbox {factory.sandbox.level}."
            protocol.send(line, protocol.Has(tuple(cache.fetch(job.base))))
            cache.unpack(_receive_pack(line), job.base, job.copy.tree)
            try:
                with relay:
                    checked = check_copy(factory, job.copy)
            except Spoiled as spoiled:
                return protocol.Unchecked(well_formed(spoiled.cause), well_formed(spoiled.output))
            except SetupError as error:
                return protocol.Unready(self._complain(error))
        result = replace(checked.result, notes=(*checked.result.notes, where))
        self._tell(f"{job.cycle_id}, {job.copy.label}, {result.name}: {result}")
        return protocol.Done(result, checked.report, checked.modified)

    def _complain(self, error: Exception) -> str:
        kind = "" if isinstance(error, CyclegateError) else f"{type(error).__name__}: "
        message = well_formed(f"The worker {self.name} couldn't run a check. {kind}{error}")
        self._tell(message)
        return message


def _require_version(heading: protocol.Heading) -> None:
    """Another version could pass over a key that it doesn't know, or judge by other rules."""
    if (heading.format, heading.version) != (FORMAT, __version__):
        raise SetupError(
            f"It has cyclegate {__version__}, and the driver {heading.version}. Install the same."
        )


def _require_means(job: protocol.Job, root: Path) -> None:
    if unset := [name for name in job.variables if name not in os.environ]:
        raise SetupError(
            f"pass_env names {listed(unset)}, and values don't travel. "
            "Set that in the worker's own environment."
        )
    if absent := [path for path in job.paths if not is_present(root, path)]:
        raise SetupError(f"It lacks {listed(absent)}, which the policy lends. Put that there too.")


def _receive_pack(line: Line) -> bytes:
    pieces: list[protocol.Piece] = []
    while not (pieces and pieces[-1].last):
        if isinstance(letter := protocol.receive(line), protocol.Piece):
            pieces.append(letter)
    return b"".join(piece.data for piece in pieces)

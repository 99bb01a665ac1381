"""The worker: takes one job at a time, and runs its check as the driver would have.

For each job it updates a cached copy of the repository, adds the objects that the driver sends, and
runs the check while it streams the output back.
"""

import hashlib
import os
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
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
from cyclegate.trust.changes import Oid, decode_path
from cyclegate.workers import protocol
from cyclegate.workers.authentication import read_credentials
from cyclegate.workers.broker import Broker, Lost, Unreachable
from cyclegate.workers.channel import Channel, claim
from cyclegate.workspace.gitdirs import History
from cyclegate.workspace.workspace import WorkspaceFactory

_MAX_COMMITS_LISTED = 500
_BASE_REF = "refs/cyclegate/base"
_TICK_SECONDS = 0.25


class Worker:
    """Serves jobs until it is interrupted. ``log`` receives a line for each event."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self.name = well_formed(socket.gethostname())
        self.jobs = 0
        """How many jobs it has finished."""
        self._log = log
        credentials = read_credentials()
        self._secrets, self._broker = credentials.secrets, Broker(credentials)
        for name in WITHHELD:
            os.environ.pop(name, None)

    def serve(self) -> NoReturn:
        """Run jobs in the main thread, which alone gets Ctrl-C. Celery waits in another."""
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
        threading.Thread(target=self._announce_forever, daemon=True).start()
        self._log(f"The worker {self.name} is ready.")
        while consumer.is_alive():
            try:
                self._handle(taken.get(timeout=1))
            except queue.Empty:
                continue
            except (Lost, Unwanted, msgspec.DecodeError) as error:
                self._log(f"A job was dropped: {str(error) or 'the driver has disconnected'}.")
            taken.task_done()
        raise SetupError("The worker has stopped: Celery failed. Start it again.")

    def _announce_forever(self) -> NoReturn:
        was_down = False
        while True:
            time.sleep(0.5)
            try:
                self._broker.announce()
                is_down, news = False, "The broker is back."
            except Unreachable as error:
                is_down, news = True, f"The worker is waiting: {error}."
            if is_down != was_down:
                self._log(news)
            was_down = is_down

    def _handle(self, data: bytes) -> None:
        """Claim a job, wait for the driver to accept the claim, run it and send the outcome."""
        header = msgspec.json.decode(data, type=protocol.JobHeader)
        if not (channel := claim(self._broker, data, header.patience)):
            return
        with channel:
            unwanted.set(channel.lost)
            while not isinstance(protocol.receive(channel), protocol.Begin):
                continue
            protocol.send(channel, self._outcome(header, data, channel))
            self.jobs += 1

    def _outcome(
        self, header: protocol.JobHeader, data: bytes, channel: Channel
    ) -> protocol.LastMessage:
        try:
            _require_version(header)
            return self._run(msgspec.json.decode(data, type=protocol.Job), channel)
        except (Lost, Unwanted):
            raise
        except Exception as error:  # An error in one job must not stop the worker.
            debug("fault", exc_info=True)
            return protocol.Fault(self._report_error(error))

    def _run(self, job: protocol.Job, channel: Channel) -> protocol.LastMessage:
        settings, relay = WorkspaceSettings.model_validate(job.settings), OutputRelay(channel)
        with _open_cache(job.url, job.object_format, job.conversions) as cache:
            factory = _WorkerFactory(
                cache.repo,
                settings,
                job.cycle_id,
                job.base,
                job.attempt,
                relay,
                changed=frozenset(map(decode_path, job.changed)),
                candidates=job.candidates,
                is_on_draft=job.is_on_draft,
                hidden=self._secrets,
                refs=job.refs,
            )
            _require_inputs(job, cache.repo.root)
            where = f"It ran on the worker {self.name}, with the sandbox {factory.sandbox.level}."
            protocol.send(channel, protocol.Commits(tuple(cache.fetch(job.base))))
            cache.unpack(_receive_pack(channel), job.base, job.copy.tree)
            try:
                with relay:
                    checked = check_copy(factory, job.copy)
            except Spoiled as spoiled:
                return protocol.ChangeFailed(
                    well_formed(spoiled.cause), well_formed(spoiled.output)
                )
            except SetupError as error:
                return protocol.SetupFailed(self._report_error(error))
        result = replace(checked.result, notes=(*checked.result.notes, where))
        self._log(f"{job.cycle_id}, {job.copy.label}, {result.name}: {result}")
        return protocol.Done(result, checked.report, checked.modified)

    def _report_error(self, error: Exception) -> str:
        kind = "" if isinstance(error, CyclegateError) else f"{type(error).__name__}: "
        message = well_formed(f"The worker {self.name} couldn't run a check. {kind}{error}")
        self._log(message)
        return message


class _WorkerFactory(WorkspaceFactory, frozen=True):
    """Opens workspaces that show the driver's refs, and mask the worker's credentials."""

    hidden: Sequence[str] = ()
    refs: Mapping[str, Oid] = {}

    def __repr__(self) -> str:
        return f"_WorkerFactory({self.base})"  # The default would show the credentials.

    @cached_property
    def history(self) -> History:
        return History(self.base, self.refs)

    def secrets(self, names: Sequence[str] = ()) -> tuple[str, ...]:
        # With no sandbox, a command could read the credentials and print them.
        return (*super().secrets(names), *self.hidden)


def _require_version(header: protocol.JobHeader) -> None:
    """Refuse another version, which could ignore a key or judge by different rules."""
    if (header.format, header.version) != (FORMAT, __version__):
        raise SetupError(
            f"It has cyclegate {__version__}, but the driver has {header.version}. "
            "Install the same version on both."
        )


def _require_inputs(job: protocol.Job, root: Path) -> None:
    """Refuse a job that needs variables or paths that this machine lacks."""
    if unset := [name for name in job.variables if name not in os.environ]:
        raise SetupError(
            f"pass_env names {listed(unset)}, but values aren't sent to workers. "
            "Set the value in the worker's own environment."
        )
    if absent := [path for path in job.paths if not protocol.is_present(root, path)]:
        raise SetupError(
            f"It lacks {listed(absent)}, which the policy lists under `read`. Copy that there."
        )


def _receive_pack(channel: Channel) -> bytes:
    pieces: list[protocol.PackPiece] = []
    while not (pieces and pieces[-1].last):
        if isinstance(message := protocol.receive(channel), protocol.PackPiece):
            pieces.append(message)
    return b"".join(piece.data for piece in pieces)


class RepositoryCache:
    """A worker's bare copy of a repository. It saves fetching, and is safe to delete."""

    def __init__(self, repo: Repository, url: str) -> None:
        self.repo, self._git, self._url = repo, repo.git, url

    def fetch(self, base: Oid) -> list[Oid]:
        """Fetch if needed, and return commits that are complete here: the base, or the newest."""
        if not self._is_complete(base):
            self._fetch()
        if self._is_complete(base):
            return [base]
        return self._git.line("rev-list", "--all", f"--max-count={_MAX_COMMITS_LISTED}").split()

    def unpack(self, pack: bytes, base: Oid, tree: Oid) -> None:
        """Add the driver's objects, and check that the base and the tree are now complete."""
        self._git.run("unpack-objects", "-q", stdin=pack)
        if not self._is_complete(base, tree):
            raise SetupError(
                f"The base has history that neither {self._url} nor the driver's clone has. "
                "Push the branch there, or run `git fetch --unshallow` in the driver's clone."
            )
        self._git.run("update-ref", _BASE_REF, base)

    def _is_complete(self, *oids: Oid) -> bool:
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
                "Give the worker's git access to it, or correct [workers] url in the policy."
            )


@contextmanager
def _open_cache(
    url: str, object_format: str, conversions: Mapping[str, str]
) -> Iterator[RepositoryCache]:
    """Lock a cache for this worker alone, so that workers on one machine never share one."""
    key = hashlib.sha256(f"{object_format} {url}".encode()).hexdigest()[:16]
    with first_free(state_home() / "worker", key) as number:
        home = state_home() / "worker" / f"{key}-{number}"
        folder = home / "repository"
        _prepare_cache(folder, object_format)
        repo = Repository(folder, folder, object_format)
        repo.git = repo.git.using(GIT_DIR=folder)
        repo.state = home / "state"
        # Files are checked out by the driver's settings, and not by this machine's.
        repo.config = {**conversions, "core.attributesfile": os.devnull}
        yield RepositoryCache(repo, url)


def _prepare_cache(folder: Path, object_format: str) -> None:
    if folder.is_dir():
        # No other process uses this cache, so any lock was left by a killed git.
        for lock in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")]:
            lock.unlink()
        return
    partial = folder.with_suffix(".partial")
    remove(partial)
    partial.mkdir(parents=True)
    Git(partial).run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
    partial.rename(folder)


class OutputRelay(Progress):
    """Streams each command's output file to the driver as it grows, then deletes the file."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._output: Path | None = None
        self._offset = 0
        self._lock = threading.RLock()
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._poll, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        with suppress(Lost):  # The next send raises too, or the driver sees the gap.
            self._finish()

    def running(self, cycle_id: str, label: str, output: Path) -> None:
        with self._lock:
            self._finish()
            protocol.send(self._channel, protocol.Started(label))
            self._output, self._offset = output, 0

    def _poll(self) -> None:
        with suppress(Lost):
            while not self._ended.wait(_TICK_SECONDS):
                self._send_new_output()

    def _send_new_output(self) -> None:
        with self._lock, suppress(FileNotFoundError):
            if self._output is None:
                return
            with self._output.open("rb") as file:
                file.seek(self._offset)
                while data := file.read(protocol.PIECE_BYTES):
                    self._offset += len(data)
                    protocol.send(self._channel, protocol.Output(data))

    def _finish(self) -> None:
        with self._lock:
            try:
                self._send_new_output()
            finally:
                if self._output:
                    self._output.unlink(missing_ok=True)
                self._output = None

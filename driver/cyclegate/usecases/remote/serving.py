"""A worker's side: take one job at a time, and run it as the driver would have."""

import os
import queue
import socket
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from cyclegate import __version__
from cyclegate.core.errors import CyclegateError, SetupError
from cyclegate.core.formats import FORMAT
from cyclegate.core.schema.policy import Workspace
from cyclegate.core.secrets import WITHHELD
from cyclegate.core.text import listed, well_formed
from cyclegate.effects.diagnostics import debug
from cyclegate.effects.sandbox.process import Unwanted, unwanted
from cyclegate.effects.workers.broker import Broker, Lost, Unreachable
from cyclegate.effects.workers.cache import open_cache
from cyclegate.effects.workers.credentials import read_credentials
from cyclegate.effects.workers.line import Line, answer
from cyclegate.usecases.remote import letters
from cyclegate.usecases.remote.jobs import is_present
from cyclegate.usecases.remote.relay import Relay
from cyclegate.usecases.running.copies import Spoiled, check_copy
from cyclegate.usecases.running.workshop import Workshop


@dataclass(frozen=True)
class _Workshop(Workshop):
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
        heading = msgspec.json.decode(data, type=letters.Heading)
        if not (line := answer(self._broker, data, heading.patience)):
            return
        with line:
            unwanted.set(line.lost)
            while not isinstance(letters.receive(line), letters.Begin):
                continue
            letters.send(line, self._outcome(heading, data, line))
            self.jobs += 1

    def _outcome(self, heading: letters.Heading, data: bytes, line: Line) -> letters.Letter:
        try:
            _require_version(heading)
            return self._run(msgspec.json.decode(data, type=letters.Job), line)
        except (Lost, Unwanted):
            raise
        except Exception as error:  # One job's fault never stops the worker.
            debug("fault", exc_info=True)
            return letters.Fault(self._complain(error))

    def _run(self, job: letters.Job, line: Line) -> letters.Letter:
        settings, relay = Workspace.model_validate(job.settings), Relay(line)
        with open_cache(job.url, job.object_format, job.conversions) as cache:
            workshop = _Workshop(
                cache.repo,
                settings,
                job.cycle_id,
                job.base,
                job.attempt,
                relay,
                hidden=self._secrets,
            )
            _require_means(job, cache.repo.root)
            where = f"It ran on the worker {self.name}, with the sandbox {workshop.sandbox.level}."
            letters.send(line, letters.Has(tuple(cache.fetch(job.base))))
            cache.unpack(_receive_pack(line), job.base, job.copy.tree)
            try:
                with relay:
                    checked = check_copy(workshop, job.copy)
            except Spoiled as spoiled:
                return letters.Unchecked(well_formed(spoiled.cause), well_formed(spoiled.output))
            except SetupError as error:
                return letters.Unready(self._complain(error))
        result = replace(checked.result, notes=(*checked.result.notes, where))
        self._tell(f"{job.cycle_id}, {job.copy.label}, {result.name}: {result}")
        return letters.Done(result, checked.report, checked.modified)

    def _complain(self, error: Exception) -> str:
        kind = "" if isinstance(error, CyclegateError) else f"{type(error).__name__}: "
        message = well_formed(f"The worker {self.name} couldn't run a check. {kind}{error}")
        self._tell(message)
        return message


def _require_version(heading: letters.Heading) -> None:
    """Another version could pass over a key that it doesn't know, or judge by other rules."""
    if (heading.format, heading.version) != (FORMAT, __version__):
        raise SetupError(
            f"It has cyclegate {__version__}, and the driver {heading.version}. Install the same."
        )


def _require_means(job: letters.Job, root: Path) -> None:
    if unset := [name for name in job.variables if name not in os.environ]:
        raise SetupError(
            f"pass_env names {listed(unset)}, and values don't travel. "
            "Set that in the worker's own environment."
        )
    if absent := [path for path in job.paths if not is_present(root, path)]:
        raise SetupError(f"It lacks {listed(absent)}, which the policy lends. Put that there too.")


def _receive_pack(line: Line) -> bytes:
    pieces: list[letters.Piece] = []
    while not (pieces and pieces[-1].last):
        if isinstance(letter := letters.receive(line), letters.Piece):
            pieces.append(letter)
    return b"".join(piece.data for piece in pieces)

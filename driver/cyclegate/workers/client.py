"""The driver's side: send a job, follow it, and send it again if its worker or the broker goes."""

import functools
import secrets
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.config.policy import Workers
from cyclegate.diagnostics import debug
from cyclegate.engine.checking import Checked, Copy, Spoiled, Undelivered
from cyclegate.errors import SetupError
from cyclegate.sandbox.process import require_wanted
from cyclegate.workers import jobs, protocol
from cyclegate.workers.authentication import read_credentials
from cyclegate.workers.broker import Broker, Lost, Unreachable
from cyclegate.workers.channel import Channel, NoWorker, submit
from cyclegate.workspace.gitdirs import History
from cyclegate.workspace.workspace import WorkspaceFactory

_connect = functools.cache(Broker)


def check_on_worker(factory: WorkspaceFactory, workers: Workers, copy: Copy) -> Checked:
    """Run a check on a worker, with the result that it would have had here.

    Raises ``Undelivered`` if no worker produces a result.
    """
    try:
        broker = _connect(read_credentials())
    except SetupError as error:
        raise Undelivered(error.message) from None
    job, name = jobs.write_job(factory, workers, copy), copy.check.name
    for _ in range(limits.JOB_SENDS):
        _await_broker(broker, workers.patience, name)
        fresh = msgspec.json.encode(replace(job, nonce=secrets.token_hex(16)))
        try:
            with submit(broker, fresh, workers.patience, limits.QUEUE_SECONDS) as channel:
                return _follow(factory, job, channel)
        except NoWorker:
            raise Undelivered(
                f"{name} couldn't run: no worker took it. "
                "Start `cyclegate worker`, with the same broker and key as here."
            ) from None
        except Lost as lost:
            cause = str(lost)
            debug("lost", check=name, cause=cause)
    raise Undelivered(
        f"{name} has no verdict: it was sent {limits.JOB_SENDS} times, and the last time {cause}. "
        "See whether the workers run out of memory, or raise [workers] patience."
    )


def _await_broker(broker: Broker, patience: float, name: str) -> None:
    deadline = time.monotonic() + patience
    while True:
        require_wanted()
        try:
            broker.has_workers()
            return
        except Unreachable as error:
            if time.monotonic() > deadline:
                raise Undelivered(
                    f"{name} couldn't run: {error}. Check Redis, and the broker's address."
                ) from None
        time.sleep(0.2)


def _follow(factory: WorkspaceFactory, job: protocol.Job, channel: Channel) -> Checked:
    """Send the worker what it lacks, and record its output until it reports an outcome."""
    commands = (*factory.settings.preparations, job.copy.change, job.copy.check)
    deadline = (
        time.monotonic() + limits.FETCH_SECONDS + sum(each.timeout for each in commands if each)
    )
    outputs: list[Path] = []
    protocol.send(channel, protocol.Begin())
    while time.monotonic() < deadline:
        match protocol.receive(channel):
            case protocol.Has(commits):
                _send_pack(factory, job, channel, commits)
            case protocol.Started(label):
                outputs.append(factory.outputs.new(label))
                outputs[-1].touch()
                factory.progress.running(factory.cycle_id, label, outputs[-1])
            case protocol.Output(data):
                with outputs[-1].open("ab") as file:
                    file.write(data)
            case protocol.Done(result, report, modified, read_changes):
                if job.copy.change:
                    outputs[-2].unlink(missing_ok=True)
                return Checked(result, outputs[-1], report, modified, read_changes)
            case protocol.Unchecked(cause, output):
                outputs[-1].unlink(missing_ok=True)
                raise Spoiled(cause, output)
            case protocol.Unready(message):
                raise SetupError(message)
            case protocol.Fault(message):
                raise Undelivered(message)
    raise Undelivered(
        f"{job.copy.check.name} has no verdict: its worker is alive, but stuck. Restart the worker."
    )


def _send_pack(
    factory: WorkspaceFactory, job: protocol.Job, channel: Channel, theirs: tuple[str, ...]
) -> None:
    history = History(job.base, job.refs)
    pack = jobs.pack(factory.repo.git, history, job.copy.tree, theirs, limits.PACK_BYTES)
    if pack is None:
        raise Undelivered(
            f"{job.copy.check.name} can't run on a worker: what {job.url} lacks is over "
            f"{limits.PACK_BYTES:,} bytes. Push the branch there, or make the change smaller."
        )
    for start in range(0, len(pack), protocol.PIECE_BYTES):
        end = start + protocol.PIECE_BYTES
        protocol.send(channel, protocol.Piece(pack[start:end], last=end >= len(pack)))

"""The driver's side: sends a job, follows it, and resends it if the worker or the broker is lost.

If the workspace depends on something that can't be sent, the job is refused, because a check might
pass only for lack of it.
"""

import functools
import re
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cyclegate import __version__
from cyclegate.config import limits
from cyclegate.config.policy import Workers
from cyclegate.diagnostics import debug
from cyclegate.engine.checking import Checked, Copy, Spoiled, Undelivered
from cyclegate.errors import SetupError
from cyclegate.git import catalog, checkout, trees
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.sandbox.process import require_wanted
from cyclegate.text import listed, well_formed
from cyclegate.trust.changes import SUBMODULE, Oid, encode_path
from cyclegate.workers import protocol
from cyclegate.workers.authentication import read_credentials
from cyclegate.workers.broker import Broker, Lost, Unreachable
from cyclegate.workers.channel import Channel, NoWorker, submit
from cyclegate.workspace.gitdirs import History, tags
from cyclegate.workspace.shares import installs_in_place, is_environment
from cyclegate.workspace.workspace import WorkspaceFactory

_FILTER = re.compile(rb"^[ \t]*[^#\s].*\sfilter=(\S+)", re.MULTILINE)
_LINE_ENDING_SETTINGS = ("core.autocrlf", "core.eol")

_connect = functools.cache(Broker)


def check_on_worker(factory: WorkspaceFactory, workers: Workers, copy: Copy) -> Checked:
    """Run a check on a worker, with the result that it would have had here.

    Raises ``Undelivered`` if no worker produces a result.
    """
    try:
        broker = _connect(read_credentials())
    except SetupError as error:
        raise Undelivered(error.message) from None
    job, name = write_job(factory, workers, copy), copy.check.name
    for _ in range(limits.JOB_SENDS):
        _wait_for_broker(broker, workers.patience, name)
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
        f"{name} didn't finish: it was sent {limits.JOB_SENDS} times, and the last time {cause}. "
        "Check whether the workers run out of memory, or raise [workers] patience."
    )


def _wait_for_broker(broker: Broker, patience: float, name: str) -> None:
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
    seconds = limits.FETCH_SECONDS + sum(each.timeout for each in commands if each)
    deadline = time.monotonic() + seconds
    outputs: list[Path] = []
    protocol.send(channel, protocol.Begin())
    while time.monotonic() < deadline:
        match protocol.receive(channel):
            case protocol.Commits(commits):
                _send_pack(factory, job, channel, commits)
            case protocol.Started(label):
                outputs.append(factory.outputs.new(label))
                outputs[-1].touch()
                factory.progress.running(factory.cycle_id, label, outputs[-1])
            case protocol.Output(data):
                with outputs[-1].open("ab") as file:
                    file.write(data)
            case protocol.Done(result, report, modified):
                if job.copy.change:  # As in a local run, only the check's output is kept.
                    outputs[-2].unlink(missing_ok=True)
                return Checked(result, outputs[-1], report, modified)
            case protocol.ChangeFailed(cause, output):
                outputs[-1].unlink(missing_ok=True)
                raise Spoiled(cause, output)
            case protocol.SetupFailed(message):
                raise SetupError(message)
            case protocol.Fault(message):
                raise Undelivered(message)
    raise Undelivered(
        f"{job.copy.check.name} didn't finish: its worker is alive, but stuck. Restart the worker."
    )


def _send_pack(
    factory: WorkspaceFactory, job: protocol.Job, channel: Channel, theirs: tuple[str, ...]
) -> None:
    history = History(job.base, job.refs)
    pack = make_pack(factory.repo.git, history, job.copy.tree, theirs, limits.PACK_BYTES)
    if pack is None:
        raise Undelivered(
            f"{job.copy.check.name} can't run on a worker: {job.url} lacks more than "
            f"{limits.PACK_BYTES:,} bytes of the tree and its history. "
            "Push the branch there, or make the change smaller."
        )
    for start in range(0, len(pack), protocol.PIECE_BYTES):
        end = start + protocol.PIECE_BYTES
        protocol.send(channel, protocol.PackPiece(pack[start:end], last=end >= len(pack)))


def write_job(factory: WorkspaceFactory, workers: Workers, copy: Copy) -> protocol.Job:
    """Describe a check as a job. The caller adds a fresh nonce each time that it sends it."""
    repo, settings = factory.repo, factory.settings
    if missing := _unsendable_inputs(factory, copy.tree):
        raise Undelivered(
            f"{copy.check.name} can't run on a worker, which would lack {' and '.join(missing)}. "
            "To run it here, remove `parallel` or [workers] from the policy."
        )
    commands = (*settings.preparations, copy.change, copy.check)
    names = [name for each in commands if each for name in each.pass_env]
    merged = tags(repo.git, merged=factory.base)
    return protocol.Job(
        version=__version__,
        nonce="",
        patience=workers.patience,
        url=workers.url,
        object_format=repo.object_format,
        conversions={key: repo.config[key] for key in _LINE_ENDING_SETTINGS if key in repo.config},
        base=factory.base,
        refs={
            well_formed(name): oid
            for name, oid in factory.history.refs.items()
            if name in merged or oid == factory.base
        },
        copy=copy,
        cycle_id=factory.cycle_id,
        attempt=factory.attempt,
        candidates=factory.candidates,
        is_on_draft=factory.is_on_draft,
        changed=tuple(map(encode_path, factory.changed)),
        settings=settings.model_dump(exclude={"share"}),
        variables=tuple(factory.passed(names)),
        paths=tuple(path for path in settings.read if protocol.is_present(repo.root, path)),
    )


def make_pack(
    git: Git, history: History, tree: Oid, theirs: Sequence[Oid], max_bytes: int
) -> bytes | None:
    """Pack the base, its tags and the tree, without what the worker's commits (``theirs``) have.

    Return None if the pack would exceed ``max_bytes``.
    """
    base = history.base
    found = catalog.describe(git, list(theirs))
    shared = [each.oid for each in found if each.oid and each.kind == "commit"]
    # Git leaves out a commit's files only where it sends a child of that commit.
    known = [*shared, f"{base}^{{tree}}"] if base in shared else shared
    wanted = _lines([base, tree, *history.refs.values(), *(f"^{each}" for each in known)])
    if int(git.line("rev-list", "--objects", "--disk-usage", "--stdin", stdin=wanted)) > max_bytes:
        return None
    return git.run("pack-objects", "--quiet", "--revs", "--thin", "--stdout", stdin=wanted)


def _unsendable_inputs(factory: WorkspaceFactory, tree: Oid) -> list[str]:
    """Describe each thing that a workspace has here and would lack on a worker."""
    root, settings = factory.repo.root, factory.settings
    shares = [
        path
        for path in settings.share
        if (root / path).exists()
        and not (installs_in_place(settings) and is_environment(root / path))
    ]
    submodules, filters = _content_outside_tree(factory.repo, tree)
    found = {
        "the shared {} (a [workspace] setup can install packages instead)": shares,
        "the submodule {}": submodules,
        "the files of git's filter {}": filters,
    }
    return [words.format(listed(names)) for words, names in found.items() if names]


def _content_outside_tree(repo: Repository, tree: Oid) -> tuple[list[str], list[str]]:
    """Return the submodules and git filters that add content which the tree's objects lack."""
    pinned, attributes = [], []
    for field in repo.git.fields("ls-tree", "-r", "-z", "--full-tree", tree):
        if field.startswith(SUBMODULE):
            pinned.append(field.partition("\t")[2])
        elif field.endswith(("\t.gitattributes", "/.gitattributes")):
            attributes.append(field.split()[2])
    texts = trees.read_blobs(repo.git, attributes)
    if (own := repo.common / "info/attributes").is_file():
        texts.append(own.read_bytes())
    named = {name.decode(errors="replace") for text in texts for name in _FILTER.findall(text)}
    settings = (key.removeprefix("filter.") for key in repo.config if key.startswith("filter."))
    active = {"lfs", *(key.rpartition(".")[0] for key in settings)}
    filled = checkout.initialised_submodules(repo, repo.git, tree, pinned) if pinned else {}
    return sorted(filled), sorted(named & active)


def _lines(names: Sequence[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()

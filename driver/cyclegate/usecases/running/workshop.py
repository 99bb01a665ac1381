"""Where a cycle's commands run: a workspace, prepared as the policy says, in its sandbox."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from cyclegate.core import commands, limits
from cyclegate.core.changes import Oid
from cyclegate.core.commands import Command
from cyclegate.core.dependencies import is_manifest, same_packages
from cyclegate.core.durations import spoken
from cyclegate.core.errors import SetupError
from cyclegate.core.schema import policy
from cyclegate.core.schema.fields import Runs
from cyclegate.core.secrets import WITHHELD, is_secret
from cyclegate.core.text import listed
from cyclegate.effects.git import checkout, trees
from cyclegate.effects.git.repository import Repository
from cyclegate.effects.outputs import Outputs
from cyclegate.effects.sandbox.environment import search_path
from cyclegate.effects.sandbox.job import Job, Outcome
from cyclegate.effects.sandbox.runner import Sandbox, choose
from cyclegate.effects.workspace.disk import remove
from cyclegate.effects.workspace.pool import Workspace, open_workspace
from cyclegate.usecases.progress import Progress

REPORT = "CYCLEGATE_REPORT"


class Task(Struct, frozen=True, kw_only=True):
    """One command, with all that the policy or the cycle says of it."""

    name: str
    command: Command
    timeout: float
    network: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    inputs: Mapping[str, bytes] = {}
    """Each is written to a file, whose path goes in the variable of that name."""
    stdin: bytes | None = None
    keep_stdout: bool = False
    read_only: bool = False


def task(name: str, command: Command, runs: Runs) -> Task:
    return Task(
        name=name,
        command=command,
        timeout=runs.timeout,
        network=runs.network,
        pass_env=runs.pass_env,
    )


class Ran(Struct, frozen=True):
    task: Task
    outcome: Outcome
    output: Path
    stdout: bytes = b""
    report: bytes = b""
    """What it left in ``$CYCLEGATE_REPORT``, up to one byte past the limit."""

    @property
    def failed(self) -> bool:
        return bool(self.outcome.exit) or self.outcome.timed_out

    @property
    def ending(self) -> str:
        if self.outcome.timed_out:
            return f"timed out after {spoken(self.task.timeout)}"
        return f"exit {self.outcome.exit}"

    @property
    def notes(self) -> tuple[str, ...]:
        hosts, cut = self.outcome.refused_hosts, self.outcome.cut_bytes
        return (
            *([f"The sandbox refused connections to {listed(hosts)}."] if hosts else []),
            *([f"{cut:,} bytes were cut from the middle of the output."] if cut else []),
        )


@dataclass(frozen=True)
class Workshop:
    repo: Repository
    settings: policy.Workspace
    cycle_id: str
    base: Oid
    attempt: int
    progress: Progress = field(default_factory=Progress)

    @property
    def sandbox(self) -> Sandbox:
        return choose(self.settings.sandbox, self.repo.state / "sandbox")

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.repo, self.cycle_id)

    @contextmanager
    def open(self, tree: Oid, phase: str) -> Iterator["Bench"]:
        """A clean checkout of a tree, after the policy's ``setup``."""
        share, overlays = self._share(tree), self.sandbox.overlays
        with open_workspace(self.repo, tree, self.base, share=share, overlays=overlays) as space:
            bench = Bench(self, space, tree, phase)
            if setup := self.settings.setup:
                _set_up(bench, task("setup", setup.run, setup))
            yield bench

    def _share(self, tree: Oid) -> tuple[str, ...]:
        """New pins are never tested on old packages."""
        share = self.settings.share
        installed = [path for path in share if is_environment(self.repo.root / path)]
        if not installed or not (manifests := self.new_dependencies(self.base, tree)):
            return share
        if self.settings.setup is None:
            raise SetupError(
                f"The shared {listed(installed)} is out of date: the cycle changes "
                f"{listed(manifests)}. Give the policy a [workspace] setup that installs them."
            )
        return tuple(path for path in share if path not in installed)

    def outdates(self, old: Oid, new: Oid) -> bool:
        """Whether a workspace that was prepared for one tree has the wrong packages for another."""
        is_prepared = self.settings.share or self.settings.setup
        return bool(is_prepared and self.new_dependencies(old, new))

    def new_dependencies(self, old: Oid, new: Oid) -> list[str]:
        git = self.repo.git
        paths = [change.path for change in trees.changes(git, old, new) if is_manifest(change.path)]
        return [
            path
            for path in paths
            if not same_packages(path, *(trees.read(git, tree, path) or b"" for tree in (old, new)))
        ]

    def passed(self, names: Sequence[str]) -> dict[str, str]:
        wanted = (name for name in (*self.settings.pass_env, *names) if name not in WITHHELD)
        return {name: os.environ[name] for name in wanted if name in os.environ}

    def secrets(self, names: Sequence[str] = ()) -> tuple[str, ...]:
        """The secrets among these variables, and those that every workspace is given."""
        setup = self.settings.setup
        passed = self.passed([*names, *(setup.pass_env if setup else ())])
        return tuple(
            value
            for name, value in passed.items()
            if is_secret(name, value, is_path=value.startswith("/") and os.path.exists(value))
        )

    def unshared(self, text: str) -> str:
        """A hint, if the text names something that only the owner's checkout has."""
        if self.repo.root == self.repo.common:
            return ""
        named = [
            path
            for path in checkout.ignored(self.repo.git)
            if path not in self.settings.share and _mentions(text, path)
        ]
        if not named:
            return ""
        return (
            f" Your checkout has {listed(named)}, which git ignores; "
            "to lend it, add it to [workspace] share in the policy."
        )


def _mentions(text: str, path: str) -> bool:
    is_cache = "cache" in path.rpartition("/")[2]
    edged = rf"(?<![\w.-]){re.escape(path)}" + ("(?![\\w-])" if "." in path else "/")
    return not is_cache and re.search(edged, text) is not None


def is_environment(path: Path) -> bool:
    names = ("node_modules", "vendor", "site-packages", ".venv", "venv", ".tox", ".bundle", ".yarn")
    marks = ("pyvenv.cfg", "conda-meta")
    return path.is_dir() and (path.name in names or any((path / mark).exists() for mark in marks))


def _set_up(bench: "Bench", setup: Task) -> None:
    ran = bench.run(setup)
    changed = [] if ran.failed else bench.workspace.modified()
    if ran.failed or changed:
        cause = ran.ending if ran.failed else f"it changed the tracked {listed(changed)}"
        raise SetupError(
            " ".join([f"The policy's setup failed ({cause}).", *ran.notes])
            + f" See `cyclegate logs {bench.workshop.cycle_id}`."
        )


@dataclass(frozen=True)
class Bench:
    """One workspace, ready for commands."""

    workshop: Workshop
    workspace: Workspace
    tree: Oid
    """What was checked out."""
    phase: str

    def require_program(self, task: Task) -> None:
        program = commands.program(task.command)
        env = self._env(task)
        if program and not self.workshop.sandbox.finds(
            program, self.workspace.view, env, self._read
        ):
            hint = self.workshop.unshared(program) or " Install it, or put its folder on PATH."
            raise SetupError(f"{program} is missing, and {task.name} can't run without it.{hint}")

    def run(self, task: Task, *, home: Path | None = None, secrets: Sequence[str] = ()) -> Ran:
        shop = self.workshop
        label = ", ".join(
            [f"attempt {shop.attempt}"] * bool(shop.attempt) + [self.phase, task.name]
        )
        output = shop.outputs.new(label)
        shop.progress.running(shop.cycle_id, label, output)
        hidden = (*secrets, *shop.secrets(task.pass_env))
        with _scratch(shop.repo) as scratch:
            exchange = scratch / "exchange"
            exchange.mkdir()
            for name, data in task.inputs.items():
                (exchange / name).write_bytes(data)
            if task.stdin is not None:
                (scratch / "stdin").write_bytes(task.stdin)
            files = {name: str(exchange / name) for name in (*task.inputs, REPORT)}
            job = Job(
                argv=commands.argv(task.command),
                view=self.workspace.view,
                timeout=task.timeout,
                output=output,
                exchange=exchange,
                env=self._env(task) | files,
                secrets=hidden,
                stdin=None if task.stdin is None else scratch / "stdin",
                stdout=scratch / "stdout" if task.keep_stdout else None,
                network=task.network,
                read=self._read,
                home=home,
                read_only=task.read_only,
            )
            outcome = shop.sandbox.run(job)
            stdout = job.stdout.read_bytes() if job.stdout else b""
            ran = Ran(task, outcome, output, stdout, _read_report(exchange / REPORT, hidden))
            if ran.failed and shutil.disk_usage(scratch).free < limits.LOW_DISK_BYTES:
                raise SetupError(f"The disk of {shop.repo.state} is full. Make room there.")
            return ran

    def _env(self, task: Task) -> dict[str, str]:
        shop = self.workshop
        own = {"CYCLEGATE_CYCLE": shop.cycle_id, "CYCLEGATE_ATTEMPT": str(shop.attempt)}
        env = {**shop.settings.env, **task.env, **shop.passed(task.pass_env), **own}
        if path := shop.settings.env.get("PATH"):
            # `$PATH` is the driver's, and a relative folder still counts after a `cd`.
            host = ":".join(search_path({}))
            folders = (host if x == "$PATH" else str(shop.repo.root / x) for x in path.split(":"))
            env["PATH"] = ":".join(folders)
        return env

    @property
    def _read(self) -> tuple[Path, ...]:
        root = self.workshop.repo.root
        paths = (root / os.path.expanduser(path) for path in self.workshop.settings.read)
        return tuple(Path(os.path.normpath(path)) for path in paths)


@contextmanager
def _scratch(repo: Repository) -> Iterator[Path]:
    (repo.state / "jobs").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=repo.state / "jobs", prefix=""))
    try:
        yield folder
    finally:
        remove(folder)


def _read_report(path: Path, secrets: Sequence[str]) -> bytes:
    """The command could have left a link to the owner's files here, or a pipe."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return b"(not a regular file)"
        with path.open("rb") as file:
            data = file.read(limits.REPORT_BYTES + 1)
    except FileNotFoundError:
        return b""
    except PermissionError:
        return b"(not readable)"
    for secret in secrets:
        data = data.replace(os.fsencode(secret), b"*" * len(os.fsencode(secret)))
    return data

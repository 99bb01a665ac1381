"""Where a cycle's commands run: a workspace, prepared as the policy says, in its sandbox."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cyclegate.core import commands, limits
from cyclegate.core.changes import Oid
from cyclegate.core.errors import SetupError
from cyclegate.core.reports import REPORT
from cyclegate.core.schema import policy
from cyclegate.core.secrets import WITHHELD, is_secret
from cyclegate.core.text import listed
from cyclegate.effects.files import remove
from cyclegate.effects.git.repository import Repository
from cyclegate.effects.outputs import Outputs
from cyclegate.effects.sandbox.environment import search_path
from cyclegate.effects.sandbox.job import Job
from cyclegate.effects.sandbox.level import Sandbox
from cyclegate.effects.sandbox.runner import choose
from cyclegate.effects.workspace.pool import open_workspace
from cyclegate.effects.workspace.workspace import Workspace
from cyclegate.usecases.progress import Progress
from cyclegate.usecases.running import shares
from cyclegate.usecases.running.tasks import Ran, Task, task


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
        share, overlays = (
            shares.lent(self.repo, self.settings, self.base, tree),
            self.sandbox.overlays,
        )
        with open_workspace(self.repo, tree, self.base, share=share, overlays=overlays) as space:
            bench = Bench(self, space, tree, phase)
            if setup := self.settings.setup:
                _set_up(bench, task("setup", setup.run, setup))
            yield bench

    def unshared(self, text: str) -> str:
        return shares.hint(self.repo, self.settings, text)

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

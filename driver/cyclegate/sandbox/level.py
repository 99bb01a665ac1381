"""The base class of every sandbox level."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.sandbox import environment, process, toolchains
from cyclegate.sandbox.job import Job, Outcome, Overlay, View
from cyclegate.sandbox.mounts import Layout
from cyclegate.text import one_line

_CANNOT_START = 126


class Sandbox(ABC):
    """Runs jobs at one level. ``guarantees`` tells the user what that level enforces."""

    level: str
    guarantees: str
    shuts_network: bool
    """Whether a command can reach only the hosts that it was given."""
    isolates: bool
    """Whether it is unable to read or write the owner's files and the driver's state."""
    _confines_reads = True
    _has_own_loopback = False

    def __init__(self, state: Path) -> None:
        self._state = state

    @property
    def overlays(self) -> bool:
        """Whether ``View.overlay`` works here."""
        return False

    def run(self, job: Job) -> Outcome:
        """Run a job and wait for it. Raises ``SetupError`` if the failure isn't the command's."""
        process.require_wanted()
        _validate(job)
        if job.services and not self._has_own_loopback:
            raise SetupError(
                f"The policy's services can't be started: the sandbox `{self.level}` gives them no "
                "private loopback, so tests could find your own servers instead. Use bubblewrap; "
                "`cyclegate doctor` says what it needs."
            )
        try:
            writable = (job.exchange, job.home) if job.home else (job.exchange,)
            layout = Layout(job.view, job.env, (*job.read, *_downloads(job)), writable)
            if problem := _blocked_share(layout):
                return fail_to_start(job, problem)
            if job.home:
                link_home(str(job.home), layout)
            return self._run(job, layout)
        except OSError as error:
            where = f" ({one_line(os.fsdecode(error.filename))})" if error.filename else ""
            raise SetupError(
                f"The command couldn't be run: {error.strerror or error}{where}. "
                "Fix that, or run `cyclegate doctor`."
            ) from None

    @abstractmethod
    def _run(self, job: Job, layout: Layout) -> Outcome: ...

    def finds(
        self, program: str, view: View, env: Mapping[str, str], read: tuple[Path, ...] = ()
    ) -> bool:
        """Whether a command would find this program."""
        if program == "cyclegate":
            return True
        layout = Layout(view, env, read)
        for folder in [""] if "/" in program else environment.search_path(env):
            path = os.path.join(layout.owner, folder, program)
            found = layout.on_host(path, confined=self._confines_reads)
            if found and os.path.isfile(found) and os.access(found, os.X_OK):
                return True
        return False

    def require_working(self) -> None:
        """Raise ``SetupError`` if this level doesn't work here."""
        if not self.overlays:  # If overlays work, a trial has already passed.
            self.run_trial()

    def run_trial(self, *, overlay: bool = False) -> None:
        """Run a command that does nothing. Raises ``SetupError`` if this level can't."""
        try:
            self._state.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self._state, prefix="trial-") as scratch:
                folders = [Path(scratch, name) for name in ("files", "io", "upper", "work")]
                for folder in folders:
                    folder.mkdir()
                files, exchange, upper, work = folders
                (files / "old").mkdir()
                (files / "old" / "file").touch()
                # Some file systems mount as an overlay, but can't record deletions in one.
                script = "rm -r old && mkdir old && ! test -e old/file" if overlay else ":"
                layers = Overlay(upper, work) if overlay else None
                job = Job(
                    argv=("/bin/sh", "-c", script),
                    view=View(files=files, owner=files, overlay=layers),
                    timeout=limits.SANDBOX_START_SECONDS,
                    output=Path(scratch, "output"),
                    exchange=exchange,
                )
                if code := self.run(job).exit:
                    raise process.NotStarted(f"a trial command exited {code}")
        except OSError as error:
            raise SetupError(
                f"The state folder can't be used: {error.strerror} ({one_line(str(self._state))}). "
                "Free some space there, or set CYCLEGATE_HOME to another folder."
            ) from None


def fail_to_start(job: Job, problem: str) -> Outcome:
    """Fail a job that can't start because of the work. The problem becomes its output."""
    with process.create_file(job.output) as output:
        output.write(f"cyclegate: {problem}\n".encode())
    if job.stdout:
        process.create_file(job.stdout).close()
    return Outcome(exit=_CANNOT_START, seconds=0)


def link_home(home: str, layout: Layout) -> None:
    """Link the exposed parts of the real home folder into a job's home, and give git a user."""
    for name, target in layout.home_links.items():
        path = f"{home}/{name}"
        if not toolchains.blocking_parent(name, home) and not os.path.lexists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(target, path)
    for name, content in environment.home_files(layout.home_links).items():
        with suppress(FileExistsError), open(f"{home}/{name}", "xb") as file:
            file.write(content)


def _downloads(job: Job) -> list[Path]:
    excluded = [os.path.realpath(path) for path in (job.view.owner, *job.view.hidden)]
    found = [] if job.network else environment.download_folders()
    return [path for path in found if not toolchains.within_any(os.path.realpath(path), excluded)]


def _validate(job: Job) -> None:
    # A shell's `exec` succeeds when it is given nothing, or only options.
    if not job.argv or job.argv[0].startswith("-"):
        raise SetupError(
            "The command couldn't be run: it doesn't begin with a program's name. "
            "Correct it in the policy or the cycle."
        )
    if "\0" in "".join([*job.argv, *job.env, *job.env.values()]) or any(
        not name or "=" in name for name in job.env
    ):
        raise SetupError(
            "The command couldn't be run: it contains a NUL byte, or a variable whose name is "
            "empty or contains `=`. Correct it in the policy or the cycle."
        )


def _blocked_share(layout: Layout) -> str | None:
    """Describe a share whose parent the work replaced. That fails the command, not the setup."""
    for name in layout.shares:
        if parent := toolchains.blocking_parent(name, *layout.layers):
            return one_line(f"{name} can't be shared: {parent} isn't a folder in the workspace.")
    return None

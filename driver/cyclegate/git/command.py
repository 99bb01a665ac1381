"""Runs git. This is the only module that imports GitPython, and it uses only its command wrapper.

GitPython's object API fails on index v4, SHA-256 and reftable, and hides names that aren't UTF-8.
"""

import functools
import importlib.util
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from cyclegate.config import limits
from cyclegate.diagnostics import debug
from cyclegate.errors import SetupError
from cyclegate.trust.changes import decode_path, encode_path

# These say who the user is and where their git lives. Every other GIT_* variable may point at
# a repository, as it does inside a hook.
_INHERITED = frozenset(
    {"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"}
    | {"GIT_CEILING_DIRECTORIES", "GIT_PAGER", "GIT_SSH_COMMAND", "GIT_SSL_CAINFO"}
    | {f"GIT_{role}_{part}" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
)
_OPTIONS = (
    *("--literal-pathspecs", "--no-replace-objects", "--no-optional-locks"),
    *("-c", f"core.hooksPath={os.devnull}"),
    *("-c", "core.fsmonitor=false"),
    *("-c", "core.fsync=committed,reference"),
    *("-c", "core.fsyncMethod=batch"),
    *("-c", "i18n.commitEncoding=UTF-8"),
    *("-c", "i18n.logOutputEncoding=UTF-8"),
    *("-c", "submodule.recurse=false"),
)


class Answer(NamedTuple):
    status: int
    stdout: bytes
    stderr: str


class GitFailed(SetupError):
    def __init__(self, command: str, stderr: str, status: int = 1) -> None:
        cause = stderr.strip() or "it gave no reason"
        if "usage: git" in cause:
            cause = "it lacks an option. Install git 2.38 or newer."
        super().__init__(f"git {command} failed: {cause}")
        self.stderr = stderr
        self.was_killed = not 0 <= status <= 128


class BatchProcess:
    """A batch command, which answers each request as it comes."""

    def __init__(self, command: str, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout and process.stderr
        self._command, self._process, self._began = command, process, time.monotonic()
        self._requests, self._answers, self._errors = process.stdin, process.stdout, process.stderr

    @property
    def is_fresh(self) -> bool:
        """Git reads its settings and the clock once, so no dialogue is kept for long."""
        is_young = time.monotonic() - self._began < limits.DIALOGUE_SECONDS
        return is_young and self._process.poll() is None

    def ask(self, request: bytes) -> bytes:
        """Gives the first line of the answer."""
        with suppress(BrokenPipeError):  # Its last words say why.
            view = memoryview(request)
            while view:
                view = view[os.write(self._requests.fileno(), view) :]
        return self.line()

    def line(self) -> bytes:
        line = self._answers.readline()
        if not line.endswith(b"\n"):
            raise self._failure()
        return line

    def read(self, size: int) -> bytes:
        if len(data := self._answers.read(size)) < size:
            raise self._failure()
        return data

    def _failure(self) -> GitFailed:
        stderr = self._errors.read().decode(errors="replace")
        return GitFailed(self._command, stderr, self._process.wait())


class Git:
    """Git in one folder, with one environment."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.env = dict(env or {})

    def using(self, **env: str | Path) -> "Git":
        return Git(self.folder, self.env | {name: str(value) for name, value in env.items()})

    def without_index(self) -> "Git":
        """For comparing trees, before which git would read the whole index for nothing."""
        return self.using(GIT_INDEX_FILE="/nonexistent/index")

    def attempt(self, *args: str, stdin: bytes = b"") -> Answer:
        with self._started(args) as process:
            stdout, stderr = process.communicate(stdin)
        return Answer(process.returncode, stdout, stderr.decode(errors="replace"))

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        answer = self.attempt(*args, stdin=stdin)
        if answer.status:
            raise GitFailed(_subcommand(args), answer.stderr)
        return answer.stdout

    def line(self, *args: str, stdin: bytes = b"") -> str:
        return decode_path(self.run(*args, stdin=stdin).removesuffix(b"\n"))

    def fields(self, *args: str, stdin: bytes = b"") -> list[str]:
        """The NUL-terminated output of a command that was given ``-z``."""
        return decode_path(self.run(*args, stdin=stdin)).split("\0")[:-1]

    @contextmanager
    def stream(self, *args: str) -> Iterator[IO[bytes]]:
        """Output too large to hold. A reader may stop early; one that reads it all sees faults."""
        with self._started(args) as process:
            assert process.stdout and process.stderr
            yield process.stdout
            if not process.stdout.read(1):
                stderr = process.stderr.read().decode(errors="replace")
                if process.wait():
                    raise GitFailed(_subcommand(args), stderr)

    def records(self, *args: str) -> Iterator[bytes]:
        """As ``fields``, for output too large to hold."""
        with self.stream(*args) as output:
            rest = b""
            while chunk := output.read(limits.MB):
                *records, rest = (rest + chunk).split(b"\0")
                yield from records

    @contextmanager
    def dialogue(self, *args: str) -> Iterator[BatchProcess]:
        """It is kept for the next caller: to start git is most of what a request costs."""
        kept = _take(self, args)
        if kept is None:
            running = ExitStack()
            process = running.enter_context(self._started(args))
            kept = _Kept(self, args, BatchProcess(_subcommand(args), process), running)
        with ExitStack() as on_fault:  # After which an answer may be half read.
            on_fault.callback(kept.running.close)
            yield kept.dialogue
            on_fault.pop_all()
        _put_back(kept)

    @contextmanager
    def _started(self, args: tuple[str, ...]) -> Iterator["subprocess.Popen[bytes]"]:
        # The wrapper would fall back to the current directory, and always passes on os.environ.
        if not self.folder.is_dir():
            raise SetupError(f"git can't run: the folder {self.folder} is gone.")
        _forget_inherited_repository()
        debug("git", args=args)
        # The arguments are UTF-8 to git, whatever the locale.
        argv = ["git", *_OPTIONS, *(os.fsdecode(encode_path(arg)) for arg in args)]
        wrapper = _gitpython().Git(self.folder)
        try:
            handle = wrapper.execute(argv, as_process=True, istream=subprocess.PIPE, env=self.env)
        except _gitpython().GitCommandNotFound:
            raise SetupError("git isn't on PATH. Install git 2.38 or newer.") from None
        process, handle.proc = handle.proc, None
        with process:
            try:
                yield process
            finally:
                process.terminate()  # Unlike KILL, this lets git remove its lock files.


class _Kept(NamedTuple):
    git: Git
    args: tuple[str, ...]
    dialogue: BatchProcess
    running: ExitStack


_idle: list[_Kept] = []
_idle_turn = threading.Lock()


def _take(git: Git, args: tuple[str, ...]) -> _Kept | None:
    with _idle_turn:
        for kept in [each for each in _idle if each.git is git and each.args == args]:
            _idle.remove(kept)
            if kept.dialogue.is_fresh:
                return kept
            kept.running.close()
    return None


def _put_back(kept: _Kept) -> None:
    with _idle_turn:
        _idle.append(kept)
        if len(_idle) > limits.DIALOGUES_KEPT:
            _idle.pop(0).running.close()


def nul_terminated(lines: Iterable[str]) -> bytes:
    return b"".join(encode_path(line) + b"\0" for line in lines)


def _subcommand(args: tuple[str, ...]) -> str:
    return _subcommand(args[2:]) if args[0] == "-c" else args[0]


def _forget_inherited_repository() -> None:
    for name in list(os.environ):
        if name.startswith("GIT_") and name not in _INHERITED:
            os.environ.pop(name, None)


@functools.cache
def _gitpython() -> Any:
    """Its wrapper alone. The package's ``__init__`` loads the object API, and runs a git."""
    if "git" not in sys.modules and (spec := importlib.util.find_spec("git")):
        sys.modules["git"] = importlib.util.module_from_spec(spec)
    return importlib.import_module("git.cmd")

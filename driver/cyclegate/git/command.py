"""Runs git. This is the only module that imports GitPython, and it uses only its command wrapper.

GitPython's object API fails on index v4, SHA-256 and reftable, and hides names that aren't UTF-8.
"""

import functools
import io
import os
import select
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from msgspec import Struct

from cyclegate.config import limits
from cyclegate.diagnostics import debug
from cyclegate.errors import SetupError
from cyclegate.trust.changes import decode_path, encode_path

# These say who the user is and where their git lives. Every other GIT_* variable may point at
# a repository, as it does inside a hook.
_INHERITED = frozenset(
    {"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"}
    | {"GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"}
    | {"GIT_CEILING_DIRECTORIES", "GIT_PAGER"}
    | {"GIT_ASKPASS", "GIT_SSH", "GIT_SSH_COMMAND", "GIT_SSH_VARIANT", "GIT_PROXY_COMMAND"}
    | {f"GIT_SSL_{part}" for part in ("CAINFO", "CAPATH", "CERT", "CERT_TYPE", "KEY", "KEY_TYPE")}
    | {f"GIT_PROXY_SSL_{part}" for part in ("CAINFO", "CERT", "KEY")}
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
_RUN_NO_HOOK = frozenset(
    {"cat-file", "config", "diff-tree", "for-each-ref", "hash-object", "log", "merge-base"}
    | {"mktree", "pack-objects", "rev-list", "rev-parse", "version"}
)
"""The usual commands that change neither a ref nor an index, and so have no hook to turn off."""
_FALSE = "CYCLEGATE_FALSE"
_ERROR_BYTES = 16 * limits.KB


class GitResult(Struct, frozen=True):
    """The exit status and output of a git command."""

    status: int
    stdout: bytes
    stderr: str


class GitFailed(SetupError):
    """A git command that was expected to succeed failed."""

    def __init__(self, command: str, stderr: str, status: int = 1) -> None:
        cause = stderr.strip() or "it gave no reason"
        if "usage: git" in cause:
            cause = "it lacks an option. Install git 2.38 or newer."
        super().__init__(f"git {command} failed: {cause}")
        self.stderr = stderr
        self.was_killed = not 0 <= status <= 128


class _Output(io.RawIOBase):
    """A process's stdout. Reading it also empties stderr, which would otherwise fill and block."""

    def __init__(self, stdout: int, stderr: int) -> None:
        self.errors = b""
        """The end of what stderr has had so far."""
        self._stdout, self._stderr = stdout, stderr
        self._pipes = select.poll()
        self._pipes.register(stdout, select.POLLIN)
        self._pipes.register(stderr, select.POLLIN)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._stdout not in dict(self._pipes.poll()):
            if chunk := os.read(self._stderr, _ERROR_BYTES):
                self.errors = (self.errors + chunk)[-_ERROR_BYTES:]
            else:
                self._pipes.unregister(self._stderr)
        return os.readv(self._stdout, [buffer])


class BatchProcess:
    """A long-running git command, such as ``mktree --batch``, that answers requests."""

    def __init__(self, command: str, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout and process.stderr
        self._command, self._process, self._began = command, process, time.monotonic()
        self._requests, self._errors = process.stdin, process.stderr
        self._output = _Output(process.stdout.fileno(), process.stderr.fileno())
        self._answers = io.BufferedReader(self._output)

    @property
    def is_fresh(self) -> bool:
        """Whether it can be reused. Git reads its settings and the clock only as it starts."""
        is_young = time.monotonic() - self._began < limits.BATCH_PROCESS_SECONDS
        return is_young and self._process.poll() is None

    def ask(self, request: bytes) -> bytes:
        """Send a request, and return the first line of the answer."""
        self.send(request)
        return self.line()

    def send(self, request: bytes) -> None:
        # If git has exited, the next read raises with its stderr.
        with suppress(BrokenPipeError):
            view = memoryview(request)
            while view:
                view = view[os.write(self._requests.fileno(), view) :]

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
        stderr = (self._output.errors + self._errors.read()).decode(errors="replace")
        return GitFailed(self._command, stderr, self._process.wait())


class Git:
    """Runs git commands in one folder, with extra environment variables."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.env = dict(env or {})

    def using(self, **env: str | Path) -> "Git":
        return Git(self.folder, self.env | {name: str(value) for name, value in env.items()})

    def without_index(self) -> "Git":
        """Return a Git for comparing trees, which skips git's needless read of the index."""
        return self.using(GIT_INDEX_FILE="/nonexistent/index")

    def attempt(self, *args: str, stdin: bytes = b"") -> GitResult:
        """Run a command that may fail."""
        with self._started(args) as process:
            stdout, stderr = process.communicate(stdin)
        return GitResult(process.returncode, stdout, stderr.decode(errors="replace"))

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        """Run a command and return its stdout. Raises GitFailed if it fails."""
        answer = self.attempt(*args, stdin=stdin)
        if answer.status:
            raise GitFailed(_subcommand(args), answer.stderr)
        return answer.stdout

    def line(self, *args: str, stdin: bytes = b"") -> str:
        """Run a command and return its stdout as text, without the final newline."""
        return decode_path(self.run(*args, stdin=stdin).removesuffix(b"\n"))

    def fields(self, *args: str, stdin: bytes = b"") -> list[str]:
        """Run a command that was given ``-z``, and split its output at each NUL."""
        return decode_path(self.run(*args, stdin=stdin)).split("\0")[:-1]

    @contextmanager
    def stream(self, *args: str) -> Iterator[IO[bytes]]:
        """Yield a command's stdout as a stream. A failure is raised only if all of it was read."""
        with self._started(args) as process:
            assert process.stdout and process.stderr
            yield process.stdout
            if not process.stdout.read(1):
                stderr = process.stderr.read().decode(errors="replace")
                if process.wait():
                    raise GitFailed(_subcommand(args), stderr)

    def records(self, *args: str) -> Iterator[bytes]:
        """Like ``fields``, for output that is too large to hold in memory."""
        with self.stream(*args) as output:
            rest = b""
            while chunk := output.read(limits.MB):
                *records, rest = (rest + chunk).split(b"\0")
                yield from records

    @contextmanager
    def batch(self, *args: str) -> Iterator[BatchProcess]:
        """Yield a batch process. It is reused, since starting git costs more than a request."""
        pooled = _take(self, args)
        if pooled is None:
            running = ExitStack()
            process = running.enter_context(self._started(args))
            pooled = _Pooled(self, args, BatchProcess(_subcommand(args), process), running)
        with ExitStack() as on_error:  # After an error, an answer may be half read.
            on_error.callback(pooled.running.close)
            yield pooled.process
            on_error.pop_all()
        _put_back(pooled)

    @contextmanager
    def _started(self, args: tuple[str, ...]) -> Iterator["subprocess.Popen[bytes]"]:
        # The wrapper would fall back to the current directory, and always passes on os.environ.
        if not self.folder.is_dir():
            raise SetupError(f"git can't run: the folder {self.folder} is gone.")
        _forget_git_variables()
        debug("git", args=args)
        # The arguments are UTF-8 to git, whatever the locale.
        words = [os.fsdecode(encode_path(arg)) for arg in (*self._hook_options(args), *args)]
        with _spawn(self.folder, ["git", *_OPTIONS, *words], self.env | {_FALSE: "0"}) as process:
            try:
                yield process
            finally:
                process.terminate()  # Unlike KILL, this lets git remove its lock files.

    def _hook_options(self, args: tuple[str, ...]) -> list[str]:
        """Return the options that turn off each hook that git's settings define.

        From git 2.54 such hooks run whatever ``core.hooksPath`` is, and that version can turn them
        off only by name. A name may contain ``=``, which ``-c`` can't express.
        """
        is_drivers_own = "GIT_DIR" in self.env and self.env.get("GIT_CONFIG_GLOBAL") == os.devnull
        if is_drivers_own or _subcommand(args) in _RUN_NO_HOOK:
            return []
        period = int(time.monotonic() / limits.BATCH_PROCESS_SECONDS)
        hooks = _configured_hooks(self.folder, period)
        return [f"--config-env={hook}.enabled={_FALSE}" for hook in hooks]


@functools.lru_cache(maxsize=8)
def _configured_hooks(folder: Path, _period: int) -> set[str]:
    """Return ``hook.NAME`` for each hook. They are read again in each period of a few seconds."""
    answer = Git(folder).attempt(
        "config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$"
    )
    return {key.removesuffix(".event") for key in decode_path(answer.stdout).split("\0")[:-1]}


class _Pooled(Struct, frozen=True):
    """A batch process that is kept for reuse, with what is needed to match and to close it."""

    git: Git
    args: tuple[str, ...]
    process: BatchProcess
    running: ExitStack


_idle: list[_Pooled] = []
_idle_lock = threading.Lock()


def _take(git: Git, args: tuple[str, ...]) -> _Pooled | None:
    with _idle_lock:
        for pooled in [each for each in _idle if each.git is git and each.args == args]:
            _idle.remove(pooled)
            if pooled.process.is_fresh:
                return pooled
            pooled.running.close()
    return None


def _put_back(pooled: _Pooled) -> None:
    with _idle_lock:
        _idle.append(pooled)
        if len(_idle) > limits.BATCH_PROCESSES_KEPT:
            _idle.pop(0).running.close()


def nul_terminated(lines: Iterable[str]) -> bytes:
    return b"".join(encode_path(line) + b"\0" for line in lines)


def _subcommand(args: tuple[str, ...]) -> str:
    return _subcommand(args[2:]) if args[0] == "-c" else args[0]


def _forget_git_variables() -> None:
    for name in list(os.environ):
        if name.startswith("GIT_") and name.rstrip("0123456789") not in _INHERITED:
            os.environ.pop(name, None)


def _spawn(folder: Path, argv: list[str], env: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """Start git with pipes for all three streams. The caller must close the process."""
    git = _gitpython()
    try:
        handle: Any = git.Git(folder).execute(
            argv, as_process=True, istream=subprocess.PIPE, env=env
        )
    except git.GitCommandNotFound:
        raise SetupError("git isn't on PATH. Install git 2.38 or newer.") from None
    process: subprocess.Popen[bytes] = handle.proc
    handle.proc = None  # Otherwise the handle kills the process when it is garbage collected.
    return process


@functools.cache
def _gitpython() -> ModuleType:
    """Import GitPython, which is slow to load, without its two runs of ``git version``.

    Those only choose its default program, and every command here names the program itself.
    """
    os.environ.update(GIT_PYTHON_GIT_EXECUTABLE=os.devnull, GIT_PYTHON_REFRESH="quiet")
    import git

    _forget_git_variables()  # A hook or a filter that uses GitPython mustn't see those.
    return git

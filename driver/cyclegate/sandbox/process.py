"""Supervises a started sandbox: captures its output, enforces its timeout, and ends it.

Every level starts a shell that prints ``READY`` just before it runs the command. Only after that
does an exit code count as the command's; any earlier failure is the sandbox's. The sandbox's
standard input is a socket to the driver, so it can tell when the driver has died.

Output is masked before it is truncated, so that a cut can't split a secret and reveal part of it.
"""

import os
import re
import selectors
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.sandbox.job import Interrupted, Job, Outcome
from cyclegate.text import one_line

if TYPE_CHECKING:
    from cyclegate.sandbox.caps import Meter

MASK = b"[secret]"

READY = "cyclegate-sandbox-ready"
_READY_LINE = f"{READY}\n".encode()
_CHUNK_BYTES = 64 * limits.KB
_TICK_SECONDS = 0.05

cancelled = threading.Event()
unwanted: ContextVar[threading.Event | None] = ContextVar("unwanted", default=None)
"""Setting this event cancels the commands of this thread only."""


class Unwanted(Exception):
    """This thread's command was cancelled, because its result is no longer needed."""


class NotStarted(SetupError):
    """The sandbox failed before it ran the command."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"The sandbox couldn't start: {cause}. Run `cyclegate doctor`.")
        self.cause = cause


class ServiceFailed(SetupError):
    """A service didn't become ready, so the command wasn't run."""


class Launch(NamedTuple):
    """How one level starts a job, and stops it."""

    argv: list[str]
    fds: list[int]
    send: Callable[[int, signal.Signals], None]
    """Takes the started process's id, and sends TERM or KILL to everything in the sandbox."""
    on_ready: Callable[[socket.socket], None] = lambda _: None
    tmp: str | None = None
    """The command's temporary folder, if it is on the host."""


def require_wanted() -> None:
    """Raise if every command, or this thread's, has been cancelled."""
    if cancelled.is_set():
        raise KeyboardInterrupt
    if (event := unwanted.get()) and event.is_set():
        raise Unwanted


def supervise(launch: Launch, job: Job) -> Outcome:
    """Start the sandbox and wait for it. At the timeout it gets TERM, and later KILL."""
    began = time.monotonic()
    with ExitStack() as stack:
        capture = _Capture(job, stack)
        ours, theirs = map(stack.enter_context, socket.socketpair())
        process = stack.enter_context(
            subprocess.Popen(
                launch.argv,
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if job.stdout else subprocess.STDOUT,
                pass_fds=launch.fds,
                env={},
                cwd="/",
                start_new_session=True,
            )
        )
        stack.callback(_stop, launch, process, ours)
        pipes = stack.enter_context(selectors.DefaultSelector())
        for pipe, handler in ((process.stdout, capture.stdout), (process.stderr, capture.stderr)):
            if pipe:
                pipes.register(pipe, selectors.EVENT_READ, handler)

        start = limits.SANDBOX_START_SECONDS + sum(each.timeout for each in job.services)
        _pump(process, pipes, start, until=lambda: capture.ready)
        if not capture.ready:
            raise NotStarted(
                capture.startup_error() or "it never ran the command, and gave no reason"
            )
        launch.on_ready(ours)
        with suppress(ConnectionError):
            ours.sendall(b"\n")

        timed_out, excess = _wait(launch, process, pipes, job, capture)
        capture.finish()
    return Outcome(
        exit=128 + signal.SIGKILL if excess else _exit_code(process.returncode, timed_out),
        seconds=time.monotonic() - began,
        timed_out=timed_out,
        excess=excess,
        cut_bytes=capture.output.cut_bytes,
        stdout_cut=bool(capture.copy and capture.copy.overflow),
    )


def _wait(
    launch: Launch,
    process: subprocess.Popen[bytes],
    pipes: selectors.BaseSelector,
    job: Job,
    capture: "_Capture",
) -> tuple[bool, str]:
    """Let the command end, or stop it. Return whether it timed out, and any cap it exceeded."""
    caps = _Caps(launch, process.pid, job, capture)
    timed_out = not _pump(process, pipes, job.timeout, caps.are_exceeded)
    excess = caps.excess if caps.are_exceeded() else ""
    if timed_out:
        launch.send(process.pid, signal.SIGTERM)
    is_running = process.poll() is None
    if (excess and is_running) or (
        timed_out and not _pump(process, pipes, limits.KILL_GRACE_SECONDS)
    ):
        launch.send(process.pid, signal.SIGKILL)
        _pump(process, pipes, limits.KILL_GRACE_SECONDS)
    return timed_out, excess


class _Caps:
    """Compares a running command with its caps on output, memory and processes."""

    def __init__(self, launch: Launch, pid: int, job: Job, capture: "_Capture") -> None:
        self.excess = ""
        """Describes the cap that was exceeded, if any."""
        self._launch, self._pid, self._job, self._capture = launch, pid, job, capture
        self._due = time.monotonic() + limits.METER_SECONDS

    @cached_property
    def _meter(self) -> "Meter":
        from cyclegate.sandbox.caps import Meter  # Many commands end before this is needed.

        return Meter(self._pid, self._job, self._launch.tmp)

    def are_exceeded(self) -> bool:
        max_output = self._job.max_output
        if max_output and self._capture.printed > max_output:
            self.excess = f"it printed more than {max_output:,} bytes"
        elif not self.excess and time.monotonic() >= self._due:
            self.excess = self._meter.excess()
            self._due = time.monotonic() + limits.METER_SECONDS
        return bool(self.excess)


def _pump(
    process: subprocess.Popen[bytes],
    pipes: selectors.BaseSelector,
    seconds: float,
    until: Callable[[], bool] = lambda: False,
) -> bool:
    """Copy output until the process ends or ``until`` holds. Return False on a timeout."""
    deadline = time.monotonic() + seconds
    while not until():
        require_wanted()
        ended = process.poll() is not None
        if not pipes.get_map():
            # The process keeps its pipes open until it exits, so it is about to.
            time.sleep(0 if ended else 0.0002)
        events = pipes.select(0 if ended else _TICK_SECONDS) if pipes.get_map() else []
        for key, _ in events:
            if chunk := os.read(key.fd, _CHUNK_BYTES):
                key.data(chunk)
            else:
                pipes.unregister(key.fileobj)
        if ended and not events:
            break
        if time.monotonic() > deadline + (limits.KILL_GRACE_SECONDS if ended else 0):
            return ended
    return True


def _stop(launch: Launch, process: subprocess.Popen[bytes], control: socket.socket) -> None:
    control.close()
    if process.poll() is None:
        launch.send(process.pid, signal.SIGKILL)
        try:
            process.wait(limits.SANDBOX_START_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def _exit_code(status: int, timed_out: bool) -> int:
    if timed_out:
        # A command may answer TERM by exiting 0.
        return status if status > 128 else 128 + signal.SIGTERM
    if status < 0:
        raise Interrupted(
            f"The command has no result: its sandbox was ended by signal {-status}. "
            "Check that the machine has free memory, then run again."
        )
    return status


class _Capture:
    """Separates the sandbox's start-up messages from the command's output."""

    def __init__(self, job: Job, stack: ExitStack) -> None:
        self.ready = False
        self.printed = 0
        self._preamble = b""
        self._secrets = job.secrets
        self._stdout, self._stderr = Masker(job.secrets), Masker(job.secrets)
        self.output = HeadAndTail(stack.enter_context(create_file(job.output)), job.output_head)
        self.copy = job.stdout and Head(
            stack.enter_context(create_file(job.stdout)), limits.RECORD_BYTES
        )
        self._early_errors = b""

    def stdout(self, chunk: bytes) -> None:
        if not self.ready:
            self._preamble, found, chunk = (self._preamble + chunk).partition(_READY_LINE)
            self._preamble = self._preamble[-_CHUNK_BYTES:]
            self.ready = bool(found)
        self.printed += len(chunk)
        if self.copy:
            self.copy.write(chunk)
        self.output.write(self._stdout.feed(chunk))

    def stderr(self, chunk: bytes) -> None:
        if not self.ready:
            self._early_errors = (self._early_errors + chunk)[-_CHUNK_BYTES:]
        self.printed += len(chunk)
        self.output.write(self._stderr.feed(chunk))

    def finish(self) -> None:
        self.output.write(self._stdout.feed(b"") + self._stderr.feed(b""))
        self.output.finish()

    def startup_error(self) -> str:
        masker = Masker(self._secrets)
        printed = masker.feed(self._preamble + self._early_errors) + masker.feed(b"")
        return one_line(" ".join(os.fsdecode(printed[-limits.KB :]).split()).rstrip("."))


def create_file(path: Path) -> BinaryIO:
    """Create a new file, without following a link that is already at this path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    return path.open("xb")


class Masker:
    """Masks secrets in a stream. It holds back only a tail that could be the start of one."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({os.fsencode(s) for s in secrets if s}, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """Return the masked bytes that are safe to write. An empty chunk ends the stream."""
        if not self._secrets:
            return chunk
        data = self._held + chunk
        undecided = self._first_partial_match(data) if chunk else len(data)
        parts, done = [], 0
        for match in self._pattern.finditer(data):
            if match.start() >= undecided:
                break
            parts += [data[done : match.start()], MASK]
            done = match.end()
        self._held = data[max(done, undecided) :]
        return b"".join([*parts, data[done:undecided]])

    def _first_partial_match(self, data: bytes) -> int:
        """The offset from which the data could be an incomplete secret."""
        first = len(data)
        for secret in self._secrets:
            at = data.find(secret[:1], max(0, len(data) - len(secret) + 1))
            while at != -1 and not secret.startswith(data[at:]):
                at = data.find(secret[:1], at + 1)
            if at != -1:
                first = min(first, at)
        return first


class Head:
    """Writes the start of a stream to a file. ``write`` returns the bytes that don't fit."""

    def __init__(self, file: BinaryIO, limit: int) -> None:
        self._file = file
        self._remaining = limit
        self.overflow = 0

    def write(self, data: bytes) -> bytes:
        kept, rest = data[: self._remaining], data[self._remaining :]
        if kept:
            self._file.write(kept)
            self._file.flush()
        self._remaining -= len(kept)
        self.overflow += len(rest)
        return rest


class HeadAndTail:
    """Keeps both ends of a stream. The tail waits in memory, so the file only ever grows.

    That lets a reader follow the file while the command runs.
    """

    def __init__(self, file: BinaryIO, head: int = limits.OUTPUT_HEAD_BYTES) -> None:
        self._file = file
        self._head = Head(file, head)
        self._tail = bytearray()

    @property
    def cut_bytes(self) -> int:
        return self._head.overflow - len(self._tail)

    def write(self, data: bytes) -> None:
        self._tail += self._head.write(data)
        del self._tail[: -limits.OUTPUT_TAIL_BYTES]

    def finish(self) -> None:
        if self.cut_bytes:
            self._file.write(f"\n[cyclegate: {self.cut_bytes:,} bytes cut here]\n".encode())
        self._file.write(self._tail)

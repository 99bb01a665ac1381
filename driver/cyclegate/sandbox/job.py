"""A command to run in a sandbox, the files that it sees, and its outcome."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from cyclegate.config import limits
from cyclegate.errors import SetupError


class Overlay(Struct, frozen=True):
    """The folders that receive a command's writes, so that the files underneath don't change."""

    upper: Path
    work: Path
    beneath: tuple[Path, ...] = ()
    """More folders to show in the workspace. The workspace's own files take precedence."""


class View(Struct, frozen=True, kw_only=True):
    """The files that a command works on."""

    files: Path
    """The workspace on the host: the command's working directory."""
    owner: Path
    """The owner's checkout. Where there are mounts, the workspace takes its place."""
    overlay: Overlay | None = None
    share: tuple[str, ...] = ()
    """Paths of the owner's checkout, shared read-only at the same place in the workspace."""
    copies: Mapping[str, Path] = {}
    """Private copies of shared folders, which commands get instead and may write to."""
    home: Mapping[str, Path] = {}
    """Links to make in the command's home folder, by their path there."""
    read: tuple[Path, ...] = ()
    """Host paths that the workspace needs, read-only: the objects behind its ``.git``."""
    hidden: tuple[Path, ...] = ()
    """The owner's git directory, logins and the driver's state: hidden in any visible folder."""


class Service(Struct, frozen=True):
    """A server that runs beside a command, in the same sandbox."""

    name: str
    run: tuple[str, ...]
    ready: tuple[str, ...]
    """A command that is repeated until it exits 0. If it is empty, the job doesn't wait."""
    timeout: float


class Job(Struct, frozen=True, kw_only=True):
    """One command, with everything that it may read, write and reach."""

    argv: tuple[str, ...]
    view: View
    timeout: float
    output: Path
    """Receives stdout and stderr as they arrive, capped, with secrets masked."""
    output_head: int = field(default_factory=lambda: limits.OUTPUT_HEAD_BYTES)
    """How much of the start of its output is kept."""
    exchange: Path
    """An existing folder that the command can read and write, at this same path."""
    env: Mapping[str, str] = {}
    """Added to the scrubbed environment."""
    secrets: tuple[str, ...] = ()
    """Values to mask in ``output``."""
    stdin: Path | None = None
    stdout: Path | None = None
    """Receives an exact copy of stdout, up to ``limits.RECORD_BYTES``."""
    network: tuple[str, ...] = ()
    """Hosts that it may reach: ``host``, ``host:port``, ``*.domain``, or ``*`` for any."""
    read: tuple[Path, ...] = ()
    """More host paths that it may read."""
    home: Path | None = None
    """A prepared folder to use as its home, in place of an empty one."""
    read_only: bool = False
    """Whether writes to the workspace are denied, where the sandbox can deny them."""
    services: tuple[Service, ...] = ()
    max_memory: int | None = None
    """If it isn't given, the cap is a share of the machine's memory."""
    max_processes: int | None = None
    max_output: int | None = None
    """The command is stopped once it has printed more bytes than this."""


class Interrupted(SetupError):
    """A command was stopped while it ran, through no fault of its own."""


class Outcome(Struct, frozen=True, kw_only=True):
    """How a job ended."""

    exit: int
    """As a shell reports it: 126 or 127 if it couldn't start, 128 + N after signal N."""
    seconds: float
    timed_out: bool = False
    cut_bytes: int = 0
    """How much was left out of the middle of ``output``."""
    stdout_cut: bool = False
    refused_hosts: tuple[str, ...] = ()
    network_notes: tuple[str, ...] = ()
    """Why it couldn't reach hosts that it was allowed to."""
    excess: str = ""
    """Describes the cap that it was killed for exceeding, if any."""

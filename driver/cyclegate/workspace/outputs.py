"""What commands print, kept as one file each in the state folder, and the reports they write."""

import os
import re
import stat
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from cyclegate.config import limits
from cyclegate.files import remove, write_atomically
from cyclegate.git.repository import Repository
from cyclegate.locks import is_marked, marked

_UNREADABLE = b"(not readable)"


class Outputs:
    """The output files of one cycle."""

    def __init__(self, repo: Repository, cycle_id: str) -> None:
        self._folder = repo.state / "output" / cycle_id
        if not self._folder.parent.exists():
            _follow_move(repo)

    def files(self) -> list[Path]:
        """The output files, oldest first."""
        return sorted(self._folder.glob("*.log"))

    def new(self, label: str) -> Path:
        """Return the path for a new output, and delete the oldest ones beyond the limit."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for old in self.files()[: -limits.OUTPUTS_KEPT]:
            old.unlink(missing_ok=True)
        name = re.sub(r"[^A-Za-z0-9,.]+", "_", label)[:100]
        return self._folder / f"{time.time_ns()}-{name}.log"


def _follow_move(repo: Repository) -> None:
    """Recover the output of a moved repository, whose state folder is named after its path."""
    with suppress(OSError):
        old = Path(os.fsdecode((repo.locks / "path").read_bytes()))
        output = Repository(old, old, repo.object_format).state / "output"
        if not old.exists() and output.exists():  # If it is still there, this is a copy.
            repo.state.mkdir(parents=True, exist_ok=True)
            output.rename(repo.state / "output")


@contextmanager
def scratch_folder(repo: Repository) -> Iterator[Path]:
    """Yield a private folder for one job. It is marked while in use, so ``sweep`` can tell."""
    folder = repo.state / "jobs" / os.urandom(6).hex()
    mark = folder.with_suffix(".mark")
    with marked(mark):
        try:
            folder.mkdir(mode=0o700, parents=True)
            yield folder
        finally:
            remove(folder)
            remove(mark)


def sweep(repo: Repository) -> None:
    """Delete old cycles' output, and the folders of killed jobs, which may hold a copied login.

    It also notes where the repository is, so that its output can follow it if it moves.
    """
    _follow_move(repo)
    with suppress(OSError):
        write_atomically(repo.locks / "path", os.fsencode(repo.common))
    oldest = time.time() - limits.OUTPUT_DAYS * 24 * 3600
    for folder in (*repo.state.glob("output/*"), *repo.state.glob("builds/*")):
        with suppress(OSError):
            if folder.stat().st_mtime < oldest:
                remove(folder)
    for folder in repo.state.glob("jobs/*/"):
        with suppress(OSError):
            if not is_marked(mark := folder.with_suffix(".mark")):
                remove(folder)
                remove(mark)


def label_of(output: Path) -> str:
    return output.stem.partition("-")[2].replace("_", " ")


def tail(output: Path, size: int = limits.FEEDBACK_OUTPUT_BYTES) -> str:
    """The end of an output as text, or an empty string if the file is gone."""
    try:
        with output.open("rb") as file:
            file.seek(max(0, output.stat().st_size - size))
            return file.read(size).decode(errors="replace")
    except FileNotFoundError:
        return ""


def read_reports(path: Path, secrets: Sequence[str]) -> tuple[bytes, ...]:
    """Read a report, or the XML files in a folder, and stop once they are over the limit."""
    if os.path.islink(path) or not os.path.isdir(path):
        return (_read_report(path, secrets),)
    reports: list[bytes] = []
    folders, size = [path], 0
    for folder in folders:  # os.walk recurses, and a command chooses how deep the folders go.
        try:
            children = sorted(folder.iterdir())
            folders += (child for child in children if stat.S_ISDIR(child.lstat().st_mode))
        except OSError:
            reports.append(_UNREADABLE)
            continue
        for child in children:
            if child.name.endswith(".xml") and not os.path.isdir(child):
                # An empty file is a report that was cut, which is not the same as no report.
                reports.append(_read_report(child, secrets) or b"(empty)")
                if (size := size + len(reports[-1])) > limits.REPORT_BYTES:
                    return tuple(reports)
    return tuple(reports)


@contextmanager
def watch_report(path: Path, secrets: Sequence[str]) -> Iterator[list[bytes]]:
    """Yield a list that collects the JSON texts that a report holds while a command runs."""
    versions: list[bytes] = []
    finished = threading.Event()

    def watch() -> None:
        last_change = None
        while not finished.wait(limits.REPORT_WATCH_SECONDS):
            with suppress(OSError):
                status = path.lstat()
                change = status.st_ctime_ns, status.st_size
                if change != last_change and status.st_size < limits.MB:
                    last_change, data = change, _read_report(path, secrets)
                    if data.rstrip().endswith(b"}"):
                        versions[:] = [*versions[-limits.REPORTS_WATCHED :], data]

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield versions
    finally:
        finished.set()
        watcher.join()


def _read_report(path: Path, secrets: Sequence[str]) -> bytes:
    """Read a report and mask it. The command could have left a link or a FIFO in its place."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return b"(not a regular file)"
        # A command that is still running could swap it after that test.
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            data = file.read(limits.REPORT_BYTES + 1) or b""
    except FileNotFoundError:
        return b""
    except OSError:
        return _UNREADABLE
    # The longest go first, because one secret may contain another.
    for secret in sorted(map(os.fsencode, secrets), key=len, reverse=True):
        data = data.replace(secret, b"*" * len(secret))
    return data

"""A cycle's raw output: one file for each command that ran, in the state folder."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from cyclegate.config import limits
from cyclegate.files import remove, write_atomically
from cyclegate.git.repository import Repository


class Outputs:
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

    def blame(self, output: Path | None) -> None:
        """Keep the end of the output that explains a refusal, for the next attempt."""
        write_atomically(self._folder / "blamed", tail(output).encode() if output else b"")

    def set_blame_aside(self) -> None:
        """Copy that text before a new attempt, which may only repeat the refused work."""
        write_atomically(self._folder / "blamed-before", self.blamed().encode())

    def blame_as_before(self) -> None:
        self.blame(self._folder / "blamed-before")

    def blamed(self) -> str:
        """The text that ``blame`` last kept."""
        return tail(self._folder / "blamed")


def _follow_move(repo: Repository) -> None:
    """Fetch the output of a repository that was moved: its path is what names its state folder."""
    with suppress(OSError):
        old = Path(os.fsdecode((repo.locks / "path").read_bytes()))
        output = Repository(old, old, repo.object_format).state / "output"
        if not old.exists() and output.exists():  # If it is still there, this is a copy.
            repo.state.mkdir(parents=True, exist_ok=True)
            output.rename(repo.state / "output")


def sweep(repo: Repository) -> None:
    """Delete old cycles' output, and the folders of jobs whose driver was killed long ago.

    It also notes where the repository is, so that its output can follow it if it moves.
    """
    _follow_move(repo)
    with suppress(OSError):
        write_atomically(repo.locks / "path", os.fsencode(repo.common))
    oldest = time.time() - limits.OUTPUT_DAYS * 24 * 3600
    for folder in (*repo.state.glob("output/*"), *repo.state.glob("jobs/*")):
        with suppress(OSError):
            if folder.stat().st_mtime < oldest:
                remove(folder)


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

"""`check gain --run`: measure a command on the base and on the work.

Each arm runs in a temporary copy, so that neither gains from its place or from what the other
leaves behind, and the checkout is never changed. The arms take turns in a random order, so that a
machine which speeds up or slows down affects both alike.
"""

import math
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cyclegate.checks.tables import LARGEST, quoted
from cyclegate.checks.trials.readers import Trial
from cyclegate.config import commands
from cyclegate.errors import BadInput
from cyclegate.files import remove
from cyclegate.git import checkout
from cyclegate.git.repository import Repository
from cyclegate.trust.reports import REPORT

BASE, WORK = "base", "work"

_STDERR_BYTES = 2000


class Benchmark(NamedTuple):
    """What to measure, and how often."""

    command: str
    base: str
    trials: int
    is_printed: bool
    """Whether the score is the last line that the command prints, and not the time it takes."""
    harness: Sequence[Path]
    """Paths that both arms take from the work."""


class Measured(NamedTuple):
    trials: list[Trial]
    failures: dict[str, str]
    """For each arm that had a failed run, what went wrong in the latest."""


class _RunFailed(Exception):
    """A run gave no score. The message says why."""


def measure(benchmark: Benchmark, error_share: float) -> Measured:
    """Run the trials. Stop early if so many of an arm's have failed that nothing can pass."""
    measured = Measured([], {})
    errors = dict.fromkeys((BASE, WORK), 0)
    with _copies(benchmark) as folders:
        for folder in folders.values():  # An uncounted run compiles the code and fills caches.
            with suppress(_RunFailed):
                _score(benchmark, folder)
        for _ in range(benchmark.trials):
            for arm in random.sample([BASE, WORK], 2):
                score = None
                try:
                    score = _score(benchmark, folders[arm])
                except _RunFailed as failure:
                    measured.failures[arm] = str(failure)
                    errors[arm] += 1
                measured.trials.append(Trial(arm, benchmark.command, score))
            if max(errors.values()) / benchmark.trials > error_share:
                break
    return measured


def _score(benchmark: Benchmark, folder: Path) -> float:
    env = {name: value for name, value in os.environ.items() if name != REPORT}
    started = time.perf_counter()
    done = subprocess.run(
        commands.argv(benchmark.command),
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if benchmark.is_printed else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    seconds = time.perf_counter() - started
    if done.returncode:
        stderr = done.stderr[-_STDERR_BYTES:].decode(errors="replace")
        raise _RunFailed(f"exit {done.returncode}\n{stderr}".strip())
    return _printed_score(done.stdout) if benchmark.is_printed else seconds


def _printed_score(stdout: bytes) -> float:
    line = stdout.rstrip().rpartition(b"\n")[2].decode(errors="replace")
    try:
        score = float(line)
    except ValueError:
        score = math.nan
    if not abs(score) <= LARGEST:
        raise _RunFailed(f"its last line, {quoted(line)}, isn't a number")
    return score


@contextmanager
def _copies(benchmark: Benchmark) -> Iterator[Mapping[str, Path]]:
    """Copy the base and the work, and yield the current folder's place in each."""
    repo = Repository.find(Path.cwd())
    if not (tree := repo.resolve(f"{benchmark.base}^{{tree}}")):
        raise BadInput(f"The base {quoted(benchmark.base)} isn't a commit here. Check --base.")
    here = Path.cwd().relative_to(repo.root)
    top = Path(tempfile.mkdtemp(prefix="cyclegate-gain-"))
    try:
        base, work = top / BASE, top / WORK
        with checkout.scratch_index(repo.git) as git:
            git.run("read-tree", tree)
            git.run("checkout-index", "--all", f"--prefix={base}/")
        for path in repo.git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard"):
            _copy(repo.root / path, _cleared(work, Path(path)))
        harness, environments = _harness(benchmark, repo.root, base, work), _environments(repo)
        for copy in (base, work):
            (copy / here).mkdir(parents=True, exist_ok=True)
            for shared in harness:
                _copy(repo.root / shared, _cleared(copy, shared))
            for shared in environments:
                _cleared(copy, shared).symlink_to(repo.root / shared)
        yield {BASE: base / here, WORK: work / here}
    finally:
        remove(top)


def _harness(benchmark: Benchmark, root: Path, base: Path, work: Path) -> list[Path]:
    """Return the paths given with --harness, and the command's files that the base lacks."""
    given = [_inside(root, path) for path in benchmark.harness]
    if None in given:
        wrong = benchmark.harness[given.index(None)]
        raise BadInput(f"--harness {wrong} isn't a path inside the repository. Check it.")
    named = (_inside(root, Path(word)) for word in commands.words_as_paths(benchmark.command))
    new = (path for path in named if path and (work / path).is_file())
    return [*filter(None, given), *(path for path in new if not (base / path).exists())]


def _inside(root: Path, path: Path) -> Path | None:
    """Return a path relative to the root, if it exists and is below it."""
    whole = Path(os.path.realpath(path))
    return whole.relative_to(root) if root in whole.parents and os.path.exists(whole) else None


def _environments(repo: Repository) -> list[Path]:
    """Return the ignored folders of installed packages. Build outputs must not be shared."""
    ignored = map(Path, checkout.ignored(repo.git))
    return [
        path
        for path in ignored
        if path.name in ("node_modules", "vendor") or (repo.root / path / "pyvenv.cfg").exists()
    ]


def _copy(source: Path, target: Path) -> None:
    """Copy a file, link or folder. A file that was deleted is skipped."""
    if source.is_symlink() or source.is_file():
        shutil.copy(source, target, follow_symlinks=False)
    elif source.is_dir():
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))


def _cleared(copy: Path, path: Path) -> Path:
    """Make room for a path in a copy. A link above it goes, as it could lead to a user's files."""
    for folder in reversed(path.parents):
        if (copy / folder).is_symlink() or (copy / folder).is_file():
            (copy / folder).unlink()
        (copy / folder).mkdir(exist_ok=True)
    remove(copy / path)
    return copy / path

"""`check gain --run`: measure a command on the base and on the work.

Each arm runs in a temporary copy, so that neither benefits from its location or from files that the
other leaves behind. The arms take turns in a random order, so that a change in the machine's load
affects both alike.

The base must never load code from the checkout, which holds the work. If it did, work could make
the base look slow, and pass with no gain.
"""

import math
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cyclegate.checks.tables import LARGEST, quoted
from cyclegate.checks.trials.gain import BASE, WORK, Comparison, Gain, judge
from cyclegate.checks.trials.readers import Trial
from cyclegate.config import commands
from cyclegate.errors import BadInput, Refused, SetupError
from cyclegate.files import remove
from cyclegate.git import checkout
from cyclegate.git.repository import Repository
from cyclegate.sandbox.job import View
from cyclegate.sandbox.mounts import Layout
from cyclegate.sandbox.repoint import Repointer
from cyclegate.trust.reports import REPORT

_STDERR_BYTES = 2000
_PACKAGE_FOLDERS = ("node_modules", "vendor")


class Benchmark(NamedTuple):
    """What to measure, and how often."""

    command: str
    base: str
    trials: int
    is_printed: bool
    """Whether the score is the last line that the command prints, and not the time it takes."""
    harness: Sequence[Path]
    """Paths that both arms take from the work."""


class _Copy(NamedTuple):
    """Where one arm's command runs, and with which variables."""

    root: Path
    folder: Path
    env: Mapping[str, str]


class _RunFailed(Exception):
    """A run gave no score. The message says why."""


def check_command(
    benchmark: Benchmark, comparison: Comparison, warn: Callable[[str], None]
) -> Gain:
    """Measure both arms, and test the gain. ``warn`` is given each arm's latest failure."""
    trials, failures = _measure(benchmark, comparison.error_share)
    for arm, messages in failures.items():
        warn(f"The command failed on the {arm}: {messages[-1]}")
    if BASE in failures:
        warn("If it needs a file that is new or ignored, name that with --harness.")
    is_lower = comparison.lower_is_better or not benchmark.is_printed
    own = replace(comparison, lower_is_better=is_lower, count_errors=True, expected_trials=None)
    return judge(trials, own)


def _measure(benchmark: Benchmark, error_share: float) -> tuple[list[Trial], dict[str, list[str]]]:
    """Return the trials and each arm's failures. Stop once too many have failed for a pass."""
    trials, failures = list[Trial](), dict[str, list[str]]()
    with _copies(benchmark) as copies:
        for arm in copies:  # An uncounted run compiles the code and fills caches.
            with suppress(_RunFailed):
                _score_arm(benchmark, copies, arm)
        for _ in range(benchmark.trials):
            for arm in random.sample([BASE, WORK], 2):
                score = None
                try:
                    score = _score_arm(benchmark, copies, arm)
                except _RunFailed as failure:
                    failures.setdefault(arm, []).append(str(failure))
                trials.append(Trial(arm, benchmark.command, score))
            if any(len(each) / benchmark.trials > error_share for each in failures.values()):
                break
    return trials, failures


def _score_arm(benchmark: Benchmark, copies: Mapping[str, _Copy], arm: str) -> float:
    """Run one arm. The work's code runs beside the base's copy, and could win by spoiling it."""
    if arm == BASE:
        return _score(benchmark, copies[BASE])
    before = _change_times(copies[BASE].root)
    try:
        return _score(benchmark, copies[WORK])
    finally:
        if _change_times(copies[BASE].root) != before:
            raise Refused("Nothing was measured, because the work's run changed the base's copy.")


def _change_times(root: Path) -> dict[str, int]:
    """Map each path to its ctime, which a program can't set back as it can an mtime."""
    times = {}
    for folder, _, names in os.walk(root):
        for path in (folder, *(os.path.join(folder, name) for name in names)):
            with suppress(FileNotFoundError):
                times[path] = os.lstat(path).st_ctime_ns
    return times


def _score(benchmark: Benchmark, copy: _Copy) -> float:
    started = time.perf_counter()
    done = subprocess.run(
        commands.argv(benchmark.command),
        cwd=copy.folder,
        env=copy.env,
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
def _copies(benchmark: Benchmark) -> Iterator[Mapping[str, _Copy]]:
    """Copy the base and the work, each with the harness and the installed packages."""
    repo = Repository.find(Path.cwd())
    if not (tree := repo.resolve(f"{benchmark.base}^{{tree}}")):
        raise BadInput(f"The base {quoted(benchmark.base)} isn't a commit here. Check --base.")
    here = Path.cwd().relative_to(repo.root)
    top = Path(tempfile.mkdtemp(prefix="cyclegate-gain-")).resolve()
    try:
        base, work = top / BASE, top / WORK
        with checkout.scratch_index(repo.git) as git:
            git.run("read-tree", tree)
            git.run("checkout-index", "--all", f"--prefix={base}/")
        for path in repo.git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard"):
            _copy(repo.root / path, _make_room(work, Path(path)))
        harness = _harness(benchmark, repo.root, base, work)
        # Other ignored files may be the output of a build, which the arms must not share.
        ignored = [Path(path) for path in checkout.ignored(repo.git)]
        venvs = [str(path) for path in ignored if (repo.root / path / "pyvenv.cfg").exists()]
        # Through a link to such a folder, its relative links would lead back into the checkout.
        packages = [path for path in ignored if path.name in _PACKAGE_FOLDERS]
        copies = {}
        for arm, folder in ((BASE, base), (WORK, work)):
            (folder / here).mkdir(parents=True, exist_ok=True)
            for shared in (*harness, *packages):
                _copy((repo.root / shared).resolve(), _make_room(folder, shared))
            for venv in venvs:
                _make_room(folder, Path(venv))
            view = View(files=folder, owner=repo.root, share=tuple(venvs))
            copies[arm] = _Copy(
                folder, folder / here, _redirect(benchmark, view, top / f"{arm}-tools")
            )
        yield copies
    finally:
        remove(top)


def _harness(benchmark: Benchmark, root: Path, base: Path, work: Path) -> list[Path]:
    """Return the paths given with --harness, and the command's files that the base lacks."""
    given = [_relative_to_root(root, path) for path in benchmark.harness]
    if None in given:
        wrong = benchmark.harness[given.index(None)]
        raise BadInput(f"--harness {wrong} isn't a path inside the repository. Check it.")
    named = (
        _relative_to_root(root, Path(word)) for word in commands.words_as_paths(benchmark.command)
    )
    new = (path for path in named if path and (work / path).is_file())
    return [*filter(None, given), *(path for path in new if not (base / path).exists())]


def _relative_to_root(root: Path, path: Path) -> Path | None:
    """Return a path relative to the root, if it exists and is below it."""
    whole = Path(os.path.realpath(path))
    return whole.relative_to(root) if root in whole.parents and os.path.exists(whole) else None


def _redirect(benchmark: Benchmark, view: View, tools: Path) -> dict[str, str]:
    """Point editable installs and search paths at an arm's copy, and return its variables."""
    (tools / "bin").mkdir(parents=True)
    env = {name: value for name, value in os.environ.items() if name != REPORT}
    env["PATH"] = os.pathsep.join([f"{tools}/bin", *os.get_exec_path()])
    try:
        repointer = Repointer(Layout(view, env), str(tools))
        return repointer.repoint(commands.argv(benchmark.command), env)[1]
    except SetupError:
        raise SetupError(
            "Nothing was measured, because the base would run the work's code: this checkout has "
            "an editable install that can't be redirected. Keep that install in a virtual "
            "environment, and reach it through PATH or a relative path."
        ) from None


def _copy(source: Path, target: Path) -> None:
    """Copy a file, link or folder. A file that was deleted is skipped."""
    if source.is_symlink() or source.is_file():
        shutil.copy(source, target, follow_symlinks=False)
    elif source.is_dir():
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))


def _make_room(copy: Path, path: Path) -> Path:
    """Clear a path in a copy. A link above it is removed, as it could lead to the user's files."""
    for folder in reversed(path.parents):
        if (copy / folder).is_symlink() or (copy / folder).is_file():
            (copy / folder).unlink()
        (copy / folder).mkdir(exist_ok=True)
    remove(copy / path)
    return copy / path

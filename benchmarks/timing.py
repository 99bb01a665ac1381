"""Times commands alternately, so that a busy moment affects all of them equally."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float = 0
    """The peak memory of the largest process, or 0 if it wasn't measured."""


class Row(NamedTuple):
    """A line of the results: our cost, the cost compared with, and the highest ratio allowed."""

    what: str
    ours: Cost
    beside: str
    theirs: Cost
    target: float | None = None
    ratio: float | None = None
    """If it isn't given, it is the ratio of the two costs."""

    @property
    def heading(self) -> str:
        names = "| What | cyclegate | Beside | Ratio | Target | Peak memory |"
        return f"{names}\n|---|--:|---|--:|--:|--:|"

    def __str__(self) -> str:
        ratio = self.ratio or self.ours.seconds / self.theirs.seconds
        target = (
            f"{self.target:.3g}{'' if ratio <= self.target else ', missed'}" if self.target else ""
        )
        memory = f"{self.ours.megabytes:.0f} MB" if self.ours.megabytes else ""
        return (
            f"| {self.what} | {self.ours.seconds * 1000:,.0f} ms "
            f"| {self.beside}: {self.theirs.seconds * 1000:,.0f} ms "
            f"| {ratio:.2f} | {target} | {memory} |"
        )


class Figure(NamedTuple):
    """A line of the results that is one number, with the highest value allowed."""

    what: str
    value: float
    unit: str
    target: float

    @property
    def heading(self) -> str:
        return "| What | Measured | Target |\n|---|--:|--:|"

    def __str__(self) -> str:
        missed = "" if self.value <= self.target else ", missed"
        return f"| {self.what} | {round(self.value, 2):g} {self.unit} | {self.target:g}{missed} |"


def run(folder: Path, *argv: str, stdin: str = "") -> str:
    done = subprocess.run(argv, cwd=folder, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(argv)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def timed(folder: Path, *argv: str, codes: Container[int] = (0,)) -> Cost:
    """Time a command, which must end with one of ``codes``."""
    quiet = subprocess.DEVNULL
    started = time.perf_counter()
    process = subprocess.Popen(argv, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - started, status
    if os.waitstatus_to_exitcode(status) not in codes:
        raise SystemExit(f"{' '.join(argv)} failed.")
    return Cost(seconds, usage.ru_maxrss / 1024)


def in_turns(turns: int, runs: Mapping[str, Callable[[], Cost]]) -> dict[str, Cost]:
    """Return the median time and the peak memory of each run."""
    return {name: summary(costs) for name, costs in each_turn(turns, runs).items()}


def each_turn(turns: int, runs: Mapping[str, Callable[[], Cost]]) -> dict[str, list[Cost]]:
    """Return each run's cost in every turn, after one turn to warm up."""
    _, *rounds = [{name: measure() for name, measure in runs.items()} for _ in range(turns + 1)]
    return {name: [each[name] for each in rounds] for name in runs}


def summary(costs: Sequence[Cost]) -> Cost:
    seconds = statistics.median(cost.seconds for cost in costs)
    return Cost(seconds, max(cost.megabytes for cost in costs))

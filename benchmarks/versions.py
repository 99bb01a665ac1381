"""Compares a cycle and an idle tick with those of another installed cyclegate."""

import json
import statistics
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.cycles import path_of, register, repository, time_cycles
from benchmarks.timing import Cost, Row, each_turn, run, summary, timed

ALLOWED_RATIO = 1.10


def against_other(folder: Path, options: Namespace) -> Iterator[Row]:
    """Each program gets its own repository, since an older one may not read a newer one's log.

    Both have the same policy, which spells out its settings in case their defaults differ.
    """
    programs = {"ours": "cyclegate", "other": options.against}
    files = min(options.files)
    roots = {name: repository(folder / name, files, options.sandbox) for name in programs}
    edited = [path_of(number) for number in range(0, files, files // 10)]
    cycles = {
        name: partial(time_cycles, roots[name], [edited], program=program)
        for name, program in programs.items()
    }
    yield _row(f"A cycle, {files:,} files", each_turn(options.turns, cycles))
    ticks = {
        name: partial(timed, roots[name], program, "run") for name, program in programs.items()
    }
    yield _row("An idle tick", each_turn(options.turns, ticks))
    for name, program in programs.items():
        _draft(roots[name], program, edited[:3])
    yield _row("An idle tick, 3 drafts waiting", each_turn(options.turns, ticks))


def _draft(root: Path, program: str, paths: list[str]) -> None:
    """Leave a draft for each path waiting for approval."""
    names = [register(root, [path], program=program) for path in paths]
    for name in names:
        if not json.loads(run(root, program, "run", name, "--json"))["draft"]:
            raise SystemExit(f"{name} wasn't drafted.")


def _row(what: str, costs: dict[str, list[Cost]]) -> Row:
    """The ratio is the median of each turn's own, since a machine's speed drifts between turns."""
    ours, other = costs["ours"], costs["other"]
    ratio = statistics.median(a.seconds / b.seconds for a, b in zip(ours, other, strict=True))
    return Row(what, summary(ours), "the other version", summary(other), ALLOWED_RATIO, ratio)

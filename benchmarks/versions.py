"""Compares a cycle and an idle tick with those of another installed cyclegate."""

import json
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.cycles import path_of, register, repository, time_cycles
from benchmarks.timing import Cost, Row, in_turns, run, timed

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
    yield _row(f"A cycle, {files:,} files", in_turns(options.turns, cycles))
    ticks = {
        name: partial(timed, roots[name], program, "run") for name, program in programs.items()
    }
    yield _row("An idle tick", in_turns(options.turns, ticks))
    for name, program in programs.items():
        _draft(roots[name], program, edited[:3])
    yield _row("An idle tick, 3 drafts waiting", in_turns(options.turns, ticks))


def _draft(root: Path, program: str, paths: list[str]) -> None:
    """Leave a draft for each path waiting for approval."""
    names = [register(root, [path], program=program) for path in paths]
    for name in names:
        if not json.loads(run(root, program, "run", name, "--json"))["draft"]:
            raise SystemExit(f"{name} wasn't drafted.")


def _row(what: str, costs: dict[str, Cost]) -> Row:
    return Row(what, costs["ours"], "the other version", costs["other"], ALLOWED_RATIO)

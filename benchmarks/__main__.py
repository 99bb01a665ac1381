"""Prints each benchmark's rows as Markdown tables."""

import argparse
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import checks, cycles, history, landings, versions, waits
from benchmarks.timing import Figure, Row

Part = Callable[[Path, argparse.Namespace], Iterator[Row | Figure]]
PARTS: dict[str, Part] = {
    "runs": landings.mornings,
    "drafts": landings.hundred_drafts,
    "queue": landings.queue,
    "cycle": cycles.beside_hooks,
    "jobs": cycles.side_by_side,
    "log": history.long_log,
    "waits": waits.commands_and_pages,
    "checks": checks.small_and_large,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--files", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--cycles", type=int, default=10_000, help="in the long log")
    parser.add_argument("--turns", type=int, default=21)
    parser.add_argument("--sandbox", default="bubblewrap", help="the level that cycles run under")
    parser.add_argument(
        "--against",
        type=_program,
        metavar="PROGRAM",
        help="compare a cycle and an idle tick with another cyclegate, given by its absolute path",
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write the rows as JSON")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    rows: list[Row | Figure] = []
    for part in _chosen_parts(options):
        with tempfile.TemporaryDirectory() as folder:
            _isolate(Path(folder))
            for row in part(Path(folder), options):
                if not rows or row.heading != rows[-1].heading:
                    print(f"\n{row.heading}")
                rows.append(row)
                print(row, flush=True)
    if options.save:
        saved = {"format": 1, "cores": os.cpu_count(), "rows": [row._asdict() for row in rows]}
        options.save.write_text(json.dumps(saved, indent=2) + "\n")


def _program(name: str) -> str:
    if path := shutil.which(name):
        return os.path.abspath(path)
    raise argparse.ArgumentTypeError(f"{name} isn't a program")


def _chosen_parts(options: argparse.Namespace) -> list[Part]:
    """With no part named, run them all, or only the comparison if --against is given."""
    named: list[Part] = [PARTS[name] for name in options.parts]
    if options.against:
        return [*named, versions.against_other]
    return named or list(PARTS.values())


def _isolate(home: Path) -> None:
    """Keep the user's git settings and state folder out of the measurement."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(HOME=str(home), CYCLEGATE_HOME=str(home / "state"), GIT_CONFIG_NOSYSTEM="1")
    (home / ".gitconfig").write_text(
        "[user]\nname = Owner\nemail = owner@example.com\n"
        "[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
    )


main()

"""What a long log costs. One cycle is really driven, and its events are repeated under new ids."""

import hashlib
import json
import multiprocessing
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.cycles import repository
from benchmarks.timing import Row, in_turns, run, timed

PERSON = "Owner <owner@example.com> 1700000000 +0000"


class Branch:
    """Commits for ``git fast-import``, whose ids are known before it runs."""

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.stream: list[str] = []
        self.tip, self.tree = run(root, "git", "rev-parse", name, f"{name}^{{tree}}").split()

    def add(self, message: str) -> None:
        people = f"author {PERSON}\ncommitter {PERSON}\n"
        start = "" if self.stream else f"from {self.tip}\n"
        self.stream.append(
            f"commit refs/heads/{self.name}\n{people}data {len(message)}\n{message}{start}\n"
        )
        text = f"tree {self.tree}\nparent {self.tip}\n{people}\n{message}"
        self.tip = hashlib.sha1(f"commit {len(text)}\0{text}".encode()).hexdigest()


def _repeat(root: Path, cycles: int, is_landed: bool) -> None:
    work = ("--allow", "a", "--accept", "test -f a", "--build", "touch a")
    run(root, "cyclegate", "register", "first", "--title", "Add a", *work)
    draft = json.loads(run(root, "cyclegate", "run", "first", "--json"))["draft"]
    if is_landed:
        run(root, "cyclegate", "approve", "first", "--digest", draft["digest"])
    bodies = run(root, "git", "log", "--reverse", "--format=%b", "cyclegate/log")
    events = [json.loads(line) for line in bodies.splitlines() if line]
    log, main, seq = Branch(root, "cyclegate/log"), Branch(root, "main"), len(events)
    for name in (f"cycle-{number}" for number in range(1, cycles)):
        for event in events:
            if event["step"] == "intend":
                main.add(f"Add a\n\nCyclegate-Cycle: {name}\nCyclegate-Log: {log.tip}\n")
            seq += 1
            event |= {"cycle": name, "seq": seq, "parent": log.tip}
            new = {"base": main.tip, "digest": hashlib.sha256(name.encode()).hexdigest()}
            for part in (event, event.get("draft", {}), event.get("approval", {})):
                part |= {key: new[key] for key in new.keys() & part.keys()}
            if "commit" in event:
                event["commit"] = main.tip
            log.add(f"{name}: {event['step']} -> {event['state']}\n\n{json.dumps(event)}\n")
    run(root, "git", "fast-import", "--quiet", stdin="".join(log.stream + main.stream))
    refs = (
        f"create refs/cyclegate/cycle-{n}/{draft['commit']} {draft['commit']}\n"
        for n in range(1, cycles)
    )
    run(root, "git", "update-ref", "--stdin", stdin="".join(refs))


def with_cycles(folder: Path, cycles: int, *, is_landed: bool = True) -> Path:
    """Return a repository whose cycles are all landed, or all drafted. One is called `first`."""
    root = repository(folder / str(cycles), 10)
    if cycles:
        # In a process of its own, since a child's peak memory starts from its parent's.
        forking = multiprocessing.get_context("fork")
        process = forking.Process(target=_repeat, args=(root, cycles, is_landed))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit("The long log couldn't be made.")
    return root


def long_log(folder: Path, options: Namespace) -> Iterator[Row]:
    many, few = options.cycles, options.cycles // 10
    empty, short, long = (with_cycles(folder, cycles) for cycles in (0, few, many))
    first = timed(long, "cyclegate", "status")
    for what, command in (("An idle tick", "run"), ("`status`", "status")):
        runs = {
            "python": partial(timed, empty, sys.executable, "-c", "pass"),
            "empty": partial(timed, empty, "cyclegate", command),
            "long": partial(timed, long, "cyclegate", command),
        }
        costs = in_turns(options.turns, runs)
        yield Row(what, costs["empty"], "`python -c pass`", costs["python"])
        yield Row(f"{what}, {many:,} cycles", costs["long"], "none", costs["empty"], 1.5)
    yield Row(f"`status`, {many:,} cycles, no cache", first, "none", costs["empty"])
    audits = {str(root): partial(timed, root, "cyclegate", "audit") for root in (short, long)}
    costs = in_turns(min(options.turns, 3), audits)
    yield Row(f"`audit`, {many:,} cycles", costs[str(long)], f"{few:,}", costs[str(short)], 12)

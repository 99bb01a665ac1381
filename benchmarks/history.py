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


def _other_drafts(root: Path, first: dict[str, str], names: list[str]) -> dict[str, dict[str, str]]:
    """Make a commit for each name, which adds a file of its own to the first draft's base."""
    stream = (
        f"commit refs/drafts/{name}\ncommitter {PERSON}\ndata 0\nfrom {first['base']}\n"
        f"M 644 inline added/{name}\ndata {len(name)}\n{name}\n"
        for name in names
    )
    run(root, "git", "fast-import", "--quiet", stdin="".join(stream))
    fields = "--format=%(refname:lstrip=2) %(objectname) %(tree)"
    rows = map(str.split, run(root, "git", "for-each-ref", fields, "refs/drafts").splitlines())
    return {name: {"commit": commit, "tree": tree} for name, commit, tree in rows}


def _repeat(root: Path, cycles: int, is_landed: bool) -> None:
    work = ("--allow", "a", "--accept", "test -f a", "--build", "touch a")
    run(root, "cyclegate", "register", "first", "--title", "Add a", *work)
    draft = json.loads(run(root, "cyclegate", "run", "first", "--json"))["draft"]
    if is_landed:
        run(root, "cyclegate", "approve", "first", "--digest", draft["digest"])
    bodies = run(root, "git", "log", "--reverse", "--format=%b", "cyclegate/log")
    events = [json.loads(line) for line in bodies.splitlines() if line]
    log, main, seq = Branch(root, "cyclegate/log"), Branch(root, "main"), len(events)
    work_tree = next(event["work"]["tree"] for event in events if "work" in event)
    names = [f"cycle-{number}" for number in range(1, cycles)]
    drafts = dict.fromkeys(names, draft) if is_landed else _other_drafts(root, draft, names)
    for name in names:
        own = bodies.replace(draft["commit"], drafts[name]["commit"])
        if not is_landed:
            for tree in (draft["tree"], work_tree):
                own = own.replace(tree, drafts[name]["tree"])
        for event in (json.loads(line) for line in own.splitlines() if line):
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
    commits = {name: each["commit"] for name, each in drafts.items()}
    refs = (f"create refs/cyclegate/{name}/{oid} {oid}\n" for name, oid in commits.items())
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

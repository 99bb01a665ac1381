"""What a whole cycle costs, alone and eight at a time."""

import itertools
import json
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Cost, Row, in_turns, run, timed

POLICY = """\
[[gates]]
name = "nothing"
run = ["true"]
junit = false
[workspace]
sandbox = "{}"
[records]
commit = true
[controls]
do_nothing = false
unwitnessed = "off"
"""
HOOK = {"id": "nothing", "name": "nothing", "entry": "true", "language": "system"}
SLEEP_SECONDS = 5
_numbers = itertools.count()


def path_of(number: int) -> str:
    return f"src/p{number // 1000}/m{number // 50 % 20}/f{number}.py"


def repository(root: Path, files: int, sandbox: str = "bubblewrap") -> Path:
    contents = {path_of(number): f"VALUE = {number}\n" * 20 for number in range(files)}
    contents["gates/policy.toml"] = POLICY.format(sandbox)
    contents[".pre-commit-config.yaml"] = json.dumps(
        {"repos": [{"repo": "local", "hooks": [HOOK]}]}
    )
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for command in (("init",), ("add", "."), ("commit", "-qm", "Begin"), ("gc", "-q")):
        run(root, "git", *command)
    return root


def register(root: Path, paths: list[str], sleep: int = 0, program: str = "cyclegate") -> str:
    """Register a cycle that edits these files, and return its id."""
    name = f"cycle-{next(_numbers)}"
    build = f"for path in {' '.join(paths)}; do echo {name} >> $path; done"
    if sleep:
        build = f"sleep {sleep}; {build}"
    flags = ("--title", name, "--allow", "src", "--accept", f"grep -q {name} {paths[0]}")
    run(root, program, "register", name, *flags, "--build", build)
    return name


def time_cycles(
    root: Path, builds: list[list[str]], sleep: int = 0, program: str = "cyclegate"
) -> Cost:
    """Register a cycle that edits each list of files, and time the run that drafts them all."""
    names = [register(root, paths, sleep, program) for paths in builds]
    cost = timed(root, program, "run", "--jobs", str(len(builds)))
    for name in names:
        if not json.loads(run(root, program, "withdraw", name, "--json"))["draft"]:
            raise SystemExit(f"{name} wasn't drafted.")
    return cost


def _commit(root: Path, tool: str, paths: list[str]) -> Cost:
    for path in paths:
        with (root / path).open("a") as file:
            file.write("# more\n")
    run(root, "git", "add", *paths)
    return timed(root, "git", "-c", f"core.hooksPath=.git/{tool}", "commit", "-qm", "Edit")


def beside_hooks(folder: Path, options: Namespace) -> Iterator[Row]:
    """Compare a cycle with a commit under hooks. Those commits also move the cycles' branch."""
    for files in options.files:
        root = repository(folder / str(files), files, options.sandbox)
        for tool in ("pre-commit", "prek"):
            run(root, tool, "install")
            (root / ".git/hooks").rename(root / ".git" / tool)
        spread = [[path_of(n) for n in range(start, files, files // 10)] for start in range(4)]
        cold = time_cycles(root, spread[:1])
        runs = {
            tool: partial(_commit, root, tool, paths)
            for tool, paths in zip(("pre-commit", "prek", "none"), spread[1:], strict=True)
        }
        costs = in_turns(options.turns, runs | {"cycle": partial(time_cycles, root, spread[:1])})
        what = f"A cycle, {files:,} files"
        yield Row(what, costs["cycle"], "pre-commit", costs["pre-commit"])
        yield Row(what, costs["cycle"], "prek", costs["prek"])
        yield Row(f"The first cycle, {files:,} files", cold, "pre-commit", costs["pre-commit"])


def side_by_side(folder: Path, options: Namespace) -> Iterator[Row]:
    root = repository(folder / "jobs", 1_000)
    builds = [[path_of(number)] for number in range(8)]
    runs = {str(n): partial(time_cycles, root, builds[:n], SLEEP_SECONDS) for n in (1, 8)}
    costs = in_turns(min(options.turns, 3), runs)
    yield Row(
        f"Eight builds that sleep {SLEEP_SECONDS} s, `--jobs 8`", costs["8"], "one", costs["1"], 1.5
    )

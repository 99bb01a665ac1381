"""What changes cost on their way to the branch: runs of the test suite, time and disk."""

import json
import resource
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Figure, run, timed

GATE = """\
echo >> {tally}
test ! -e slow || sleep 5
{{ echo '<testsuite>'; ls tests | sed 's,.*,<testcase name="&"/>,'; echo '</testsuite>'; }} \\
    > "$CYCLEGATE_REPORT"
"""
# With a sandbox, the gate couldn't write to the tally.
POLICY = """\
[[gates]]
name = "tests"
run = "sh gates/tests.sh"
junit = true
[workspace]
sandbox = "none"
"""
NO_CONTROLS = '[controls]\ndo_nothing = false\nunwitnessed = "off"\n'


class Project:
    """A repository whose JUnit gate counts its runs."""

    def __init__(self, root: Path, fixes: int, controls: str = NO_CONTROLS) -> None:
        self.root, self.tally = root, root.with_suffix(".tally")
        self.names = [f"fix-{number}" for number in range(fixes)]
        for folder in ("gates", "src", "tests"):
            (root / folder).mkdir(parents=True)
        (root / "gates/tests.sh").write_text(GATE.format(tally=self.tally))
        (root / "gates/policy.toml").write_text(POLICY + controls)
        self.tally.touch()
        run(root, "git", "init")
        self.commit("tests/first")
        for name in self.names:
            # Each fix adds a test too, which only a run of the gate can show to be unwitnessed.
            build = f"mkdir -p src; echo {name} | tee src/{name} > tests/{name}"
            flags = ("--title", name, "--allow", "src", "--allow", "tests", "--build", build)
            self("register", name, *flags, "--accept", f"test -e src/{name}")
        self("run", "--jobs", "2" if fixes > 10 else "1")

    def __call__(self, *args: str) -> str:
        return run(self.root, "cyclegate", *args)

    def commit(self, path: str) -> None:
        (self.root / path).touch()
        run(self.root, "git", "add", "gates", path)
        run(self.root, "git", "commit", "-qm", f"Add {path}")

    def approve(self, name: str, *flags: str) -> None:
        digest = json.loads(self("status", name, "--json"))["draft"]["digest"]
        self("approve", name, "--digest", digest, *flags)

    def approve_in_turn(self, names: list[str]) -> int:
        """Land these with a tick before each, and return how many runs the owner waited for."""
        waited_for = 0
        for name in names:
            self("run")
            before = self.runs
            self.approve(name)
            waited_for += self.runs - before
        self.require_landed()
        return waited_for

    def require_landed(self) -> None:
        if missing := [name for name in self.names if not (self.root / "src" / name).exists()]:
            raise SystemExit(f"{', '.join(missing)} didn't land.")

    @property
    def runs(self) -> int:
        return self.tally.stat().st_size

    @property
    def events(self) -> int:
        return int(run(self.root, "git", "rev-list", "--count", "cyclegate/log"))


def mornings(folder: Path, _: Namespace) -> Iterator[Figure]:
    """Ten fixes under the default policy, approved one at a time while cron ticks."""
    project = Project(folder / "in-order", 10, controls="")
    waited_for = project.approve_in_turn(project.names)
    yield Figure("Ten fixes, approved in order", project.runs, "runs", 23)
    yield Figure("Of those, while the owner waits", waited_for, "runs", 0)

    project = Project(folder / "commit", 10, controls="")
    project.commit("README")
    project.approve_in_turn(project.names)
    yield Figure("The same, with an owner's commit in between", project.runs, "runs", 33)

    # The target is three runs for each change, and one for the base.
    project = Project(folder / "backwards", 10, controls="")
    project("reject", project.names.pop(0), "--reason", "No")
    project.approve_in_turn(project.names[::-1])
    yield Figure("The first rejected, and the rest in reverse order", project.runs, "runs", 31)


def hundred_drafts(folder: Path, _: Namespace) -> Iterator[Figure]:
    project = Project(folder / "hundred", 100)
    runs, events = project.runs, project.events
    project.commit("README")
    what = "One commit on the branch while 100 drafts wait"
    seconds, cpu = _tick(project)
    yield Figure(what, project.runs - runs, "runs", 0)
    yield Figure(what, project.events - events, "log events", 0)
    yield Figure(f"{what} ({cpu:.1f} s of CPU)", seconds, "s", 5)
    for name in project.names:
        project.approve(name)
    project.require_landed()
    loose = int(run(project.root, "git", "count-objects").split()[0])
    yield Figure("Loose objects after those 100 have landed", loose, "objects", 400)


def queue(folder: Path, _: Namespace) -> Iterator[Figure]:
    """Land approved drafts on a moved base, on which the gate sleeps for five seconds."""
    costs = []
    for count in (1, 10):
        project = Project(folder / f"queue-{count}", count)
        project.commit("slow")
        for name in project.names:
            project.approve(name, "--no-wait")
        costs.append(_tick(project, "--jobs", "10"))
        project.require_landed()
    one, ten = (f"{seconds:.1f} s, {cpu:.1f} s of CPU" for seconds, cpu in costs)
    what = f"Landing ten on a moved base with a 5 s gate and `--jobs 10` ({ten})"
    yield Figure(f"{what}, against one ({one})", costs[1][0] / costs[0][0], "times", 2.5)


def _tick(project: Project, *flags: str) -> tuple[float, float]:
    """Run one tick, and return its seconds on the clock and on the CPU."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds = timed(project.root, "cyclegate", "run", *flags).seconds
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

"""What a check is, and how one run of it becomes a verdict. ``evaluation`` calls this.

A check runs in a given workspace, or on a copy of a tree. A copy needs nothing from any other
check, so it can run beside others or on a worker.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import commands, limits
from cyclegate.config.policy import Policy
from cyclegate.engine import protection
from cyclegate.engine.run_reports import read_report
from cyclegate.errors import SetupError
from cyclegate.text import listed, well_formed
from cyclegate.trust.changes import Oid
from cyclegate.trust.early_stops import why_incomplete
from cyclegate.trust.junit import Listing
from cyclegate.trust.reasons import loggable
from cyclegate.trust.reports import Report, combine, explain
from cyclegate.trust.verdicts import Finding, Result, Verdict, verdict_of_exit, worst
from cyclegate.workspace import shares
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.snapshot import InvalidSnapshot
from cyclegate.workspace.workspace import Ran, Task, Workspace, WorkspaceFactory, task


class Check(Struct, frozen=True):
    """A criterion or a gate that is a command, with the policy's settings for it."""

    task: Task
    junit: bool = False
    parallel: bool = False
    reruns: int = 0
    tolerant: bool = False
    """Whether the policy says to tolerate tests that also fail on the base."""
    earlier: tuple[Task, ...] = ()
    """The gates to run first if it gets a copy of its own, for the files that they leave."""

    def uses(self, variable: str, factory: WorkspaceFactory, tree: Oid) -> bool:
        """Whether the check declares one of the driver's variables, or its command names it."""
        settings = factory.settings
        if variable in (*self.task.pass_env, *settings.pass_env):
            return True
        return protection.names(factory.repo.git, tree, settings, self.task.command, variable)


class Checked(Struct, frozen=True):
    """One finished run of a check."""

    result: Result
    output: Path
    report: Report | None = None
    modified: tuple[str, ...] = ()
    """The tracked files that the check changed."""

    @property
    def last_lines(self) -> str:
        """The end of its output."""
        return tail(self.output)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings if self.report else ()

    @property
    def listing(self) -> Listing | None:
        return self.report.listing if self.report else None

    @property
    def incomplete(self) -> str:
        """Why the run may not have listed every test, or "" if its JUnit report is complete."""
        if self.result.verdict is Verdict.ERROR:
            return self.result.cause or f"exit {self.result.exit}"
        return self.listing.gap if self.listing else "it wrote no JUnit report"


def gates_of(policy: Policy, changed: Collection[str] | None = None) -> list[Check]:
    """Return the gates that are commands: all of them, or those that apply to ``changed`` paths."""
    return [
        Check(
            task(gate.name, gate.run, gate),
            junit=gate.junit,
            parallel=gate.parallel,
            reruns=gate.reruns,
            tolerant=gate.known_failures == "tolerate",
        )
        for gate in policy.gates
        if gate.run and (changed is None or gate.applies_to(changed))
    ]


def run_check(workspace: Workspace, task: Task) -> Checked:
    """Run a check in a workspace. One that changes a tracked file can't pass."""
    ran = workspace.check(task)
    if ran.outcome.exit in (126, 127):
        workspace.require_program(task)
    verdict, cause, report = _verdict(ran, workspace)
    modified = loggable(workspace.working_copy.modified())
    if modified and verdict is not Verdict.ERROR:
        verdict, cause = worst(verdict, Verdict.FAIL), f"it changed {listed(modified)}"
    result = Result(
        name=task.name,
        verdict=verdict,
        exit=ran.outcome.exit,
        seconds=round(ran.outcome.seconds, 3),
        timed_out=ran.outcome.timed_out,
        tests=None if report is None or report.tests is None else len(report.tests),
        cause=well_formed(cause),
        notes=ran.notes,
        gain=report.gain if report else None,
    )
    return Checked(result, ran.output, report, modified)


def _verdict(ran: Ran, workspace: Workspace) -> tuple[Verdict, str, Report | None]:
    by_exit = verdict_of_exit(ran.outcome.exit)
    if ran.outcome.timed_out or by_exit is Verdict.ERROR:
        return Verdict.ERROR, ran.ending, None
    if sum(map(len, ran.reports)) > limits.REPORT_BYTES:
        return Verdict.ERROR, f"its report is over {limits.REPORT_BYTES:,} bytes", None
    view = workspace.working_copy.view
    try:
        report = read_report(ran, roots=(str(view.files), str(view.owner)))
    except ValueError:
        return Verdict.ERROR, "its report is neither a list of tests nor a verdict in JSON", None
    if report is None:
        return by_exit, "", None
    if listing := report.listing:
        options = {**workspace.factory.settings.env, **ran.task.env}.get("PYTEST_ADDOPTS", "")
        command = f"{commands.written(ran.task.command)}; {options}"
        gap = why_incomplete(listing, ran.outcome.exit, command, tail(ran.output))
        report = replace(report, listing=replace(listing, gap=well_formed(gap)))
    chained = commands.is_chain(ran.task.command)
    verdict = combine(by_exit, ran.outcome.exit, report, chained)
    if ran.task.selection and report.listing:
        if objection := ran.task.selection.objection(report.listing):
            return Verdict.FAIL, objection, report
        # In a chain, the exit code may come from another program than the test runner.
        if verdict is Verdict.FAIL and (report.listing.failed or not chained):
            return Verdict.PASS, "its own tests pass; the others are for the gates to judge", report
    return verdict, explain(verdict, by_exit, report), report


class Copy(Struct, frozen=True, kw_only=True):
    """A check to run in a fresh checkout of a tree, here or on a worker."""

    label: str
    tree: Oid
    change: Task | None = None
    """Changes the copy before the check runs."""
    earlier: tuple[Task, ...] = ()
    """Run before the check, for the files that they leave."""
    check: Task


class Spoiled(Exception):
    """The copy's change failed, or changed nothing, so there is nothing to check."""

    def __init__(self, cause: str, output: str) -> None:
        self.cause, self.output = cause, output


class Undelivered(SetupError):
    """No worker answered. The copy's change is never to blame for that."""


RemoteRunner = Callable[[WorkspaceFactory, Copy], Checked]
"""Does what ``check_copy`` does, on a worker."""


def check_copy(factory: WorkspaceFactory, copy: Copy) -> Checked:
    """Run a check on this machine."""
    with factory.open(copy.tree, copy.label) as workspace:
        if copy.change:
            _change(workspace, copy.change)
        changed = workspace.working_copy.work
        if not shares.outdated(factory.repo.git, factory.settings, copy.tree, changed):
            for earlier in copy.earlier:
                run_check(workspace, earlier)
            return run_check(workspace, copy.check)
    # The change edited a file that the environment is built from, so that must be built again.
    return check_copy(factory, replace(copy, tree=changed, change=None))


def _change(workspace: Workspace, change: Task) -> None:
    try:
        before = workspace.working_copy.snapshot().tree  # The policy's setup may have added files.
        workspace.working_copy.disown()
        ran = workspace.run(change)
        output = tail(ran.output)
        ran.output.unlink(missing_ok=True)
        if ran.failed:
            raise Spoiled(f"its change failed: {ran.ending}", output)
        if workspace.working_copy.snapshot(workspace.factory.secrets()).tree == before:
            raise Spoiled("it changes nothing", output)
    except InvalidSnapshot as error:
        raise Spoiled("no commit could hold its change", error.message) from None


_SEARCH = """
import json, re, signal, sys
signal.setitimer(signal.ITIMER_REAL, float(sys.argv[1]))
print(bool(re.search(*json.load(sys.stdin), re.MULTILINE)))
"""


def is_found(pattern: str, text: str) -> bool:
    """Whether a regular expression matches, within a time limit.

    It runs in another process, because a thread can't be stopped in the middle of a search.
    """
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _SEARCH, str(limits.SEARCH_SECONDS)],
        input=json.dumps([pattern, text]).encode(),
        capture_output=True,
    )
    return done.stdout == b"True\n"

"""Running one check, and reading its verdict."""

from pathlib import Path

from msgspec import Struct

from cyclegate.core import commands, limits
from cyclegate.core.reasons import loggable
from cyclegate.core.reports import Report, combine, parse_report
from cyclegate.core.schema.policy import Policy
from cyclegate.core.text import listed, well_formed
from cyclegate.core.verdicts import Finding, Result, Verdict, verdict_of_exit, worst
from cyclegate.usecases.running.tasks import Ran, Task, task
from cyclegate.usecases.running.workshop import Bench


class Check(Struct, frozen=True):
    task: Task
    junit: bool = False
    parallel: bool = False


class Checked(Struct, frozen=True):
    result: Result
    output: Path
    report: Report | None = None
    modified: tuple[str, ...] = ()
    """The tracked files that the check changed."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings if self.report else ()


def gates_of(policy: Policy) -> list[Check]:
    """Those that are commands, and not agents."""
    return [
        Check(task(gate.name, gate.run, gate), gate.junit, gate.parallel)
        for gate in policy.gates
        if gate.run
    ]


def run_check(bench: Bench, task: Task) -> Checked:
    ran = bench.run(task)
    if ran.outcome.exit in (126, 127):
        bench.require_program(task)
    verdict, cause, report = _verdict(ran)
    modified = loggable(bench.workspace.modified())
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
    )
    return Checked(result, ran.output, report, modified)


def _verdict(ran: Ran) -> tuple[Verdict, str, Report | None]:
    by_exit = verdict_of_exit(ran.outcome.exit)
    if ran.outcome.timed_out or by_exit is Verdict.ERROR:
        return Verdict.ERROR, ran.ending, None
    if not ran.report.strip():
        return by_exit, "", None
    if len(ran.report) > limits.REPORT_BYTES:
        return Verdict.ERROR, f"its report is over {limits.REPORT_BYTES:,} bytes", None
    try:
        report = parse_report(ran.report)
    except ValueError as error:
        with ran.output.open("a", errors="backslashreplace") as output:
            output.write(f"\ncyclegate: the report can't be read: {error}\n")
        return Verdict.ERROR, "its report is neither JUnit XML nor a verdict in JSON", None
    chained = commands.is_chain(ran.task.command)
    verdict = combine(by_exit, ran.outcome.exit, report, chained)
    return verdict, _cause(verdict, by_exit, report), report


def _cause(verdict: Verdict, by_exit: Verdict, report: Report) -> str:
    if report.verdict is Verdict.NEEDS_ADJUDICATION and verdict is Verdict.FAIL:
        if report.findings:
            return "it has findings, but its exit code may be another program's; run it alone"
        return "its report asks for a ruling, and has no finding"
    if verdict is by_exit:
        return ""
    if report.tests is not None and verdict is Verdict.UNSCORABLE:
        return "its report has no test that ran"
    return "its report says so"

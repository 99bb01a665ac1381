"""One check on one copy of a tree. Every run that the controls make goes through here."""

import re
from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from cyclegate.core import limits
from cyclegate.core.changes import Oid
from cyclegate.core.errors import SetupError
from cyclegate.core.verdicts import Finding, Verdict
from cyclegate.effects.outputs import tail
from cyclegate.effects.threads import side_by_side
from cyclegate.effects.workspace.pool import Unfit
from cyclegate.usecases.checking import run_check
from cyclegate.usecases.workshop import Bench, Task, Workshop


class Probe(Struct, frozen=True, kw_only=True):
    label: str
    tree: Oid
    change: Task | None = None
    """Changes the copy before the check runs."""
    check: Task
    matches: str | None = None
    """A regular expression to look for in the check's output."""


class Probed(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    cause: str
    output: str = ""
    """The end of it."""
    findings: tuple[Finding, ...] = ()
    matched: bool = True
    timed_out: bool = False
    unready: bool = False
    """Whether the copy couldn't be made ready: the machine's fault, or else the change's."""

    def __str__(self) -> str:
        return f"{self.verdict} ({self.cause})"


def run_probes(workshop: Workshop, probes: Sequence[Probe], jobs: int) -> list[Probed]:
    return side_by_side(partial(run_probe, workshop), probes, jobs)


def run_probe(workshop: Workshop, probe: Probe) -> Probed:
    try:
        with workshop.open(probe.tree, probe.label) as bench:
            failure = _change(bench, probe.change) if probe.change else None
            return failure or _check(bench, probe)
    except SetupError as error:
        return Probed(verdict=Verdict.ERROR, cause=error.message, unready=True)


def _change(bench: Bench, change: Task) -> Probed | None:
    output = ""
    try:
        before = bench.workspace.snapshot().tree  # The policy's setup may have added files.
        ran = bench.run(change)
        output = tail(ran.output)
        ran.output.unlink(missing_ok=True)
        if ran.failed:
            cause = f"its change failed: {ran.ending}"
        elif bench.workspace.snapshot(bench.workshop.secrets()).tree == before:
            cause = "it changes nothing"
        else:
            return None
    except Unfit as unfit:
        cause, output = "no commit could hold its change", unfit.message
    return Probed(verdict=Verdict.ERROR, cause=cause, output=output)


def _check(bench: Bench, probe: Probe) -> Probed:
    checked = run_check(bench, probe.check)
    output = tail(checked.output, limits.OUTPUT_HEAD_BYTES + limits.OUTPUT_TAIL_BYTES + limits.KB)
    # Only so many outputs are kept for a cycle, and these would push out the build's.
    checked.output.unlink(missing_ok=True)
    result = checked.result
    return Probed(
        verdict=result.verdict,
        cause=result.cause or f"exit {result.exit}",
        output=output[-limits.FEEDBACK_OUTPUT_BYTES :],
        findings=checked.report.findings if checked.report else (),
        matched=not probe.matches or bool(re.search(probe.matches, output, re.MULTILINE)),
        timed_out=result.timed_out,
    )

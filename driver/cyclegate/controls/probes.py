"""A probe is one run of one check on one copy of a tree. Controls run nothing else."""

import math

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.engine.checking import Check, Checked, Spoiled, Undelivered, is_found
from cyclegate.engine.evaluation import Base, evaluate
from cyclegate.errors import SetupError
from cyclegate.trust.changes import Oid
from cyclegate.trust.verdicts import Finding, Verdict
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import Task


class Probe(Struct, frozen=True, kw_only=True):
    label: str
    tree: Oid
    check: Check
    change: Task | None = None
    """Changes the copy before the check runs."""
    matches: str | None = None
    """A regular expression to look for in the check's output."""
    seconds: float = math.inf
    """Ends the check before its own timeout does."""


class ProbeResult(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    cause: str
    output: str = ""
    """The last part of the check's output."""
    findings: tuple[Finding, ...] = ()
    matched: bool = True
    timed_out: bool = False
    setup_failed: bool = False
    """Whether setting up the copy failed. Either the machine or the change may be at fault."""
    failed: Checked | None = None
    """The run, if it didn't pass."""

    def __str__(self) -> str:
        return f"{self.verdict} ({self.cause})"

    @property
    def ending(self) -> str:
        return f"{self.verdict.verb} ({self.cause})"


def run_probe(base: Base, probe: Probe) -> ProbeResult:
    hurried = replace(probe.check.task, timeout=min(probe.check.task.timeout, probe.seconds))
    check = replace(probe.check, task=hurried)
    try:
        [checked] = evaluate(base, probe.tree, [check], probe.label, change=probe.change)
    except Spoiled as spoiled:
        return ProbeResult(verdict=Verdict.ERROR, cause=spoiled.cause, output=spoiled.output)
    except Undelivered:
        raise
    except SetupError as error:
        return ProbeResult(verdict=Verdict.ERROR, cause=error.message, setup_failed=True)
    output = tail(checked.output, limits.OUTPUT_BYTES)
    # A cycle keeps a limited number of output files, and one for each probe would push out the
    # build's. The runner writes the end of each output to one transcript instead.
    checked.output.unlink(missing_ok=True)
    result = checked.result
    return ProbeResult(
        verdict=result.verdict,
        cause=result.why,
        output=output[-limits.FEEDBACK_OUTPUT_BYTES :],
        findings=checked.findings,
        matched=not probe.matches or is_found(probe.matches, output),
        timed_out=result.timed_out,
        failed=None if result.verdict.clear else checked,
    )

"""One check on one copy of a tree. Every run that the controls make goes through here."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from cyclegate.core import limits
from cyclegate.core.errors import SetupError
from cyclegate.core.schema.workers import Workers
from cyclegate.core.verdicts import Finding, Verdict
from cyclegate.effects.matching import is_found
from cyclegate.effects.outputs import tail
from cyclegate.effects.threads import in_background
from cyclegate.usecases.driving.dispatch import run_copy
from cyclegate.usecases.running.copies import Copy, Spoiled, Undelivered
from cyclegate.usecases.running.workshop import Workshop


class Probe(Copy, frozen=True, kw_only=True):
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


def run_probes(
    workshop: Workshop, probes: Sequence[Probe], jobs: int, workers: Workers | None = None
) -> list[Probed]:
    with in_background(partial(run_probe, workshop, workers=workers), probes, jobs) as futures:
        return [future.result() for future in futures]


def run_probe(workshop: Workshop, probe: Probe, workers: Workers | None = None) -> Probed:
    try:
        checked = run_copy(workshop, workers, probe)
    except Spoiled as spoiled:
        return Probed(verdict=Verdict.ERROR, cause=spoiled.cause, output=spoiled.output)
    except Undelivered:
        raise
    except SetupError as error:
        return Probed(verdict=Verdict.ERROR, cause=error.message, unready=True)
    output = tail(checked.output, limits.OUTPUT_BYTES)
    # Only so many outputs are kept for a cycle, and these would push out the build's.
    checked.output.unlink(missing_ok=True)
    result = checked.result
    return Probed(
        verdict=result.verdict,
        cause=result.cause or f"exit {result.exit}",
        output=output[-limits.FEEDBACK_OUTPUT_BYTES :],
        findings=checked.findings,
        matched=not probe.matches or is_found(probe.matches, output),
        timed_out=result.timed_out,
    )

"""What the checks of the record say."""

from collections.abc import Sequence

from msgspec import Struct

from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.trust.verdicts import Finding, Verdict, worst

_NOT_A_FAILURE = {"unreadable": Verdict.ERROR, "nothing-checked": Verdict.UNSCORABLE}


class Unreadable(Struct, frozen=True):
    """It may well be in order, but nobody could look."""

    cause: str


class Checked(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    verdict: Verdict
    counts: dict[str, int]
    findings: list[Finding]


def verdict_of(findings: Sequence[Finding]) -> Verdict:
    bases = {finding.basis for finding in findings}
    return worst(Verdict.PASS, *(_NOT_A_FAILURE.get(basis, Verdict.FAIL) for basis in bases))


def result(findings: list[Finding], **counts: int) -> Checked:
    return Checked(
        verdict=verdict_of(findings), counts=counts, findings=findings[: limits.FINDINGS]
    )

"""How the short reports write numbers and findings."""

from collections.abc import Iterator, Sequence

from cyclegate.text import counted, one_line
from cyclegate.trust.verdicts import Finding, Verdict

SHOWN = 50


def amount(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def finding_lines(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings[:SHOWN]:
        yield f"- {one_line(finding.text)}"
        if finding.sentence:
            yield f"    {one_line(finding.sentence)}"
    if len(findings) > SHOWN:
        yield f"… and {len(findings) - SHOWN} more, which --json lists."


def summary(verdict: Verdict, findings: Sequence[Finding], checked: str) -> str:
    found = counted(len(findings), "finding") if findings else "nothing amiss"
    return "\n".join([f"{verdict}: {found} in {checked}.", *finding_lines(findings)])

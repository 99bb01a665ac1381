"""The owner's rulings on findings, and the file in ``knowledge/`` that keeps them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config.formats import FORMAT, Versioned, require_known
from cyclegate.errors import BadInput
from cyclegate.text import counted, decode, listed
from cyclegate.trust.changes import Oid
from cyclegate.trust.verdicts import Finding, Result, Verdict

BENIGN = "CYCLEGATE_BENIGN"
"""The variable that gives the built-in checks a file of the keys that are ruled benign."""


class Ruling(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The owner's decision on the finding with this key."""

    key: str
    ruling: Literal["benign", "real"]
    reason: str
    by: str = ""
    at: str = ""
    finding: Finding | None = None
    """The finding itself, which the file keeps. The log has only the key."""


class _File(Struct):
    format: int
    rulings: list[Ruling]


def parse_rulings(data: bytes | None, name: str) -> list[Ruling]:
    """Return the rulings in the file called ``name``, or none if ``data`` is None.

    Raises BadInput if the file is malformed, or has a newer format.
    """
    if data is None:
        return []
    text = decode(data, name)
    try:
        require_known(msgspec.json.decode(text, type=Versioned).format, name)
        return msgspec.json.decode(text, type=_File).rulings
    except (msgspec.MsgspecError, RecursionError) as error:
        raise BadInput(f"{name} isn't a file of rulings: {error}. Restore it from git.") from None


def rulings_file(rulings: Iterable[Ruling]) -> bytes:
    """Return the content of a file of rulings. A later ruling on a key replaces an earlier one."""
    latest = {ruling.key: ruling for ruling in rulings}
    return msgspec.json.format(msgspec.json.encode(_File(FORMAT, [*latest.values()]))) + b"\n"


def keyed(findings: Sequence[Finding], check: str, work: str) -> list[Finding]:
    """Return the findings with every part of their keys filled in.

    This keeps a ruling from covering more than the owner read.

    Args:
        findings: The findings as the check reported them.
        check: The check's name, which is the rule of a finding that gives none.
        work: The work's id. A finding with no sentence can't show that its text has changed, so a
            ruling on it holds for this work only.
    """
    seen: Counter[str] = Counter()
    complete = []
    for finding in findings:
        source = finding.source
        if not source and not finding.sentence:
            source = work
        finding = replace(finding, rule=finding.rule or check, source=source)
        if finding.place is None:
            seen[finding.key] += 1
            finding = replace(finding, place=-seen[finding.key])
        complete.append(finding)
    return complete


def apply_rulings(
    result: Result, findings: Sequence[Finding], rulings: Mapping[str, Ruling], work: Oid
) -> tuple[Result, list[Finding]]:
    """Apply the owner's rulings to a check's findings.

    Args:
        result: The check's result. One that doesn't depend on a ruling is returned unchanged.
        findings: The findings as the check reported them.
        rulings: The rulings, by key.
        work: The tree that was checked.

    Returns:
        The new result, and the findings that still need a ruling.
    """
    # A built-in check that knows of the benign rulings passes, and still lists those findings.
    passed_by_rulings = (
        result.verdict is Verdict.PASS and findings and all(f.key in rulings for f in findings)
    )
    if not (passed_by_rulings or result.verdict is Verdict.NEEDS_ADJUDICATION):
        return result, []
    findings = keyed(findings, result.name, work)
    unruled = [finding for finding in findings if finding.key not in rulings]
    return ruled_result(result, [finding.key for finding in findings], rulings), unruled


def ruled_result(result: Result, keys: Sequence[str], rulings: Mapping[str, Ruling]) -> Result:
    """Return the result of a check whose findings have these keys.

    It fails if any is ruled real, passes if all are ruled benign, and otherwise needs a ruling.
    """
    given = [rulings[key] for key in keys if key in rulings]
    if real := [each.reason.rstrip(".") for each in given if each.ruling == "real"]:
        cause = f"the owner ruled {counted(len(real), 'finding')} real: {listed(real)}"
        return replace(result, verdict=Verdict.FAIL, cause=cause)
    if len(given) < len(keys):
        return replace(result, verdict=Verdict.NEEDS_ADJUDICATION)
    cause = f"{counted(len(given), 'finding')} ruled benign"
    return replace(result, verdict=Verdict.PASS, cause=cause)

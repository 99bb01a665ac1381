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
"""Names a file of the keys that are ruled benign, for the built-in checks."""


class Ruling(Struct, frozen=True, kw_only=True, omit_defaults=True):
    key: str
    ruling: Literal["benign", "real"]
    reason: str
    by: str = ""
    at: str = ""
    finding: Finding | None = None
    """Kept beside the ruling in the file. The log has only the key."""


class _File(Struct):
    format: int
    rulings: list[Ruling]


def parse_rulings(data: bytes | None, name: str) -> list[Ruling]:
    if data is None:
        return []
    text = decode(data, name)
    try:
        require_known(msgspec.json.decode(text, type=Versioned).format, name)
        return msgspec.json.decode(text, type=_File).rulings
    except (msgspec.MsgspecError, RecursionError) as error:
        raise BadInput(f"{name} isn't a file of rulings: {error}. Restore it from git.") from None


def rulings_file(rulings: Iterable[Ruling]) -> bytes:
    """A later ruling on a key takes the earlier one's place."""
    latest = {ruling.key: ruling for ruling in rulings}
    return msgspec.json.format(msgspec.json.encode(_File(FORMAT, [*latest.values()]))) + b"\n"


def keyed(findings: Sequence[Finding], check: str, work: str) -> list[Finding]:
    """Fill in what a check left out, so that no ruling covers more than the owner read.

    A finding with no sentence can't show that its text has changed, so it is tied to this work.
    """
    seen: Counter[str] = Counter()
    complete = []
    for finding in findings:
        source = finding.source or ("" if finding.sentence else work)
        finding = replace(finding, rule=finding.rule or check, source=source)
        if finding.place is None:
            seen[finding.key] += 1
            finding = replace(finding, place=-seen[finding.key])
        complete.append(finding)
    return complete


def apply_rulings(
    result: Result, findings: Sequence[Finding], rulings: Mapping[str, Ruling], work: Oid
) -> tuple[Result, list[Finding]]:
    """Return a check's result under the rulings, and those of its findings that have none."""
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
    """One real finding fails the check. It passes only when every finding is ruled benign."""
    given = [rulings[key] for key in keys if key in rulings]
    if real := [each.reason.rstrip(".") for each in given if each.ruling == "real"]:
        cause = f"the owner ruled {counted(len(real), 'finding')} real: {listed(real)}"
        return replace(result, verdict=Verdict.FAIL, cause=cause)
    if len(given) < len(keys):
        return replace(result, verdict=Verdict.NEEDS_ADJUDICATION)
    cause = f"{counted(len(given), 'finding')} ruled benign"
    return replace(result, verdict=Verdict.PASS, cause=cause)

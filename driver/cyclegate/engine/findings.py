"""A cycle's findings, and what the owner's rulings on them make of a check's result."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.text import counted, listed
from cyclegate.trust.changes import Oid
from cyclegate.trust.rulings import Ruling, keyed
from cyclegate.trust.verdicts import Finding, Result, Verdict


class Unruled(Exception):
    """Findings wait for a person."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = findings


def store(git: Git, findings: Sequence[Finding]) -> Oid:
    return trees.write_blob(git, msgspec.json.encode(findings))


def load(git: Git, blobs: Sequence[Oid]) -> Iterator[Finding]:
    for data in trees.read_blobs(git, blobs):
        yield from msgspec.json.decode(data, type=list[Finding])


def settle(
    result: Result, found: Sequence[Finding], rulings: Mapping[str, Ruling], work: Oid
) -> tuple[Result, list[Finding]]:
    """A check's result under the rulings, and its findings that have none."""
    # A check that was told of benign rulings passes by itself, and still lists those findings.
    was_told = result.verdict is Verdict.PASS and found and all(f.key in rulings for f in found)
    if not (was_told or result.verdict is Verdict.NEEDS_ADJUDICATION):
        return result, []
    found = keyed(found, result.name, work)
    unruled = [finding for finding in found if finding.key not in rulings]
    return ruled(result, [finding.key for finding in found], rulings), unruled


def ruled(result: Result, keys: Sequence[str], rulings: Mapping[str, Ruling]) -> Result:
    given = [rulings[key] for key in keys if key in rulings]
    if real := [each.reason.rstrip(".") for each in given if each.ruling == "real"]:
        cause = f"the owner ruled {counted(len(real), 'finding')} real: {listed(real)}"
        return replace(result, verdict=Verdict.FAIL, cause=cause)
    if len(given) < len(keys):
        return replace(result, verdict=Verdict.NEEDS_ADJUDICATION)
    cause = f"{counted(len(given), 'finding')} ruled benign"
    return replace(result, verdict=Verdict.PASS, cause=cause)

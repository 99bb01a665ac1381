"""Findings that wait for the owner's ruling."""

from collections.abc import Iterator, Sequence

import msgspec

from cyclegate.git import history, trees
from cyclegate.git.command import Git
from cyclegate.trust.changes import Oid
from cyclegate.trust.verdicts import Finding


class NeedsRuling(Exception):
    """A check has findings that the owner hasn't ruled on, so the cycle is blocked."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = findings
        self.keys = tuple(dict.fromkeys(finding.key for finding in findings))

    def store(self, git: Git) -> Oid:
        """Write the findings as a blob. They quote the work, which the log itself never does."""
        return trees.write_blob(git, msgspec.json.encode(self.findings))


def load(git: Git, blobs: Sequence[Oid]) -> Iterator[Finding]:
    """Yield the findings in these blobs. Those about refused work may be in another clone only."""
    present = [blob for blob in history.look_up(git, blobs) if blob]
    for data in trees.read_blobs(git, present):
        yield from msgspec.json.decode(data, type=list[Finding])

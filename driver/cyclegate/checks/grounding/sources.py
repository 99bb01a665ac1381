"""In a cycle, finds sources that the work has changed. It could have put its inventions there."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cyclegate.checks.grounding.items import Result
from cyclegate.checks.grounding.passage import digest
from cyclegate.text import well_formed
from cyclegate.trust.verdicts import Finding, Verdict, worst


def with_changed_sources(result: Result, sources: Sequence[Path]) -> Result:
    """Add a finding for each changed source, so that the owner decides whether to believe it."""
    base = os.environ.get("CYCLEGATE_BASE")
    if not (base and sources):
        return result
    findings = [_finding(path, result.rule) for path in _changed(sources, base)]
    if not findings:
        return result
    verdict = worst(result.verdict, Verdict.NEEDS_ADJUDICATION)
    return replace(result, verdict=verdict, findings=(*result.findings, *findings))


def _changed(sources: Sequence[Path], base: str) -> list[Path]:
    """Return the sources that were edited, or were added beside the base's own.

    If the base has none of them, then the cycle brought them, and there is nothing to compare.
    """
    from cyclegate.git import history  # Git is slow to load, and only needed in a cycle.
    from cyclegate.git.command import Git

    git = Git(Path.cwd())
    # This leaves out what git ignores, such as shared data, and whatever is outside the repository.
    query = ("--no-literal-pathspecs", "check-ignore", "--quiet", "--")
    files = [path for path in sources if git.attempt(*query, str(path)).status == 1]
    before = history.look_up(git, [f"{base}:./{os.path.relpath(path)}" for path in files])
    if not any(before):
        return []
    return [
        path
        for path, blob in zip(files, before, strict=True)
        if blob != git.line("hash-object", "--", str(path))
    ]


def _finding(path: Path, rule: str) -> Finding:
    name = well_formed(str(path))
    return Finding(
        text=name,
        sentence=f"{name} is a source, and the work has changed it.",
        basis="changed-source",
        item=name,
        place=0,
        rule=rule,
        source=digest([path.read_bytes().hex()]),
    )

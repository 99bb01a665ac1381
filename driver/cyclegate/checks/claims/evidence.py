"""`check claims`: check that each claim's evidence is unchanged, and its corrections complete."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cyclegate.checks.claims.claims_file import Claim, Evidence, load_claims
from cyclegate.checks.claims.lookup import (
    ClaimsResult,
    Found,
    Unreadable,
    build_result,
    file_digest,
    file_inside,
    file_text,
)
from cyclegate.checks.tables import quoted
from cyclegate.errors import CyclegateError
from cyclegate.trust.verdicts import Finding

RULE = "claims/1"
Problem = tuple[str, str]
"""A finding's basis and text."""


class CurrentEvidence(NamedTuple):
    """The current state of everything that the claims cite."""

    digests: Mapping[str, Found]
    commits: Mapping[str, Found]
    test_files: Mapping[str, Found]


def check_claims(file: Path | None) -> ClaimsResult:
    """Look up the evidence that the claims cite, and check it."""
    root, claims = load_claims(file)
    cited = [item for claim in claims for item in claim.evidence]
    paths = {item.path: file_inside(root, item.path) for item in cited if item.path}
    test_files = {_test_file(item.test) for item in cited if item.test}
    tests = {name: file_inside(root, name) for name in test_files}
    found = CurrentEvidence(
        digests={name: file_digest(path) if path else None for name, path in paths.items()},
        commits=_resolve_commits(root, {item.commit for item in cited if item.commit}),
        test_files={name: file_text(path) if path else None for name, path in tests.items()},
    )
    return judge(claims, found)


def _test_file(test: str) -> str:
    return test.partition("::")[0]


def judge(claims: Sequence[Claim], found: CurrentEvidence) -> ClaimsResult:
    """Check each claim's status, corrections and evidence."""
    by_id = {claim.id: claim for claim in claims}
    findings = []
    for claim in claims:
        problems = list(_record_problems(claim, by_id))
        for evidence in claim.evidence:
            problems += _evidence_problems(evidence, found)
        for basis, problem in problems:
            text = f"{claim.id}: {problem}"
            findings.append(Finding(text=text, basis=basis, item=claim.id, rule=RULE))
    cited = sum(len(claim.evidence) for claim in claims)
    if not cited and not findings:
        text = "No claim cites any evidence. Add a claim that does."
        findings.append(Finding(text=text, basis="nothing-checked", rule=RULE))
    return build_result(findings, claims=len(claims), evidence=cited)


def _record_problems(claim: Claim, by_id: Mapping[str, Claim]) -> Iterator[Problem]:
    if claim.current and not claim.evidence:
        yield "no-evidence", "it has no `evidence`. Cite a path, a commit or a test."
    if claim.status != "standing" and not claim.corrections:
        yield (
            "no-correction",
            f"it is {claim.status}, with no correction. Add one to `corrections`, with its `date`, "
            "the `old_text`, and whether the `conclusion_stands`.",
        )
    if claim.current and claim.corrections:
        latest = max(reversed(claim.corrections), key=lambda correction: correction.date)
        if latest.old_text == claim.text:
            yield "uncorrected", f"it still has the text corrected on {latest.date}. Reword it."
    if claim.superseded_by and claim.status != "superseded":
        yield "bad-successor", f"it has a successor, but is {claim.status}. Set it to superseded."
    elif claim.superseded_by and claim.superseded_by not in by_id.keys() - {claim.id}:
        yield "bad-successor", f"no other claim has the id {quoted(claim.superseded_by)}."


def _evidence_problems(evidence: Evidence, found: CurrentEvidence) -> Iterator[Problem]:
    if evidence.path:
        name, now = evidence.path, found.digests[evidence.path]
    elif evidence.commit:
        name, now = evidence.commit, found.commits[evidence.commit]
    else:
        name = _test_file(evidence.test or "")
        now = found.test_files[name]
    if isinstance(now, Unreadable):
        yield "unreadable", f"{name} can't be checked: {now.cause}"
    elif now is None:
        what = "a commit of this repository" if evidence.commit else "a file of this project"
        yield "missing", f"{name} isn't {what}. Restore it, or correct the claim."
    elif evidence.path and not evidence.sha256:
        yield "no-digest", f'{name} has no digest. Add "sha256": "{now}"'
    elif evidence.path and evidence.sha256 != now:
        yield "changed", f'{name} has changed. If the claim still holds, set "sha256": "{now}"'
    elif evidence.test and not _defines_test(now, evidence.test):
        yield "missing", f"there is no test {evidence.test}. Restore it, or correct the claim."


def _defines_test(source: str, test: str) -> bool:
    """Return whether the source defines the test. Running it is left to the project's own gate."""
    file, _, names = test.partition("::")
    if not names:
        return True
    if file.endswith(".py"):
        return _python_defines(source, names.partition("[")[0].split("::"))
    return all(
        re.search(rf"""(["'`]){name}\1|(?<![\w.]){name}\s*\(|\b(class|mod)\s+{name}\b""", source)
        for name in map(re.escape, names.split("::"))
    )


def _python_defines(source: str, names: Sequence[str]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            scope: ast.AST | None = ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError):
        # The project's Python may be newer than this one.
        lines = (rf"(?m)^[ \t]*(async def|def|class) {re.escape(name)}\b" for name in names)
        return all(re.search(line, source) for line in lines)
    for name in names:
        scope = scope and _definitions(scope).get(name)
    return scope is not None


def _definitions(scope: ast.AST) -> dict[str, ast.AST]:
    found: dict[str, ast.AST] = {}
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found[node.name] = node
        elif isinstance(node, ast.If | ast.Try | ast.With):
            found |= _definitions(node)
    return found


def _resolve_commits(root: Path, ids: Collection[str]) -> dict[str, Found]:
    """Return each commit's full id, or None if it doesn't exist.

    Only objects are consulted, because a workspace has the owner's objects but not their refs.
    """
    if not ids:
        return {}
    # Imported here so that claims that cite no commit don't pay to load git.
    from cyclegate.git import catalog
    from cyclegate.git.history import is_shallow
    from cyclegate.git.repository import Repository

    try:
        git = Repository.find(root).git
        answers = catalog.describe(git, list(ids))
        shallow = is_shallow(git)
    except CyclegateError as error:
        return dict.fromkeys(ids, Unreadable(error.message))
    absent = Unreadable("this clone is shallow. Run `git fetch --unshallow`.") if shallow else None
    found: dict[str, Found] = {}
    for name, answer in zip(ids, answers, strict=True):
        if answer.kind == "ambiguous":
            found[name] = Unreadable("the id is ambiguous. Give it in full.")
        elif answer.kind == "commit" and answer.oid and answer.oid.startswith(name):
            found[name] = answer.oid
        else:  # It is missing, or is a branch that is named like an id.
            found[name] = absent
    return found

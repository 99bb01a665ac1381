"""The part of ``doctor`` that breaks source files, to show that the gates notice.

First all of the source is broken, and each gate must fail. Then one group of files is broken at a
time, to find those that no gate reads.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.evaluation import Base, evaluate
from cyclegate.engine.project import Project
from cyclegate.engine.terms import off_limits
from cyclegate.errors import Refused, SetupError
from cyclegate.git import trees
from cyclegate.lifecycle.values import replace
from cyclegate.onboarding import diagnoses
from cyclegate.onboarding.diagnoses import Diagnosis, ok, problem, warning
from cyclegate.onboarding.differences import rank
from cyclegate.text import counted, listed
from cyclegate.trust.changes import FILE, PROGRAM, Entry, is_test
from cyclegate.trust.verdicts import Verdict
from cyclegate.workspace.shares import is_manifest
from cyclegate.workspace.workspace import WorkspaceFactory

BROKEN = b"BROKEN by cyclegate doctor )]} <<< this parses in no language\nexit 1\n"
GROUPS = 6
"""How finely the source is divided. Each group costs a run of the gates."""

_CODE = re.compile(
    r"\.(py|pyx|[cm]?[jt]sx?|vue|svelte|rs|go|c|h|cc|cpp|cxx|hpp|m|java|kt|scala|clj|cs|fs|swift"
    r"|rb|php|pl|pm|lua|sh|bash|zig|nim|hs|ml|exs?|erl|dart|jl|r|f90|sql|tf)$",
    re.IGNORECASE,
)
_SETTINGS = re.compile(
    r"(^|/)(\.|(setup|noxfile)\.py$|build\.rs$|[^/]*\.(config|conf)\.\w+$)|(^|/)(GNU)?[Mm]akefile$"
)
_NOT_SHIPPED = re.compile(r"(^|[/.])(docs?|examples?|bench(es|marks?)?)[/.]")


class Passing(NamedTuple):
    """A gate, and its run on the tip."""

    gate: Check
    checked: Checked


def prove(
    project: Project, factory: WorkspaceFactory, passing: Sequence[Passing], *, all_passed: bool
) -> Iterator[Diagnosis]:
    """Rerun the passing gates on broken source. ``all_passed`` is true if there are no others."""
    source = _broken_source(project, factory)
    if not source:
        yield warning("proof", "There is no source code yet, so the gates can't be shown to fail.")
        return
    try:
        verdicts = list(_run_on_broken(factory, source, passing, past_compile=True))
        # A gate may rightly ignore the source, such as one for the docs, if another covers it.
        is_covered = not all(verdict.clear for verdict in verdicts)
        for each, verdict in zip(passing, verdicts, strict=True):
            may_miss = (is_covered or not all_passed) and not each.gate.junit
            yield _diagnose(each.gate.task.name, verdict, list(source), may_miss=may_miss)
        if all_passed and is_covered:
            yield from _check_unnoticed(factory, source, passing)
    except SetupError:
        message = "`setup` fails on broken source, so the gates couldn't be shown to fail."
        yield warning("proof", f"{message} Give them `controls` of their own.")


def _broken_source(project: Project, factory: WorkspaceFactory) -> dict[str, Entry]:
    """Return the files to break, each with the broken entry that replaces it."""
    tip = factory.base
    protected = off_limits(project, project.rules(tip), tip, set())
    files = diagnoses.tree_files(project, tip)
    paths = files_to_break(
        path
        for path, entry in files.items()
        if entry.mode in (FILE, PROGRAM) and not protected.why(path) and not is_manifest(path)
    )
    blob = trees.write_blob(project.git, BROKEN)
    return {path: Entry(files[path].mode, blob) for path in paths}


def files_to_break(paths: Iterable[str]) -> list[str]:
    """Choose the files to break: the source code or, if there is none, the other files.

    Tests and the test runner's settings are left intact. A gate that wrongly reads the owner's copy
    of the source would still fail on those, and so would look sound.
    """
    candidates = [path for path in paths if not (is_test(path) or _SETTINGS.search(path))]
    return [path for path in candidates if _CODE.search(path)] or candidates


def group_files(paths: Iterable[str]) -> list[list[str]]:
    """Divide shipped code by extension, and then by folder or file as far as ``GROUPS`` allows."""
    code = [path for path in paths if _CODE.search(path) and not _NOT_SHIPPED.search(path)]
    groups: list[list[str]] = []
    for depth in range(max((path.count("/") + 2 for path in code), default=0)):
        finer: dict[tuple[str, ...], list[str]] = {}
        for path in code:
            folders = posixpath.dirname(path).split("/")[:depth]
            finer.setdefault((posixpath.splitext(path)[1], *folders), []).append(path)
        if groups and len(finer) > GROUPS:
            return groups
        groups = list(finer.values())
    return [[path] for path in code] if len(code) <= GROUPS else groups


def _run_on_broken(
    factory: WorkspaceFactory,
    broken: Mapping[str, Entry],
    gates: Sequence[Passing],
    *,
    past_compile: bool = False,
) -> Iterator[Verdict]:
    """Yield each gate's verdict with these files broken, judged against its run on the tip.

    A failure of ``compile`` fails every gate, which would hide a gate that can't fail by itself.
    ``past_compile`` runs them anyway, unless a cache may have an older build that would pass.
    """
    tree = trees.edit(factory.repo.git, factory.base, broken)
    waiting = list(gates)
    while waiting:
        with factory.open(tree, "broken") as opened:
            is_forced = past_compile and not factory.settings.cache
            workspace = replace(opened, failed_compile=None) if is_forced else opened
            while waiting:
                gate, before = waiting.pop(0)
                [after] = evaluate(Base.of(factory), tree, [gate], "broken", workspace=workspace)
                verdict = after.result.verdict
                if verdict is before.result.verdict and before.listing:
                    # Tests may now be skipped, or more than the known failures may fail.
                    verdict = Verdict.FAIL if rank(after) < rank(before) else Verdict.PASS
                yield verdict
                if after.modified:
                    break  # Start a new workspace, or the next gate would fail whatever it reads.


def _diagnose(name: str, verdict: Verdict, paths: Sequence[str], *, may_miss: bool) -> Diagnosis:
    broken = f"{counted(len(paths), 'file')} deliberately broken ({listed(paths, 3)})"
    if verdict in (Verdict.FAIL, Verdict.UNSCORABLE):
        return ok("proof", f"{name} fails, as it should, with {broken}.")
    if not verdict.clear:
        message = f"{name} returns {verdict} with {broken}, which is inconclusive."
        return warning("proof", f"{message} Give it `controls` of its own.")
    message = (
        f"{name} still passes with {broken}. If it should test them, check that it doesn't "
        "hide an exit code, or read an installed copy or your checkout instead of the workspace."
    )
    return warning("proof", message) if may_miss else problem("proof", Refused(message))


def _check_unnoticed(
    factory: WorkspaceFactory, source: Mapping[str, Entry], gates: Sequence[Passing]
) -> Iterator[Diagnosis]:
    quickest = sorted(gates, key=lambda each: each.checked.result.seconds)
    missed: list[str] = []
    for group in group_files(source):
        broken = {path: source[path] for path in group}
        verdicts = _run_on_broken(factory, broken, quickest)
        if broken != source and all(each.clear for each in verdicts):
            missed += group
    if missed:
        yield warning(
            "unnoticed",
            f"Every gate still passes with {counted(len(missed), 'source file')} broken: "
            f"{listed(missed)}. Add a gate that builds or tests that code, or `protect` it.",
        )

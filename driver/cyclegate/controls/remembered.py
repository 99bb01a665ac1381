"""Keeps the results of a cycle's controls in the store of runs, so they run once for a digest.

Controls say whether the checks can notice this change, which a new base rarely alters. They run
again if the change does, or anything that defines them.
"""

from collections.abc import Callable, Sequence

from msgspec import field
from msgspec.structs import replace

from cyclegate.config import expectations
from cyclegate.config.expectations import Expectation
from cyclegate.config.patterns import matches_any
from cyclegate.config.policy import Gate, WorkspaceSettings
from cyclegate.engine.checking import Check
from cyclegate.engine.digests import Content
from cyclegate.engine.protection import follow
from cyclegate.engine.runs import Key
from cyclegate.engine.terms import Terms
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.git import diffs, trees
from cyclegate.state_files import StateFile
from cyclegate.text import well_formed
from cyclegate.trust.changes import Entry, Oid
from cyclegate.trust.control_results import Controls, Hunk, Part
from cyclegate.trust.reasons import Code, Reason, Refusal


class _Entry(StateFile, frozen=True):
    controls: Controls | None = None
    base: Oid = ""
    hunks: dict[str, list[Hunk]] = field(default_factory=dict)
    """Every hunk of each file that the search split, so they can be found again on a new base."""
    unmet: Reason | None = None
    """Why a control was unmet on ``base``, for work that had passed before and so is held."""


class _ControlsKey(Key, frozen=True, kw_only=True):
    """Everything that the results of a cycle's controls depend on."""

    change: str
    """The digest of the work."""
    controls: expectations.Controls
    gates: Sequence[Gate]
    settings: WorkspaceSettings
    checks: Sequence[Check]
    files: dict[str, Entry]
    """What the checks and the controls run, and the patches that controls apply."""
    outside: Sequence[str | None]
    """The stamp of each check's programs and packages, if the controls can refuse the work."""


def reuse_or_run(
    tested: WorkUnderTest,
    tree: Oid,
    content: Content,
    declared: Sequence[Expectation],
    run: Callable[[], Controls],
) -> Controls:
    """Return the stored results for this digest, or else ``run`` the controls and store them."""
    terms, runs = tested.terms, tested.base.runs
    may_refuse = declared or terms.cycle.mutants or terms.policy.controls.unwitnessed == "refuse"
    key = _ControlsKey(
        change=content.digest(),
        controls=terms.policy.controls,
        gates=terms.policy.gates,
        settings=terms.policy.workspace,
        checks=tested.checks,
        files=trees.entries(terms.git, terms.start, sorted(_files_used(terms, declared))),
        outside=[tested.base.stamp(check) for check in tested.checks if may_refuse],
    )
    if None in key.outside:
        return run()
    entry = runs.kept(key, _Entry)
    if entry.unmet and entry.base == terms.base and tested.was_verified:
        # The hold lasts until the base is fixed. A flaky check would meet its control in the end.
        raise Refusal(entry.unmet.code, entry.unmet.message, entry.unmet.paths)
    if entry.controls and (moved := _renumber(entry, _hunks(terms, tree, entry.controls))):
        return replace(moved, ran_on=None if entry.base == terms.base else entry.base)
    try:
        controls = run()
    except Refusal as refusal:
        if tested.was_verified and refusal.reason.code is Code.CONTROL_FAILED:
            runs.keep(key, _Entry(base=terms.base, unmet=refusal.reason))
        raise
    runs.keep(key, _Entry(controls, terms.base, _hunks(terms, tree, controls)))
    return controls


def _files_used(terms: Terms, declared: Sequence[Expectation]) -> set[str]:
    off_limits = terms.off_limits()
    files = {*off_limits.scripts, *off_limits.suspected, *off_limits.tasks}
    for each in declared:
        for run in filter(None, (each.run, each.change)):
            files |= follow(terms.git, terms.start, terms.policy, run).scripts
        if each.patch and "\n" not in each.patch:
            files.add(each.patch)
    if off_limits.gate_files:
        everything = trees.all_paths(terms.git, terms.start)
        files.update(path for path in everything if matches_any(off_limits.gate_files, path))
    return files


def _hunks(terms: Terms, tree: Oid, controls: Controls) -> dict[str, list[Hunk]]:
    search = controls.search
    parts = (*search.unwitnessed, *search.undecided) if search else ()
    split = {part.path for part in parts if part.hunk}
    hunks = {}
    for change in trees.changes(terms.git, terms.start, tree):
        path = well_formed(change.path)
        if path in split:
            hunks[path] = diffs.hunks(terms.git, tree, change)
    return hunks


def _renumber(entry: _Entry, hunks: dict[str, list[Hunk]]) -> Controls | None:
    """Update the search's line numbers for a new base. Return None if the hunks differ."""
    assert entry.controls
    if not (search := entry.controls.search):
        return entry.controls
    if any(len(old) != len(hunks.get(path, ())) for path, old in entry.hunks.items()):
        return None

    def moved(part: Part) -> Part:
        if part.hunk is None:
            return part
        place = entry.hunks[part.path].index(part.hunk)
        return Part(part.path, hunks[part.path][place])

    unwitnessed = tuple(map(moved, search.unwitnessed))
    undecided = tuple(map(moved, search.undecided))
    search = replace(search, unwitnessed=unwitnessed, undecided=undecided)
    return replace(entry.controls, search=search)

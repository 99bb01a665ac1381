"""Keeps the results of a cycle's controls, so that they run once for each digest.

Controls say whether the checks can notice this change, which a new base rarely alters. They run
again if the change does, or anything that defines them. Only controls that were all met are kept.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from cyclegate.config.expectations import Expectation
from cyclegate.config.patterns import matches_any
from cyclegate.engine import digests, judging, memory
from cyclegate.engine.context import CycleContext
from cyclegate.engine.protection import follow
from cyclegate.git import diffs, trees
from cyclegate.state_files import StateFile, read_state
from cyclegate.text import well_formed
from cyclegate.trust.changes import Oid
from cyclegate.trust.control_results import Controls, Hunk, Part


class _Entry(StateFile, frozen=True):
    controls: Controls | None = None
    base: Oid = ""
    hunks: dict[str, list[Hunk]] = field(default_factory=dict)
    """Every hunk of each file that the search split, so they can be found again on a new base."""


def reuse_or_run(
    context: CycleContext, tree: Oid, declared: Sequence[Expectation], run: Callable[[], Controls]
) -> Controls:
    """Return the stored results for this digest, or else ``run`` the controls and store them."""
    path = _entry_path(context, declared)
    entry = read_state(path, _Entry)
    if entry.controls and (moved := _renumber(entry, _hunks(context, tree, entry.controls))):
        return replace(moved, ran_on=None if entry.base == context.base else entry.base)
    controls = run()
    memory.store(path, _Entry(controls, context.base, _hunks(context, tree, controls)))
    return controls


def _entry_path(context: CycleContext, declared: Sequence[Expectation]) -> Path:
    git, policy, off_limits = context.git, context.policy, context.off_limits()
    files = {*off_limits.scripts, *off_limits.suspected, *off_limits.tasks}
    for each in declared:
        for run in filter(None, (each.run, each.change)):
            files |= follow(git, context.start, policy, run).scripts
        files.update([each.patch] if each.patch and "\n" not in each.patch else [])
    if off_limits.gate_files:
        everything = context.changes(trees.empty_tree(git), context.start)
        files.update(path for path, _, _ in everything if matches_any(off_limits.gate_files, path))
    return memory.path_of(
        context,
        digests.digest(context),
        (policy.controls, policy.gates, policy.workspace),
        judging.checks(context),
        trees.entries(git, context.start, sorted(files)),
    )


def _hunks(context: CycleContext, tree: Oid, controls: Controls) -> dict[str, list[Hunk]]:
    search = controls.search
    parts = (*search.unwitnessed, *search.undecided) if search else ()
    split = {part.path for part in parts if part.hunk}
    return {
        well_formed(change.path): diffs.hunks(context.git, tree, change)
        for change in context.changes(context.start, tree)
        if well_formed(change.path) in split
    }


def _renumber(entry: _Entry, hunks: dict[str, list[Hunk]]) -> Controls | None:
    """Update the search's line numbers for a new base. Return None if the hunks differ."""
    assert entry.controls
    if not (search := entry.controls.search):
        return entry.controls
    if any(len(old) != len(hunks.get(path, ())) for path, old in entry.hunks.items()):
        return None

    def moved(parts: Sequence[Part]) -> tuple[Part, ...]:
        return tuple(
            Part(p.path, hunks[p.path][entry.hunks[p.path].index(p.hunk)]) if p.hunk else p
            for p in parts
        )

    parts = {"unwitnessed": moved(search.unwitnessed), "undecided": moved(search.undecided)}
    return replace(entry.controls, search=replace(search, **parts))

"""Keeps what a person wrote into a draft through every later build.

A build starts with those edits in its files, and they are applied again to what it leaves. If it
has still overwritten a line that they added, it is refused.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cyclegate.engine.terms import Terms
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.decision import Decision
from cyclegate.trust.bounds import Violation, out_of_bounds
from cyclegate.trust.changes import Change, Oid
from cyclegate.trust.test_edits import lost_lines


def starting_tree(terms: Terms, decision: Decision) -> Oid:
    """Return the tree that a build starts from.

    In a revision, that is the draft's work. Otherwise, or if that conflicts with the base, it is
    the start with a person's edits, and the builder is shown the rest as a diff.
    """
    if terms.definition.is_reproducing:
        return terms.start
    if revised := revised_tree(terms, decision):
        return revised
    tree, unmerged = _applied(terms, decision.edits, terms.start)
    if unmerged:  # They edit lines that the builder wrote, so take the whole of those files.
        merged, conflicts = terms.merge(_last_version(decision))
        paths = unmerged.difference(conflicts)
        entries = trees.entries(terms.git, merged, paths)
        tree = trees.edit(terms.git, tree, {path: entries.get(path) for path in paths})
    return tree


def revised_tree(terms: Terms, decision: Decision) -> Oid | None:
    """Return the work that is being revised, on this base. None if it conflicts."""
    if decision.revision is None or terms.definition.is_reproducing:
        return None
    tree, conflicts = terms.merge(decision.revision.work)
    return None if conflicts else tree


def restored(terms: Terms, decision: Decision, work: ev.Work) -> ev.Work:
    """Return a build's work with a person's edits. Raises Refusal if it overwrote one."""
    if not decision.edits:
        return work
    tree, unmerged = _applied(terms, decision.edits, work.tree)
    found = []
    for edit in decision.edits:
        for path in unmerged.intersection(change.path for change in _changes(terms, edit)):
            versions = (edit.start, edit.tree, _last_version(decision).tree, tree)
            before, written, last, now = (trees.read(terms.git, v, path) or b"" for v in versions)
            # A later edit or a formatter may have changed a line since, and that is no loss.
            if set(lost_lines(before, written, now)) - set(lost_lines(before, written, last)):
                found.append(Violation(path, "it changes lines that the owner wrote"))
    if found:
        raise out_of_bounds("The work is", found)
    return replace(work, tree=tree)


def _last_version(decision: Decision) -> ev.Work:
    """Return the latest work that is known to have every edit."""
    holder = decision.revision or decision.last_draft
    assert holder
    return holder.work


def _applied(terms: Terms, edits: Sequence[ev.Work], tree: Oid) -> tuple[Oid, set[str]]:
    """Apply each edit to the files with which it merges. Return the tree, and the other files."""
    unmerged: set[str] = set()
    for edit in edits:
        merged, conflicts = trees.merge(terms.git, edit.start, edit.tree, tree)
        paths = {change.path for change in _changes(terms, edit)}
        unmerged |= paths.intersection(conflicts)
        paths.difference_update(conflicts)
        entries = trees.entries(terms.git, merged, paths)
        tree = trees.edit(terms.git, tree, {path: entries.get(path) for path in paths})
    return tree, unmerged


def _changes(terms: Terms, edit: ev.Work) -> Iterator[Change]:
    """Yield an edit's changes, apart from those that became part of the frozen test."""
    for change in terms.changes(edit):
        is_reports_test = terms.definition.reproduction and terms.is_test_side(change.path)
        if not (is_reports_test or change.path in terms.definition.frozen_paths):
            yield change

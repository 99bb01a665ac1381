"""Answers "is this commit my change?", for a commit that may be a squash or a rebase.

``compare`` gives the answer for one landed change. ``match_exactly`` handles a squash of several,
and returns the evidence that an audit needs.

A clone rarely has the commits that were squashed, so the main test runs backwards: the copy's
change, applied to the base that the log names, must give the tree that the log names. That finds
the copy. ``trust.same_change`` then decides whether it is proven, because a merge can move an edit
away from the lines that the owner saw around it.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from cyclegate.git import diffs, history, trees
from cyclegate.git.command import Git
from cyclegate.git.history import Commit
from cyclegate.lifecycle import events as ev
from cyclegate.text import well_formed
from cyclegate.trust import same_change
from cyclegate.trust.changes import SUBMODULE, Change, Oid


class Landed(NamedTuple):
    """A change that a cycle has landed, as the log describes it."""

    cycle: str
    commit: Oid
    draft: ev.Draft
    paths: tuple[str, ...]
    """The paths that it changes, with invalid UTF-8 escaped as in the log."""
    records: tuple[str, ...] = ()
    """The paths that its records add to."""
    base_tree: Oid | None = None
    """The tree of its base, if the log has that. The base itself may have been rebased away."""


class Answer(Enum):
    """How a commit relates to a landed change."""

    EXACT = auto()
    """It is the landed commit, or provably makes the same change and no other."""
    CONTAINS = auto()
    """It has the change, perhaps amended or together with something else."""
    UNRELATED = auto()


class Match(NamedTuple):
    """A landed change that a commit makes."""

    landed: Landed
    old: Oid
    new: Oid
    """The change, as two trees."""
    in_place: bool
    """Whether a comparison with the approved files proved that each edit is in the same place."""


Stack = list[Landed]
"""A series of changes, each based on the one before."""


def compare(git: Git, commit: Commit, landed: Landed, *, is_cited: bool = False) -> Answer:
    """Say whether a commit is a landed change.

    ``is_cited`` means that the commit's trailers claim to come from this very change. Anyone can
    copy trailers, so the claim counts only if the commit also changes all of the change's paths.
    """
    if commit.oid == landed.commit:
        return Answer.EXACT
    if any(match.in_place for match in match_exactly(git, commit, [landed])):
        return Answer.EXACT
    if is_cited and _changes_paths(git, commit, landed.paths):
        return Answer.CONTAINS
    if _has_change(git, commit.tree, landed.draft):
        return Answer.CONTAINS
    return Answer.UNRELATED


def match_exactly(git: Git, commit: Commit, changes: Sequence[Landed]) -> list[Match]:
    """Match a commit to changes, given in the order that they landed.

    Returns a match for each, or nothing unless the commit makes just those changes.
    """
    if not commit.parents:
        return []
    parent = trees.tree_of(git, commit.parents[0])
    if parent == commit.tree:
        return []
    stacks = _stacks(changes)
    found = _match_backwards(git, parent, commit.tree, stacks)
    return found or _match_forwards(git, parent, commit.tree, stacks)


def has_one_place(git: Git, old: Oid, new: Oid) -> bool:
    """Whether the context that a digest covers is enough to place each edit between two trees."""
    changes = trees.changes(git, old, new)
    return all(same_change.has_one_place(_edit(git, change)) for change in changes)


def _changes_paths(git: Git, commit: Commit, paths: Sequence[str]) -> bool:
    if not commit.parents:
        return False
    changes = trees.changes(git, commit.parents[0], commit.oid)
    return set(paths) <= {well_formed(change.path) for change in changes}


def _has_change(git: Git, tree: Oid, draft: ev.Draft) -> bool:
    """Whether a tree already has all of a draft's change, so that merging it adds nothing."""
    if not history.has_all(git, [draft.base, draft.tree]):
        return False
    merged, conflicts = trees.merge(git, trees.tree_of(git, draft.base), draft.tree, onto=tree)
    return merged == tree and not conflicts


def _stacks(changes: Sequence[Landed]) -> list[Stack]:
    by_top: dict[Oid, Stack] = {}
    for landed in changes:
        below = by_top.pop(landed.draft.base, [])
        by_top[landed.commit] = [*below, landed]
    return list(by_top.values())


def _match_backwards(git: Git, old: Oid, new: Oid, stacks: Sequence[Stack]) -> list[Match]:
    """Split the change from ``old`` to ``new`` by path into a part for each stack, and match it."""
    left = {well_formed(change.path): change for change in trees.changes(git, old, new)}
    found = []
    for stack in stacks:
        paths = {path for landed in stack for path in landed.paths}
        part = [left.pop(path) for path in paths if path in left]
        if len(stacks) == 1 and not left:
            tree = new
        else:
            tree = trees.edit(git, old, {change.path: change.new for change in part})
        matches = _match_stack(git, old, tree, stack)
        if not matches:
            return []
        found += matches
    return [] if left else found


def _match_stack(git: Git, old: Oid, new: Oid, stack: Stack) -> list[Match]:
    base = _base_tree(git, stack[0])
    if base is None:
        return _match_lines(git, old, new, stack, in_place=False)
    tree, conflicts = trees.merge(git, old, new, onto=base)
    if conflicts:  # Someone may have had to put two changelog entries in order.
        return _match_lines(git, old, new, stack, _is_in_place(git, stack, base, old, new))
    if tree != stack[-1].draft.tree:
        return []
    # Comparing trees alone would miss a copy that also undoes a change made after the base.
    if diffs.fingerprint(git, old, new, context=0) != diffs.fingerprint(git, base, tree, context=0):
        return []
    _write_intermediate_trees(git, base, stack)
    return _match_each(base, stack, _is_in_place(git, stack, base, old, new))


def _match_lines(git: Git, old: Oid, new: Oid, stack: Stack, in_place: bool) -> list[Match]:
    """Match a single change by its added and removed lines, when no merge can be made."""
    if len(stack) == 1 and diffs.fingerprint(git, old, new, context=0) == stack[0].draft.change:
        return [Match(stack[0], old, new, in_place)]
    return []


def _base_tree(git: Git, landed: Landed) -> Oid | None:
    """Return the tree that a change was verified on, if this clone has it."""
    names = [f"{landed.draft.base}^{{tree}}"]
    if landed.base_tree:
        names.append(landed.base_tree)
    return next(filter(None, history.look_up(git, names)), None)


def _is_in_place(git: Git, stack: Stack, base: Oid, old: Oid, new: Oid) -> bool:
    """Whether the change from ``old`` to ``new`` is proven to be the stack's, file by file."""
    if not history.has_all(git, [stack[-1].draft.tree]):
        return False
    approved = trees.changes(git, base, stack[-1].draft.tree)
    copied = trees.changes(git, old, new)
    if [each.path for each in approved] != [each.path for each in copied]:
        return False
    records = {path for landed in stack for path in landed.records}
    for ours, theirs in zip(approved, copied, strict=True):
        if ours == theirs:
            continue
        edits = _edit(git, ours), _edit(git, theirs)
        if same_change.is_same(*edits):
            continue
        if ours.path not in records or not same_change.is_same_append(*edits):
            return False
    return True


def _edit(git: Git, change: Change) -> same_change.Edit:
    sides = []
    for entry in (change.old, change.new):
        if entry and entry.mode != SUBMODULE:
            sides += trees.read_blobs(git, [entry.oid])
        else:
            sides.append(b"")
    return same_change.Edit(*sides)


def _write_intermediate_trees(git: Git, tree: Oid, stack: Stack) -> None:
    """Recreate a stack's intermediate trees. They are exact if no two cycles share a file."""
    for landed in stack[:-1]:
        entries = trees.entries(git, stack[-1].draft.tree, landed.paths)
        tree = trees.edit(git, tree, {path: entries.get(path) for path in landed.paths})


def _match_forwards(git: Git, tree: Oid, wanted: Oid, stacks: Sequence[Stack]) -> list[Match]:
    """Apply the original changes to ``tree`` in turn, and see whether that gives ``wanted``.

    This handles shared and renamed files, but only works if the clone has the original trees.
    """
    found = []
    for stack in stacks:
        old, new = history.look_up(git, [f"{stack[0].draft.base}^{{tree}}", stack[-1].draft.tree])
        if old is None or new is None:
            return []
        before = tree
        tree, conflicts = trees.merge(git, old, new, onto=tree)
        if conflicts or tree == before:
            return []
        found += _match_each(old, stack, _is_in_place(git, stack, old, before, tree))
    return found if tree == wanted else []


def _match_each(base: Oid, stack: Stack, in_place: bool) -> list[Match]:
    matches = []
    for landed in stack:
        matches.append(Match(landed, base, landed.draft.tree, in_place))
        base = landed.draft.tree
    return matches

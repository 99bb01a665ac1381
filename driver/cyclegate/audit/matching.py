"""Distinguishes a squash or a rebase of approved changes from an altered commit.

A clone rarely has the commits that were squashed, so the main test runs backwards: the copy's
change, applied to the base that the log names, must give the tree that the log names. That finds
the copy. ``trust.same_change`` then decides whether it is proven, because a merge can move an edit
away from the lines that the owner saw around it.
"""

from collections.abc import Sequence

from cyclegate.audit.logs import Landing, MatchedCommit
from cyclegate.git import diffs, history, trees
from cyclegate.git.command import Git
from cyclegate.git.history import Commit
from cyclegate.text import well_formed
from cyclegate.trust import same_change
from cyclegate.trust.changes import SUBMODULE, Change, Oid

Stack = list[Landing]
"""A series of landings, each based on the one before."""


def match_changes(git: Git, commit: Commit, landings: Sequence[Landing]) -> list[MatchedCommit]:
    """Match a commit to these landings. Returns nothing unless it makes just their changes."""
    if not commit.parents or (parent := trees.tree_of(git, commit.parents[0])) == commit.tree:
        return []
    stacks = _stacks(landings)
    found = _match_backwards(git, commit, parent, stacks)
    return found or _match_forwards(git, commit, parent, stacks)


def find_without_trailers(git: Git, landing: Landing, tips: Sequence[Oid]) -> list[MatchedCommit]:
    """Find copies that lost their trailers, as when a squash keeps only a pull request's title."""
    if not landing.paths or history.look_up(git, [landing.draft.base]) == [None]:
        return []
    since = ("--no-merges", "--full-history", *tips, f"^{landing.draft.base}")
    # Few other commits touch the cycle's own record, if it has one.
    rarest = max(landing.paths, key=lambda path: f"/{landing.cycle}/" in path)
    candidates = history.commits(git, *since, paths=[rarest])
    return [each for commit in candidates for each in match_changes(git, commit, [landing])]


def _stacks(landings: Sequence[Landing]) -> list[Stack]:
    by_top: dict[Oid, Stack] = {}
    for landing in sorted(landings, key=lambda each: each.anchors.stop):
        by_top[landing.commit] = [*by_top.pop(landing.draft.base, []), landing]
    return list(by_top.values())


def _match_backwards(
    git: Git, commit: Commit, parent: Oid, stacks: Sequence[Stack]
) -> list[MatchedCommit]:
    """Split the commit's change by path into one part for each stack, and match each part."""
    left = {well_formed(change.path): change for change in trees.changes(git, parent, commit.tree)}
    found = []
    for stack in stacks:
        paths = {path for landing in stack for path in landing.paths}
        part = [left.pop(path) for path in paths if path in left]
        is_whole = len(stacks) == 1 and not left
        tree = commit.tree if is_whole else trees.edit(git, parent, {c.path: c.new for c in part})
        found.append(_match_stack(git, commit, parent, tree, stack))
    return [each for part in found for each in part] if all(found) and not left else []


def _match_stack(git: Git, commit: Commit, old: Oid, new: Oid, stack: Stack) -> list[MatchedCommit]:
    top, change = stack[-1], diffs.fingerprint(git, old, new, context=0)
    base = _base_tree(git, stack[0])
    tree, conflicts = trees.merge(git, old, new, onto=base) if base else ("", [])
    if base is None or conflicts:
        # Fall back on comparing lines: someone may have had to order two changelog entries.
        is_proven = base is not None and _is_in_place(git, stack, base, old, new)
        same_lines = len(stack) == 1 and change == top.draft.change
        return [MatchedCommit(commit, top, old, new, is_proven)] if same_lines else []
    # Comparing trees alone would miss a copy that also undoes a change made after the base.
    if tree != top.draft.tree or change != diffs.fingerprint(git, base, tree, context=0):
        return []
    _write_intermediate_trees(git, base, stack)
    return _match_each_landing(commit, base, stack, _is_in_place(git, stack, base, old, new))


def _base_tree(git: Git, landing: Landing) -> Oid | None:
    """Find the tree that a landing was verified on. Its commit may have been rebased away."""
    base = landing.draft.base
    landed = (each.draft.tree for each in landing.log.landings.values() if each.commit == base)
    return next(filter(None, history.look_up(git, [f"{base}^{{tree}}", *landed])), None)


def _is_in_place(git: Git, stack: Stack, base: Oid, old: Oid, new: Oid) -> bool:
    """Whether the change from ``old`` to ``new`` is proven to be the stack's, file by file."""
    if history.look_up(git, [stack[-1].draft.tree]) == [None]:
        return False
    approved, copied = trees.changes(git, base, stack[-1].draft.tree), trees.changes(git, old, new)
    if [each.path for each in approved] != [each.path for each in copied]:
        return False
    records = {each.path for landing in stack for each in landing.status.additions}
    differing = (pair for pair in zip(approved, copied, strict=True) if pair[0] != pair[1])
    edits = ((ours.path, _edit(git, ours), _edit(git, theirs)) for ours, theirs in differing)
    return all(
        same_change.is_same(*pair) or (path in records and same_change.is_same_append(*pair))
        for path, *pair in edits
    )


def has_one_place(git: Git, match: MatchedCommit) -> bool:
    """Whether the context that a digest covers is enough to place each of a copy's edits."""
    changes = trees.changes(git, match.old, match.new)
    return all(same_change.has_one_place(_edit(git, change)) for change in changes)


def _edit(git: Git, change: Change) -> same_change.Edit:
    old, new = (
        trees.read_blobs(git, [entry.oid])[0] if entry and entry.mode != SUBMODULE else b""
        for entry in (change.old, change.new)
    )
    return same_change.Edit(old, new)


def _write_intermediate_trees(git: Git, tree: Oid, stack: Stack) -> None:
    """Recreate a stack's intermediate trees. They are exact if no two cycles share a file."""
    for landing in stack[:-1]:
        entries = trees.entries(git, stack[-1].draft.tree, landing.paths)
        tree = trees.edit(git, tree, {path: entries.get(path) for path in landing.paths})


def _match_forwards(
    git: Git, commit: Commit, tree: Oid, stacks: Sequence[Stack]
) -> list[MatchedCommit]:
    """Apply the original changes in turn. This handles shared and renamed files.

    It only works if the clone has the original trees.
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
        in_place = _is_in_place(git, stack, old, before, tree)
        found += _match_each_landing(commit, old, stack, in_place)
    return found if tree == commit.tree else []


def _match_each_landing(
    commit: Commit, base: Oid, stack: Stack, in_place: bool
) -> list[MatchedCommit]:
    bases = [base, *(landing.draft.tree for landing in stack)]
    return [
        MatchedCommit(commit, each, bases[n], each.draft.tree, in_place)
        for n, each in enumerate(stack)
    ]

"""Telling a squash or a rebase from an altered commit.

A clone seldom has the commits that were squashed, so the test runs backwards: the copy's change,
carried onto the base that the log names, must give the tree that the log names.
"""

from collections.abc import Sequence

from cyclegate.core.changes import Oid
from cyclegate.core.text import well_formed
from cyclegate.effects.git import diffs, history, trees
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.history import Commit
from cyclegate.usecases.audit.logs import Carrier, Landing

Stack = list[Landing]
"""Landings that each stand on the one before."""


def carried(git: Git, commit: Commit, landings: Sequence[Landing]) -> list[Carrier]:
    """Empty, unless the commit makes the changes of these landings and no other."""
    if not commit.parents or (parent := trees.tree_of(git, commit.parents[0])) == commit.tree:
        return []
    stacks = _stacks(landings)
    return _backwards(git, commit, parent, stacks) or _forwards(git, commit, parent, stacks)


def untrailed(git: Git, landing: Landing, tips: Sequence[Oid]) -> list[Carrier]:
    """Copies whose trailers are gone, as where a squash kept only the pull request's title."""
    if not landing.paths or history.look_up(git, [landing.draft.base]) == [None]:
        return []
    since = ("--no-merges", "--full-history", *tips, f"^{landing.draft.base}")
    # Few other commits touch the cycle's own record, if it has one.
    rarest = max(landing.paths, key=lambda path: f"/{landing.cycle}/" in path)
    candidates = history.commits(git, *since, paths=[rarest])
    return [each for commit in candidates for each in carried(git, commit, [landing])]


def _stacks(landings: Sequence[Landing]) -> list[Stack]:
    by_top: dict[Oid, Stack] = {}
    for landing in sorted(landings, key=lambda each: each.anchors.stop):
        by_top[landing.commit] = [*by_top.pop(landing.draft.base, []), landing]
    return list(by_top.values())


def _backwards(git: Git, commit: Commit, parent: Oid, stacks: Sequence[Stack]) -> list[Carrier]:
    """The change must fall, path by path, into one part for each stack."""
    left = {well_formed(change.path): change for change in trees.changes(git, parent, commit.tree)}
    found = []
    for stack in stacks:
        paths = {path for landing in stack for path in landing.paths}
        part = [left.pop(path) for path in paths if path in left]
        is_whole = len(stacks) == 1 and not left
        tree = commit.tree if is_whole else trees.edit(git, parent, {c.path: c.new for c in part})
        found.append(_part(git, commit, parent, tree, stack))
    return [each for part in found for each in part] if all(found) and not left else []


def _part(git: Git, commit: Commit, old: Oid, new: Oid, stack: Stack) -> list[Carrier]:
    top, change = stack[-1], diffs.fingerprint(git, old, new, context=0)
    [base] = history.look_up(git, [f"{stack[0].draft.base}^{{tree}}"])
    tree, conflicts = trees.merge(git, old, new, onto=base) if base else ("", [])
    if base is None or conflicts:
        # The lines must do, as where somebody had to order two additions to a changelog.
        same_lines = len(stack) == 1 and change == top.draft.change
        return [Carrier(commit, top, old, new)] if same_lines else []
    # Carrying alone would miss a copy that also undoes what came after the base.
    if tree != top.draft.tree or change != diffs.fingerprint(git, base, tree, context=0):
        return []
    _rebuild_between(git, base, stack)
    return _as_verified(commit, base, stack)


def _rebuild_between(git: Git, tree: Oid, stack: Stack) -> None:
    """Write the trees below the top, which come out right where no two cycles share a file."""
    for landing in stack[:-1]:
        entries = trees.entries(git, stack[-1].draft.tree, landing.paths)
        tree = trees.edit(git, tree, {path: entries.get(path) for path in landing.paths})


def _forwards(git: Git, commit: Commit, tree: Oid, stacks: Sequence[Stack]) -> list[Carrier]:
    """Where the clone has the originals, this sees through shared and renamed files."""
    found = []
    for stack in stacks:
        old, new = history.look_up(git, [f"{stack[0].draft.base}^{{tree}}", stack[-1].draft.tree])
        if old is None or new is None:
            return []
        before = tree
        tree, conflicts = trees.merge(git, old, new, onto=tree)
        if conflicts or tree == before:
            return []
        found += _as_verified(commit, old, stack)
    return found if tree == commit.tree else []


def _as_verified(commit: Commit, base: Oid, stack: Stack) -> list[Carrier]:
    bases = [base, *(landing.draft.tree for landing in stack)]
    return [Carrier(commit, each, bases[n], each.draft.tree) for n, each in enumerate(stack)]

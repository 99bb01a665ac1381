"""Telling a squash or a rebase from an altered commit.

A clone seldom has the commits that were squashed, so the test runs backwards: the copy's change,
carried onto the base that the log names, must give the tree that the log names.
"""

from collections.abc import Iterator, Sequence

from cyclegate.core.changes import Oid
from cyclegate.core.text import well_formed
from cyclegate.effects.git import diffs, history, trees
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.history import Commit
from cyclegate.usecases.audit.logs import Landing

Stack = list[Landing]
"""Landings that each stand on the one before."""


def is_same_change(git: Git, commit: Commit, landings: Sequence[Landing]) -> bool:
    """Whether the commit makes the changes of these landings, and no other."""
    if not commit.parents:
        return False
    parent = trees.tree_of(git, commit.parents[0])
    if parent == commit.tree:
        return False
    stacks = _stacks(landings)
    return (
        _splits(git, parent, commit.tree, stacks) or _replayed(git, parent, stacks) == commit.tree
    )


def untrailed(git: Git, landing: Landing, tips: Sequence[Oid]) -> Iterator[Commit]:
    """Copies whose trailers are gone, as where a squash kept only the pull request's title."""
    if history.look_up(git, [landing.draft.base]) == [None]:
        return
    since = ("--no-merges", "--full-history", *tips, f"^{landing.draft.base}")
    # Few other commits touch the cycle's own record, if it has one.
    rarest = max(landing.paths, key=lambda path: f"/{landing.cycle}/" in path)
    for commit in history.commits(git, *since, paths=[rarest]):
        if is_same_change(git, commit, [landing]):
            yield commit


def _stacks(landings: Sequence[Landing]) -> list[Stack]:
    by_top: dict[Oid, Stack] = {}
    for landing in sorted(landings, key=lambda each: each.anchors.stop):
        by_top[landing.commit] = [*by_top.pop(landing.draft.base, []), landing]
    return list(by_top.values())


def _splits(git: Git, parent: Oid, tree: Oid, stacks: Sequence[Stack]) -> bool:
    """Whether the change falls, path by path, into one part for each stack."""
    left = {well_formed(change.path): change for change in trees.changes(git, parent, tree)}
    parts = []
    for stack in stacks:
        paths = {path for landing in stack for path in landing.paths}
        parts.append([left.pop(path) for path in paths if path in left])
    if left:
        return False
    if len(stacks) == 1:
        return _is_stack(git, parent, tree, stacks[0])
    return all(
        _is_stack(git, parent, trees.edit(git, parent, {c.path: c.new for c in part}), stack)
        for stack, part in zip(stacks, parts, strict=True)
    )


def _is_stack(git: Git, old: Oid, new: Oid, stack: Stack) -> bool:
    top, change = stack[-1].draft, diffs.fingerprint(git, old, new, context=0)
    same_lines = len(stack) == 1 and change == top.change
    [base] = history.look_up(git, [f"{stack[0].draft.base}^{{tree}}"])
    if base is None:
        return same_lines
    carried, conflicts = trees.merge(git, old, new, onto=base)
    if conflicts:  # Somebody had to place the lines, as where two changes append to one file.
        return same_lines
    # Carrying alone would miss a copy that also undoes what came after the base.
    return carried == top.tree and change == diffs.fingerprint(git, base, carried, context=0)


def _replayed(git: Git, tree: Oid, stacks: Sequence[Stack]) -> Oid | None:
    """Forwards, where the clone has the originals. This sees through shared and renamed files."""
    for stack in stacks:
        old, new = history.look_up(git, [f"{stack[0].draft.base}^{{tree}}", stack[-1].draft.tree])
        if old is None or new is None:
            return None
        before = tree
        tree, conflicts = trees.merge(git, old, new, onto=tree)
        if conflicts or tree == before:
            return None
    return tree

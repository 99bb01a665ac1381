"""Reads from git what the rules in ``trust.bounds`` need, and applies them."""

from collections.abc import Iterator, Sequence

from cyclegate.config import limits
from cyclegate.git import catalog, trees
from cyclegate.git.command import Git
from cyclegate.text import listed
from cyclegate.trust.bounds import OffLimits, Violation, moved_children, violations
from cyclegate.trust.changes import SUBMODULE, SYMLINK, Change, Oid, decode_path
from cyclegate.trust.task_files import changed_scripts


def bounds_violations(
    git: Git, changes: Sequence[Change], allow: Sequence[str], off_limits: OffLimits
) -> list[Violation]:
    """Return the changes that are too large, not in ``allow``, or off limits."""
    if too_large := _size_violations(git, changes):
        return too_large
    links = {path: new.oid for path, _, new in changes if new and new.mode == SYMLINK}
    targets = map(decode_path, trees.read_blobs(git, list(links.values())))
    found = violations(changes, allow, off_limits, dict(zip(links, targets, strict=True)))
    return found + list(_task_violations(git, changes, off_limits))


def _task_violations(
    git: Git, changes: Sequence[Change], off_limits: OffLimits
) -> Iterator[Violation]:
    for path, *entries in changes:
        if path in off_limits.tasks:
            old, new = (
                trees.read_blobs(git, [each.oid])[0] if each and each.mode != SUBMODULE else b""
                for each in entries
            )
            if names := changed_scripts(old, new, off_limits.tasks[path]):
                yield Violation(path, f"a check runs its script {listed(names)}")


def fixed_folder_violations(git: Git, fixed: Sequence[str], old: Oid, new: Oid) -> list[Violation]:
    """Return the children that were added to, or removed from, the policy's ``fixed`` folders."""
    if not fixed or old == new:
        return []
    before, after = (trees.listings(git, tree, fixed) for tree in (old, new))
    return [
        violation
        for folder in fixed
        for violation in moved_children(folder, before[folder].keys(), after[folder].keys())
    ]


def _size_violations(git: Git, changes: Sequence[Change]) -> list[Violation]:
    if len(changes) > limits.CHANGE_FILES:
        why = f"the change has more than {limits.CHANGE_FILES:,} files"
        return [Violation(change.path, why) for change in changes[limits.CHANGE_FILES :]]
    if deep := [path for path, _, new in changes if new and path.count("/") > limits.FOLDER_DEPTH]:
        return [Violation(path, f"nested more than {limits.FOLDER_DEPTH} deep") for path in deep]
    blobs = {path: new.oid for path, _, new in changes if new and new.mode != SUBMODULE}
    described = catalog.describe(git, list(blobs.values()))
    sizes = {path: blob.size for path, blob in zip(blobs, described, strict=True)}
    if sum(sizes.values()) > limits.CHANGE_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        return [Violation(largest, f"the change is over {limits.CHANGE_BYTES:,} bytes")]
    why = f"over {limits.FILE_BYTES:,} bytes"
    return [Violation(path, why) for path, size in sizes.items() if size > limits.FILE_BYTES]

"""Read and write trees, blobs and commits.

No index is used, so the cost depends on the size of a change and not of the repository.
"""

import functools
import os
import re
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from cyclegate.errors import SetupError
from cyclegate.git import catalog
from cyclegate.git.command import BatchProcess, Git, GitFailed, nul_terminated
from cyclegate.trust.changes import (
    FOLDER,
    SUBMODULE,
    Change,
    Entry,
    Oid,
    decode_path,
    encode_path,
    folders_above,
)

_MKTREE = ("mktree", "-z", "--batch", "--missing")
_DIFF_OPTIONS = ("-r", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none")

_Children: TypeAlias = dict[bytes, tuple[bytes, bytes]]
"""The mode and id of each entry in a folder, by name, as git stores them."""


def changes(git: Git, old: Oid, new: Oid) -> list[Change]:
    """Return the files that differ between two trees. A rename is a deletion and an addition."""
    if old == new:
        return []
    # A name such as HEAD may move, but what two ids name never changes.
    if re.fullmatch("[0-9a-f]{80,}", old + new):
        return list(_cached_diff_tree(git, old, new))
    return _diff_tree(git, old, new)


def changed_paths(git: Git, old: Oid, new: Oid) -> set[str]:
    return {change.path for change in changes(git, old, new)}


def changed_paths_of_each(git: Git, pairs: Sequence[tuple[Oid, Oid]]) -> list[set[str]]:
    """Do what ``changed_paths`` does for many pairs of a commit and a tree, with one process."""
    tree_ids = {commit: tree_of(git, commit) for commit in {commit for commit, _ in pairs}}
    questions = [f"{tree_ids[commit]} {tree}" for commit, tree in pairs]
    found: dict[str, set[str]] = {question: set() for question in questions}
    stdin = "".join(f"{question}\n" for question in found).encode()
    fields = git.without_index().fields("diff-tree", *_DIFF_OPTIONS, "--stdin", stdin=stdin)
    paths: set[str] = set()
    for heading, path in zip(fields[::2], fields[1::2], strict=True):
        # Git repeats each question on a line of its own, even with -z.
        *repeated, _ = heading.split("\n")
        if repeated:
            paths = found[repeated[-1]]
        paths.add(path)
    return [found[question] for question in questions]


def all_paths(git: Git, tree: Oid) -> list[str]:
    return [change.path for change in changes(git, empty_tree(git), tree)]


def _diff_tree(git: Git, old: Oid, new: Oid) -> list[Change]:
    fields = git.without_index().fields("diff-tree", *_DIFF_OPTIONS, old, new, "--")
    return [_parse_change(line, path) for line, path in zip(fields[::2], fields[1::2], strict=True)]


_cached_diff_tree = functools.lru_cache(maxsize=16)(_diff_tree)


def _parse_change(line: str, path: str) -> Change:
    old_mode, new_mode, old, new, _ = line[1:].split()
    return Change(
        path,
        Entry(old_mode, old) if int(old_mode) else None,
        Entry(new_mode, new) if int(new_mode) else None,
    )


def entries(git: Git, tree: Oid, paths: Iterable[str]) -> dict[str, Entry]:
    """Return a tree's entries at these paths, including folders. Missing paths are left out."""
    places = {path: path.rpartition("/") for path in paths}
    folders = _read_folders(git, tree, {folder for folder, _, _ in places.values()})
    found = {}
    for path, (folder, _, name) in places.items():
        if child := folders[folder].get(encode_path(name)):
            found[path] = _entry(*child)
    return found


def listings(git: Git, tree: Oid, folders: Iterable[str]) -> dict[str, dict[str, Entry]]:
    """Return each folder's direct children. ``""`` is the root, and a missing folder is empty."""
    return {
        folder: {decode_path(name): _entry(*child) for name, child in children.items()}
        for folder, children in _read_folders(git, tree, folders).items()
    }


def _read_folders(git: Git, tree: Oid, folders: Iterable[str]) -> dict[str, _Children]:
    names = sorted({"", *folders})
    found = dict(zip(names, catalog.read(git, [f"{tree}:{name}" for name in names]), strict=True))
    if found[""].kind != "tree":
        raise _missing_object_error("tree", tree)
    child = re.compile(rb"(\d+) ([^\0]*)\0(.{%d})" % (len(tree) // 2), re.DOTALL)
    children: dict[str, _Children] = {}
    for folder, each in found.items():
        if each.kind == "tree":
            children[folder] = {name: (mode, oid) for mode, name, oid in child.findall(each.data)}
        else:
            children[folder] = {}
    return children


def _entry(mode: bytes, oid: bytes) -> Entry:
    return Entry(mode.decode().zfill(6), oid.hex())


def read(git: Git, tree: Oid, path: str) -> bytes | None:
    """Return a file's content as git stores it, or None if the tree has no such file."""
    [found] = catalog.read(git, [f"{tree}:{path}"])
    return found.data if found.kind == "blob" else None


def read_blobs(git: Git, oids: Sequence[Oid]) -> list[bytes]:
    found = catalog.read(git, oids)
    for oid, each in zip(oids, found, strict=True):
        if each.kind != "blob":
            raise _missing_object_error("blob", oid)
    return [each.data for each in found]


def write_blob(git: Git, data: bytes, path: str | None = None) -> Oid:
    """Store a blob. If a path is given, its filters are applied, as in ``git add``."""
    filters = "--no-filters" if path is None else f"--path={path}"
    return git.line(
        "-c", "core.safecrlf=false", "hash-object", "-w", filters, "--stdin", stdin=data
    )


def empty_tree(git: Git) -> Oid:
    with git.batch(*_MKTREE) as writer:
        return _write_tree(writer, {})


def edit(git: Git, tree: Oid, edits: Mapping[str, Entry | None]) -> Oid:
    """Return the tree with these paths set, or deleted if None. Emptied folders are removed."""
    if not edits:
        return tree_of(git, tree)
    folders = listings(git, tree, {above for path in edits for above in folders_above(path)})
    for path, entry in edits.items():
        folder, _, name = path.rpartition("/")
        if entry is None:
            folders[folder].pop(name, None)
        else:
            folders[folder][name] = entry
    with git.batch(*_MKTREE) as writer:
        for folder in sorted(filter(None, folders), key=len, reverse=True):  # Children first.
            parent, _, name = folder.rpartition("/")
            siblings = folders[parent]
            if folders[folder]:
                siblings[name] = Entry(FOLDER, _write_tree(writer, folders[folder]))
            elif name in siblings and siblings[name].mode == FOLDER:
                del siblings[name]
        return _write_tree(writer, folders[""])


def _write_tree(writer: BatchProcess, children: Mapping[str, Entry]) -> Oid:
    kinds = {FOLDER: "tree", SUBMODULE: "commit"}
    lines = (
        f"{mode} {kinds.get(mode, 'blob')} {oid}\t{name}" for name, (mode, oid) in children.items()
    )
    return writer.ask(nul_terminated(lines) + b"\0").decode().strip()


def commit_at(git: Git, ref: str) -> Oid | None:
    """Return the commit that a ref points to, or None if there is no such ref."""
    if "@{" in ref:  # No ref can have such a name, and git may exit when it is given one.
        return None
    found, tag = catalog.describe(git, [f"{ref}^{{commit}}", f"refs/tags/{ref}^{{commit}}"])
    # For a missing refs/heads/x, git answers with a tag of that name, which anybody may push.
    may_be_tag = tag.oid is not None and ref.startswith("refs/")
    if may_be_tag and git.attempt("show-ref", "--verify", "--quiet", ref).status:
        return None
    return found.oid


def tree_of(git: Git, commit: Oid) -> Oid:
    [found] = catalog.describe(git, [f"{commit}^{{tree}}"])
    if found.oid is None:
        raise _missing_object_error("tree of", commit)
    return found.oid


def _missing_object_error(what: str, oid: Oid) -> SetupError:
    return SetupError(f"The {what} {oid} is missing from the repository. Run `git fsck`.")


def commit(git: Git, tree: Oid, parents: Iterable[Oid], message: str) -> Oid:
    """Write an unsigned commit in the driver's own name, which needs no git identity."""
    person = f"cyclegate <cyclegate@localhost> {int(time.time())} +0000"
    headers = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    text = "\n".join([*headers, f"author {person}", f"committer {person}", "", message])
    # Unlike commit-tree, one hash-object process can write any number of commits.
    command = ("hash-object", "-t", "commit", "-w", "--no-filters", "--stdin-paths")
    with tempfile.NamedTemporaryFile(prefix="cyclegate-") as file, git.batch(*command) as writer:
        file.write(text.encode())
        file.flush()
        return writer.ask(os.fsencode(file.name) + b"\n").decode().strip()


def merge(git: Git, old: Oid, new: Oid, onto: Oid) -> tuple[Oid, list[str]]:
    """Apply the change from ``old`` to ``new`` on ``onto``. Return the tree and any conflicts."""
    if old == onto:
        return new, []
    # merge-tree has no --merge-base in git 2.39, so build a history with only one possible base.
    root = commit(git, old, [], "old")
    sides = [commit(git, onto, [root], "onto"), commit(git, new, [root], "new")]
    answer = git.attempt(
        *("-c", "merge.directoryRenames=false", "merge-tree", "--write-tree"),
        *("-z", "--name-only", "--no-messages", *sides),
    )
    if answer.status not in (0, 1) or not answer.stdout:
        raise GitFailed("merge-tree", answer.stderr)
    tree, *conflicts = filter(None, decode_path(answer.stdout).split("\0"))
    if answer.status and not conflicts:  # Git names no file for some kinds of conflict.
        return tree, ["."]
    return tree, conflicts

"""Trees, blobs and commits, read and written without an index.

So the cost follows the size of a change, and not of the repository.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from cyclegate.core.changes import (
    FOLDER,
    SUBMODULE,
    Change,
    Entry,
    Oid,
    decode_path,
    encode_path,
    folders_above,
)
from cyclegate.core.errors import SetupError
from cyclegate.effects.git.command import Git, GitFailed, nul_terminated

DRIVER = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "cyclegate"), ("EMAIL", "cyclegate@localhost"))
}


def changes(git: Git, old: Oid, new: Oid) -> list[Change]:
    if old == new:
        return []
    options = ("-r", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none")
    fields = git.fields("diff-tree", *options, old, new, "--")
    return [_change(line, path) for line, path in zip(fields[::2], fields[1::2], strict=True)]


def _change(line: str, path: str) -> Change:
    old_mode, new_mode, old, new, _ = line[1:].split()
    return Change(
        path,
        Entry(old_mode, old) if int(old_mode) else None,
        Entry(new_mode, new) if int(new_mode) else None,
    )


def entries(git: Git, tree: Oid, paths: Iterable[str]) -> dict[str, Entry]:
    """What a tree has at these paths, folders included. Absent paths are left out."""
    places = {path: path.rpartition("/") for path in paths}
    folders = listings(git, tree, {folder for folder, _, _ in places.values()})
    return {
        path: folders[folder][name]
        for path, (folder, _, name) in places.items()
        if name in folders[folder]
    }


def listings(git: Git, tree: Oid, folders: Iterable[str]) -> dict[str, dict[str, Entry]]:
    """The direct children of each folder; ``""`` is the root, and a missing folder is empty."""
    names = sorted({"", *folders})
    found = dict(zip(names, _objects(git, [f"{tree}:{name}" for name in names]), strict=True))
    if found[""][0] != "tree":
        raise SetupError(f"The tree {tree} is missing from the repository. Run `git fsck`.")
    return {
        name: dict(_children(data, len(tree) // 2)) if kind == "tree" else {}
        for name, (kind, data) in found.items()
    }


def _children(data: bytes, oid_size: int) -> Iterator[tuple[str, Entry]]:
    start = 0
    while start < len(data):
        end = data.index(0, start)
        mode, _, name = data[start:end].partition(b" ")
        start = end + 1 + oid_size
        yield decode_path(name), Entry(mode.decode().zfill(6), data[end + 1 : start].hex())


def read(git: Git, tree: Oid, path: str) -> bytes | None:
    """A file's content as git stores it, or None where the tree has no file."""
    [(kind, data)] = _objects(git, [f"{tree}:{path}"])
    return data if kind == "blob" else None


def read_blobs(git: Git, oids: Sequence[Oid]) -> list[bytes]:
    found = _objects(git, oids)
    for oid, (kind, _) in zip(oids, found, strict=True):
        if kind != "blob":
            raise SetupError(f"The blob {oid} is missing from the repository. Run `git fsck`.")
    return [data for _, data in found]


def blob_sizes(git: Git, oids: Sequence[Oid]) -> list[int]:
    if not oids:
        return []
    sizes = git.run("cat-file", "--batch-check=%(objectsize)", "-z", stdin=nul_terminated(oids))
    return [int(size) if size.isdigit() else 0 for size in sizes.splitlines()]


def _objects(git: Git, names: Sequence[str]) -> list[tuple[str, bytes]]:
    if not names:
        return []
    output = git.run("cat-file", "--batch", "-z", stdin=nul_terminated(names))
    found, start = [], 0
    for name in names:
        # A name may hold a line break, and git repeats it when the object is missing.
        missing = encode_path(name) + b" missing\n"
        if output.startswith(missing, start):
            found.append(("missing", b""))
            start += len(missing)
            continue
        end = output.index(b"\n", start)
        _, kind, *size = output[start:end].decode().split()
        start = end + 1 + (int(size[0]) + 1 if size else 0)
        found.append((kind, output[end + 1 : start - 1]))
    return found


def write_blob(git: Git, data: bytes, path: str | None = None) -> Oid:
    """Store content. With a path it goes through that path's filters, as in ``git add``."""
    filters = "--no-filters" if path is None else f"--path={path}"
    return git.line(
        "-c", "core.safecrlf=false", "hash-object", "-w", filters, "--stdin", stdin=data
    )


def empty_tree(git: Git) -> Oid:
    return git.line("mktree")


def edit(git: Git, tree: Oid, edits: Mapping[str, Entry | None]) -> Oid:
    """Set these paths in a tree, or with None delete them. Emptied folders go too."""
    if not edits:
        return tree_of(git, tree)
    folders = listings(git, tree, {above for path in edits for above in folders_above(path)})
    for path, entry in edits.items():
        folder, _, name = path.rpartition("/")
        if entry is None:
            folders[folder].pop(name, None)
        else:
            folders[folder][name] = entry
    levels = defaultdict(list)
    for folder in filter(None, folders):
        levels[folder.count("/")].append(folder)
    for depth in sorted(levels, reverse=True):
        oids = _write_trees(git, [folders[folder] for folder in levels[depth]])
        for folder, oid in zip(levels[depth], oids, strict=True):
            parent, _, name = folder.rpartition("/")
            siblings = folders[parent]
            if folders[folder]:
                siblings[name] = Entry(FOLDER, oid)
            elif name in siblings and siblings[name].mode == FOLDER:
                del siblings[name]
    return _write_trees(git, [folders[""]])[0]


def _write_trees(git: Git, folders: Sequence[Mapping[str, Entry]]) -> list[Oid]:
    kinds = {FOLDER: "tree", SUBMODULE: "commit"}
    batch = b"".join(
        nul_terminated(
            f"{mode} {kinds.get(mode, 'blob')} {oid}\t{name}"
            for name, (mode, oid) in folder.items()
        )
        + b"\0"
        for folder in folders
    )
    return git.line("mktree", "-z", "--batch", "--missing", stdin=batch).split()


def tree_of(git: Git, commit: Oid) -> Oid:
    return git.line("rev-parse", "--verify", f"{commit}^{{tree}}")


def commit(git: Git, tree: Oid, parents: Iterable[Oid], message: str) -> Oid:
    """Write an unsigned commit in the driver's own name, which needs no git identity."""
    options = [option for parent in parents for option in ("-p", parent)]
    return git.using(**DRIVER).line("commit-tree", *options, tree, stdin=message.encode())


def merge(git: Git, old: Oid, new: Oid, onto: Oid) -> tuple[Oid, list[str]]:
    """Carry the change from one tree to another onto a third. Gives a tree and its conflicts."""
    if old == onto:
        return new, []
    # Git 2.39 can't be told the merge base, so it gets a history with only one to find.
    root = commit(git, old, [], "old")
    sides = [commit(git, onto, [root], "onto"), commit(git, new, [root], "new")]
    answer = git.attempt(
        *("-c", "merge.directoryRenames=false", "merge-tree", "--write-tree"),
        *("-z", "--name-only", "--no-messages", *sides),
    )
    if answer.status not in (0, 1) or not answer.stdout:
        raise GitFailed("merge-tree", answer.stderr)
    tree, *conflicts = filter(None, decode_path(answer.stdout).split("\0"))
    return tree, conflicts or (["."] if answer.status else [])

"""Gives a workspace's git the base's history and the work, and no other object.

The owner's object store also has their stashes, their staged files and their other branches, so
commands get copies. A history is kept in layers: each has what one commit adds to the layer below
it. The first workspace of a repository therefore packs the whole history, and later ones pack only
the commits that are new.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from pathlib import Path

from cyclegate.config import limits
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.trust.changes import FOLDER, SUBMODULE, Oid, folders_above
from cyclegate.workspace.gitdirs import History, lfs_storage, quoted, shallow_commits
from cyclegate.workspace.store import Store

_LFS_POINTER = re.compile(rb"version https://git-lfs.*\noid sha256:([0-9a-f]{64})\n", re.DOTALL)
_LFS_POINTER_BYTES = range(120, 400)


class Objects:
    """The objects of one open checkout. Its layers are held until ``stack`` is closed."""

    def __init__(
        self, repo: Repository, git: Git, history: History, scratch: Path, stack: ExitStack
    ) -> None:
        """``git`` is the driver's own, which has no remote from which to fetch a missing object."""
        self._repo, self._git, self._base = repo, git, history.base
        self._scratch, self._stack = scratch, stack
        self._store = Store(repo, "histories", limits.HISTORY_LAYERS_KEPT)
        # Deepening a shallow clone changes the history of every commit.
        self._prefix = f"history-{_digest(shallow_commits(repo))}-"
        self._own = scratch / "own"
        self._added: set[Oid] = set()
        (self._own / "objects/pack").mkdir(parents=True)

        self.folders = [self._own]
        """The folders that commands must be able to read. Each has an ``objects`` folder."""
        if history.is_isolated:
            self._pack_history(self._own, None)
            return
        self.folders += self._layers()
        if tags := sorted(set(history.refs.values()) - {history.base}):
            self.folders.append(self._tag_objects(tags))

    def add_work(self, tree: Oid, commit: Oid | None = None) -> None:
        """Add what a tree has that the base lacks, and a commit of that tree."""
        git = self._repo.git
        changes = trees.changes(git, trees.tree_of(git, self._base), tree)
        if not changes:
            return
        above = {folder for change in changes for folder in folders_above(change.path)}
        folders = trees.entries(git, tree, above).values()
        wanted = {tree, commit or tree}
        wanted |= {entry.oid for entry in folders if entry.mode == FOLDER}
        wanted |= {new.oid for _, _, new in changes if new and new.mode != SUBMODULE}
        if new_objects := wanted - self._added - {self._base}:
            self._pack(self._own, _lines(new_objects))
            self._added |= new_objects

    def _layers(self) -> list[Path]:
        """Return the layers of the base's history, and add the top one if it is missing."""
        if layers := self._hold_layers(self._base):
            return list(layers.values())
        key = self._prefix + self._base
        with self._store.fill_lock(key):
            layers = self._nearest_layers()
            if self._base in layers:  # Another driver has just added it.
                return list(layers.values())
            if len(layers) >= limits.HISTORY_LAYERS:
                layers = dict([layers.popitem()])  # Start again from the lowest and largest.
            below = next(iter(layers), None)
            top = self._keep(key, lambda folder: self._pack_history(folder, below))
        return [top, *layers.values()]

    def _hold_layers(self, commit: Oid) -> dict[Oid, Path]:
        """Return a commit's layers from the top down, or nothing if any of them is missing."""
        layers = {}
        while commit:
            stored = self._store.hold(self._prefix + commit, self._stack)
            if stored is None:
                return {}
            layers[commit] = stored.files
            commit = (stored.files / "below").read_text()
        return layers

    def _nearest_layers(self) -> dict[Oid, Path]:
        """Return the layers of the newest commit in the base's history that has them."""
        kept = {key.removeprefix(self._prefix) for key in self._store.keys(self._prefix)}
        if not kept:
            return {}
        with self._git.stream("rev-list", self._base, "--") as commits:
            for line in commits:
                commit = line.decode().strip()
                if commit in kept and (layers := self._hold_layers(commit)):
                    return layers
        return {}

    def _tag_objects(self, tags: Collection[Oid]) -> Path:
        """Return a folder with the objects of annotated tags, which no commit reaches."""

        def pack(folder: Path) -> None:
            # A tag may point at another tag, which this lists too.
            self._pack(folder, self._list_objects(tags, "--no-walk", "--filter=tree:0"))

        key = f"tags-{_digest(_lines(tags))}"
        with self._store.fill_lock(key):
            stored = self._store.hold(key, self._stack)
            return stored.files if stored else self._keep(key, pack)

    def _keep(self, key: str, fill: Callable[[Path], None]) -> Path:
        """Fill a new folder, and move it into the store."""
        made = Path(tempfile.mkdtemp(dir=self._scratch))
        (made / "files/objects/pack").mkdir(parents=True)
        fill(made / "files")
        return self._store.add(key, made, [], made, self._stack).files

    def _pack_history(self, folder: Path, below: Oid | None) -> None:
        """Pack what the base reaches, apart from what the commit ``below`` reaches."""
        revisions = [self._base, f"^{below}"] if below else [self._base]
        if self._repo.is_partial:  # Only rev-list can pass over a missing tree.
            self._pack(folder, self._list_objects(revisions, "--missing=allow-any"))
        else:
            self._pack(folder, _lines(revisions), "--revs")
        (folder / "below").write_text(below or "")

    def _list_objects(self, revisions: Iterable[str], *options: str) -> bytes:
        command = ("rev-list", "--objects", "--no-object-names", *options, "--stdin")
        return self._git.run(*command, stdin=_lines(revisions))

    def _pack(self, folder: Path, wanted: bytes, *options: str) -> None:
        # Git writes a pack in its object folder first, and can't move it to another file system.
        there = self._git.using(GIT_OBJECT_DIRECTORY=folder / "objects")
        owners = quoted(str(self._repo.common / "objects"))
        # The store notices what a power cut has damaged, so nothing needs flushing.
        there.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=owners).run(
            *("-c", "core.fsync=none", "pack-objects", "--quiet", "--delta-base-offset"),
            *("--window=0", "--compression=1", *options, str(folder / "objects/pack/pack")),
            stdin=wanted,
        )
        _copy_lfs_files(there, lfs_storage(self._repo) / "objects", folder / "lfs/objects")


def _copy_lfs_files(git: Git, source: Path, target: Path) -> None:
    """Copy the content that git's objects point to. LFS looks for it beside each alternate."""
    if not source.is_dir():
        return
    listing = git.line("cat-file", "--batch-all-objects", "--unordered", "--batch-check")
    small = []
    for oid, kind, size in map(str.split, listing.splitlines()):
        if kind == "blob" and int(size) in _LFS_POINTER_BYTES:
            small.append(oid)
    for blob in trees.read_blobs(git, small):
        if pointer := _LFS_POINTER.match(blob):
            name = pointer[1].decode()
            path = Path(name[:2], name[2:4], name)
            if (source / path).is_file() and not (target / path).exists():
                _link_or_copy(source / path, target / path)


def _link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]

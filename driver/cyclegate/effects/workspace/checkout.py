"""Puts a tree's files in a folder, writing only what differs from the tree that was there."""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cyclegate.core.changes import (
    FILE,
    FOLDER,
    PROGRAM,
    SUBMODULE,
    Entry,
    Oid,
    encode_path,
    folders_above,
)
from cyclegate.core.errors import SetupError
from cyclegate.effects.files import remove
from cyclegate.effects.git import submodules, trees
from cyclegate.effects.git.command import Git, GitFailed
from cyclegate.effects.git.repository import Repository
from cyclegate.effects.workspace.disk import host, join
from cyclegate.effects.workspace.gitdirs import GitDirs
from cyclegate.effects.workspace.index import Index


class Placed(NamedTuple):
    """What a checkout holds. It is all that the next one in that folder needs to know."""

    tree: Oid
    fingerprint: str
    pins: dict[str, Oid]
    filled: "dict[str, Placed]"


class Checkout:
    """The files of one repository: the owner's, at the path ``""``, or a submodule."""

    def __init__(self, repo: Repository, home: Path, path: str = "") -> None:
        self.repo = repo
        self.path = path
        self.files = Path(os.fsdecode(host(home / "files", path)))
        self.scratch = home / "scratch"
        self.modules: dict[str, Checkout] = {}
        self.written: set[str] = set()
        """What ``place`` wrote or removed, from the top. A folder stands for all below it."""
        self._home = home
        self._key = hashlib.sha256(encode_path(path)).hexdigest()[:16]
        self._dirs = GitDirs(repo)
        self.git = self._dirs.private(home / "git" / self._key)
        self._index = Index(self.git.folder / "whole", repo.object_format)
        self.small_index = Index(self.git.folder / "small", repo.object_format)

    def at(self, work_tree: Path) -> Git:
        return Git(work_tree, self.git.env).using(GIT_WORK_TREE=work_tree)

    def family(self) -> Iterator["Checkout"]:
        yield self
        for module in self.modules.values():
            yield from module.family()

    def place(self, tree: Oid, before: Placed | None, lost: Collection[str]) -> Placed:
        """``lost`` are the files of ``before`` that are no longer in the folder."""
        fingerprint = self._dirs.fingerprint
        try:
            pins = None
            if before and before.fingerprint == fingerprint:
                pins = self._move(before, tree, lost)
            if pins is None:
                before, pins = None, self._fill(tree)
        except GitFailed as error:
            raise SetupError(self._explain(tree, error.stderr)) from None
        filled = self._place_modules(tree, pins, before, lost) if pins else {}
        self.placed = Placed(tree, fingerprint, pins, filled)
        return self.placed

    def lend_git(self, head: Oid, links: Path, *, protected: bool) -> list[Path]:
        """Give commands a ``.git`` here and in each submodule. Returns the host paths it needs."""
        # Under an overlay no command has written to the last one, so it is only brought up to date.
        remove(self.files / (".git/index" if protected else ".git"))
        needed = self._dirs.throwaway(self.files / ".git", head, links / self._key)
        (os.link if protected else shutil.copyfile)(self._index.path, self.files / ".git/index")
        for module in self.modules.values():
            needed += module.lend_git(module.placed.tree, links, protected=protected)
        return needed

    def _fill(self, tree: Oid) -> dict[str, Oid]:
        remove(self.files)
        remove(self._index.path)
        self.files.mkdir(parents=True)
        self._index.git(self.at(self.files)).run("read-tree", "--reset", "-u", tree)
        self._index.measure()
        self.written.add(self.path)
        return _pins(self._index.entries())

    def _move(self, before: Placed, tree: Oid, lost: Collection[str]) -> dict[str, Oid] | None:
        """Gives the submodules' pins, or None where only a fresh checkout will do."""
        try:
            changes = trees.changes(self.git, before.tree, tree)
        except GitFailed:  # The old tree may have been collected since.
            return None
        changed = {change.path for change in changes}
        if any(path.rpartition("/")[2] == ".gitattributes" for path in changed):
            return None
        wanted = {change.path: change.new for change in changes if change.new}
        if own := [path for path in lost if before.pins.keys().isdisjoint(folders_above(path))]:
            found = trees.entries(self.git, tree, own)
            wanted |= {path: entry for path, entry in found.items() if entry.mode != FOLDER}
        if changed or wanted:
            self._clear([path for path, old, new in changes if old and not _is_edit(old, new)])
            self._write(wanted)
            self._index.splice(changed, self.small_index)
            self.written.update(join(self.path, path) for path in changed | wanted.keys())
        kept = {path: pin for path, pin in before.pins.items() if path not in changed}
        return kept | _pins(wanted)

    def _clear(self, paths: Collection[str]) -> None:
        for path in paths:
            remove(host(self.files, path))
        for folder in sorted({up for path in paths for up in folders_above(path)}, reverse=True):
            with suppress(OSError):  # Only an empty one goes.
                os.rmdir(host(self.files, folder))

    def _write(self, entries: Mapping[str, Entry]) -> None:
        git = self.at(self.files)
        self.small_index.start(git, entries)
        if refused := entries.keys() - self.small_index.entries().keys():
            raise GitFailed("update-index", f"invalid path '{min(refused)}'")
        if entries:
            self.small_index.git(git).run("checkout-index", "--all", "--force", "--index")

    def _place_modules(
        self, tree: Oid, pins: Mapping[str, Oid], before: Placed | None, lost: Collection[str]
    ) -> dict[str, Placed]:
        repos = submodules.initialised(self.repo, self.git, tree, pins)
        filled = {}
        for path, pin in pins.items():
            was = before.filled.get(path) if before and before.pins.get(path) == pin else None
            if path in repos:
                module = Checkout(repos[path], self._home, join(self.path, path))
                module._require(pin)
                inside = [each[len(path) + 1 :] for each in lost if each.startswith(f"{path}/")]
                filled[path] = module.place(pin, was if module.files.is_dir() else None, inside)
                self.modules[path] = module
            elif was or not os.path.isdir(host(self.files, path)):
                remove(host(self.files, path))
                os.makedirs(host(self.files, path))
                self.written.add(join(self.path, path))
        return filled

    def _require(self, pin: Oid) -> None:
        if self.git.attempt("cat-file", "-e", f"{pin}^{{commit}}").status:
            raise SetupError(
                f"The submodule {self.path} can't be filled: your copy of it lacks the pinned "
                f"commit {pin}. Run `git submodule update --recursive`, or fetch it there."
            )

    def _explain(self, tree: Oid, stderr: str) -> str:
        if "lfs" in stderr:
            advice = "Install Git LFS, then run `git lfs install` and `git lfs fetch`."
        elif "filter" in stderr:
            advice = "Install that filter's program, or mend its entry in git's config."
        elif self.repo.is_partial:
            advice = (
                "This is a partial clone, and the driver never fetches. "
                "Run `git fetch --refetch --no-filter`."
            )
        else:
            advice = "Check that the disk has room, and run `git fsck`."
        what = f"The submodule {self.path}" if self.path else f"The tree {tree}"
        cause = " ".join(stderr.strip().splitlines()[-3:])
        return f"{what} can't be checked out: {cause.rstrip('.')}. {advice}"


def _is_edit(old: Entry, new: Entry | None) -> bool:
    """Git itself puts one file in the place of another."""
    return new is not None and {old.mode, new.mode} <= {FILE, PROGRAM}


def _pins(entries: Mapping[str, Entry]) -> dict[str, Oid]:
    return {path: entry.oid for path, entry in entries.items() if entry.mode == SUBMODULE}

"""Compares files with a tree's entries, and stores them, through git's filters."""

import hashlib
import os
import stat
from collections.abc import Collection

from cyclegate.core.changes import FILE, FOLDER, PROGRAM, SYMLINK, Entry, Oid, folders_above
from cyclegate.effects.git import trees
from cyclegate.effects.git.command import nul_terminated
from cyclegate.effects.workspace import fitness
from cyclegate.effects.workspace.checkout import Checkout
from cyclegate.effects.workspace.disk import Reader, is_folder, is_storable, join

_ATTRIBUTES = ".gitattributes"


class Comparison:
    """Some paths of one repository, as commands left them, beside a tree.

    ``files`` may hold nothing but these paths, and whatever else is new. ``touched`` are those of
    them that were tracked.
    """

    def __init__(
        self, checkout: Checkout, tree: Oid, files: Reader, touched: Collection[str]
    ) -> None:
        self._checkout = checkout
        self._tree = tree
        self._files = files
        self._touched = touched
        self._was = self._entries({*touched, *_attribute_files(touched)})
        self.tracked = {path: _file(files, path) for path in touched if path in self._was}
        """What is now at each touched path that the tree has a file at."""

    def changed(self) -> list[str]:
        """The tracked paths that differ. Nothing is stored."""
        changed, unsure = [], []
        for path, found in self.tracked.items():
            if not found or _mode(found) != self._was[path].mode:
                changed.append(path)
            elif self._unfiltered_oid(path, found) != self._was[path].oid:
                unsure.append(path)
        if self._blocking(unsure):
            return changed + unsure
        # The LFS filter stores content even where git doesn't.
        storage = f"lfs.storage={self._checkout.scratch / 'lfs'}"
        now = self._hash(unsure, "-c", storage, "update-index", "--info-only")
        return changed + [path for path in unsure if now.get(path) != self._was[path]]

    def store(self, paths: Collection[str]) -> dict[str, Entry]:
        fitness.refuse(self._blocking(paths), "git can't read its attributes", "Remove that.")
        self._was |= self._entries(_attribute_files(paths) - _attribute_files(self._touched))
        stored = self._hash(paths, "update-index")
        fitness.refuse_names([path for path in paths if path not in stored])
        return {path: stored[path] for path in paths}

    def _hash(self, paths: Collection[str], *command: str) -> dict[str, Entry]:
        if not paths:
            return {}
        # Git turns to the index for attributes that aren't among the files, and to see whether a
        # file was committed with CRLF.
        attributes = _attribute_files(paths)
        context = {*paths, *(path for path in attributes if self.tracked.get(path, True))}
        for path in {*attributes, *paths}:
            if (found := self._files.stat(path)) and stat.S_ISREG(found.st_mode):
                self._files.readable(path)
        git, index = self._checkout.at(self._files.root), self._checkout.small_index
        index.start(git, {path: self._was[path] for path in context if path in self._was})
        index.git(git).run(*command, "--add", "-z", "--stdin", stdin=nul_terminated(paths))
        return index.entries()

    def _blocking(self, paths: Collection[str]) -> list[str]:
        """Attribute files that git would wait on for ever."""
        found = {path: self._files.stat(path) for path in _attribute_files(paths)}
        return [path for path, now in found.items() if now and stat.S_ISFIFO(now.st_mode)]

    def _entries(self, paths: Collection[str]) -> dict[str, Entry]:
        found = trees.entries(self._checkout.git, self._tree, paths) if paths else {}
        return {path: entry for path, entry in found.items() if entry.mode != FOLDER}

    def _unfiltered_oid(self, path: str, found: os.stat_result) -> Oid:
        """A file that is its blob byte for byte is unchanged, whatever filters would make of it."""
        digest = hashlib.new(self._checkout.repo.object_format, b"blob %d\0" % found.st_size)
        for chunk in fitness.chunks(self._files, path, found):
            digest.update(chunk)
        return digest.hexdigest()


def _file(files: Reader, path: str) -> os.stat_result | None:
    found = files.stat(path)
    return None if is_folder(found) else found


def _mode(found: os.stat_result) -> str | None:
    if not is_storable(found):
        return None
    if stat.S_ISLNK(found.st_mode):
        return SYMLINK
    return PROGRAM if found.st_mode & stat.S_IXUSR else FILE


def _attribute_files(paths: Collection[str]) -> set[str]:
    folders = {folder for path in paths for folder in ("", *folders_above(path))}
    return {join(folder, _ATTRIBUTES) for folder in folders}

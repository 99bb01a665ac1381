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

    ``files`` may hold nothing but the ``touched`` paths and what is ``new``.
    """

    def __init__(
        self,
        checkout: Checkout,
        tree: Oid,
        files: Reader,
        touched: Collection[str],
        new: Collection[str] = (),
    ) -> None:
        self._checkout = checkout
        self._files = files
        wanted = {*touched, *_attribute_files([*touched, *new])}
        entries = trees.entries(checkout.repo.git, tree, wanted) if wanted else {}
        self._was = {path: entry for path, entry in entries.items() if entry.mode != FOLDER}
        self._now = {path: _file(files, path) for path in touched if path in self._was}
        self.suspects = {path: now for path, now in self._now.items() if self._differs(path, now)}
        """The tracked paths that differ before filters are applied, with what is there now."""

    def changed(self) -> dict[str, os.stat_result | None]:
        """The suspects that still differ afterwards. Nothing is stored."""
        unsure = [p for p, now in self.suspects.items() if now and _mode(now) == self._was[p].mode]
        if self._blocking(unsure):
            return self.suspects
        # The LFS filter stores content even where git doesn't.
        storage = f"lfs.storage={self._checkout.scratch / 'lfs'}"
        hashed = self._hash(unsure, "-c", storage, "update-index", "--info-only")
        same = {path for path in unsure if hashed.get(path) == self._was[path]}
        return {path: now for path, now in self.suspects.items() if path not in same}

    def store(self, paths: Collection[str]) -> dict[str, Entry]:
        fitness.refuse(self._blocking(paths), "git can't read its attributes", "Remove that.")
        stored = self._hash(paths, "update-index")
        fitness.refuse_names([path for path in paths if path not in stored])
        return {path: stored[path] for path in paths}

    def _hash(self, paths: Collection[str], *command: str) -> dict[str, Entry]:
        if not paths:
            return {}
        # Git turns to the index for attributes that aren't among the files, and to see whether a
        # file was committed with CRLF.
        attributes = _attribute_files(paths)
        context = {*paths, *(path for path in attributes if self._now.get(path, True))}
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

    def _differs(self, path: str, now: os.stat_result | None) -> bool:
        """A file that is its blob byte for byte is unchanged, whatever filters would make of it."""
        if not now or _mode(now) != self._was[path].mode:
            return True
        digest = hashlib.new(self._checkout.repo.object_format, b"blob %d\0" % now.st_size)
        for chunk in fitness.chunks(self._files, path, now):
            digest.update(chunk)
        return digest.hexdigest() != self._was[path].oid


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

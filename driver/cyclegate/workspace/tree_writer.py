"""Checks a tree out into a folder, writing only what differs from the tree that was there."""

import hashlib
import os
import shutil
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from cyclegate.errors import SetupError
from cyclegate.files import remove
from cyclegate.git import checkout, trees
from cyclegate.git.command import Git, GitFailed, nul_terminated
from cyclegate.git.repository import Repository
from cyclegate.trust.changes import (
    FILE,
    FOLDER,
    PROGRAM,
    SUBMODULE,
    Entry,
    Oid,
    decode_path,
    encode_path,
    folders_above,
)
from cyclegate.workspace.disk import host_path, join
from cyclegate.workspace.gitdirs import GitDirs, History, tags
from cyclegate.workspace.objects import Objects

# The layout of an index: its header, and the offsets of the fields in a record.
_SIGNATURE = b"DIRC\0\0\0\2"
_HEADER = 12
_MODE = slice(24, 28)
_OID = 40
_MAX_NAME_LENGTH = 0xFFF


class CheckoutState(NamedTuple):
    """What a checkout contains: all that is needed to update it to another tree."""

    tree: Oid
    fingerprint: str
    pins: dict[str, Oid]
    """The commit of each submodule."""
    submodules: "dict[str, CheckoutState]"


class Checkout:
    """The files of one repository: the owner's, at the path ``""``, or a submodule."""

    def __init__(self, repo: Repository, home: Path, path: str = "") -> None:
        self.repo = repo
        self.path = path
        self.files = Path(os.fsdecode(host_path(home / "files", path)))
        self.scratch = home / "scratch"
        self.modules: dict[str, Checkout] = {}
        self.written: set[str] = set()
        """What ``check_out`` wrote or removed, from the top. A folder includes its contents."""
        self._home = home
        self._key = hashlib.sha256(encode_path(path)).hexdigest()[:16]
        self._dirs = GitDirs(repo)
        self.git = self._dirs.write_private(home / "git" / self._key)
        self._index = Index(self.git.folder / "whole", repo.object_format)
        self.small_index = Index(self.git.folder / "small", repo.object_format)

    def at(self, work_tree: Path) -> Git:
        """The driver's git, with this folder as its work tree."""
        return Git(work_tree, self.git.env).using(GIT_WORK_TREE=work_tree)

    def with_submodules(self) -> Iterator["Checkout"]:
        yield self
        for module in self.modules.values():
            yield from module.with_submodules()

    def check_out(
        self, tree: Oid, before: CheckoutState | None, missing: Collection[str]
    ) -> CheckoutState:
        """Check a tree out. ``missing`` lists the files of ``before`` that are missing."""
        fingerprint = self._dirs.fingerprint
        try:
            pins = None
            if before and before.fingerprint == fingerprint:
                pins = self._update(before, tree, missing)
            if pins is None:
                before, pins = None, self._write_all(tree)
        except GitFailed as error:
            raise SetupError(self._explain(tree, error.stderr)) from None
        submodules = self._check_out_modules(tree, pins, before, missing) if pins else {}
        self.state = CheckoutState(tree, fingerprint, pins, submodules)
        return self.state

    def add_throwaway_git(
        self, history: History, stack: ExitStack, *, has_overlay: bool
    ) -> list[Path]:
        """Give commands a ``.git`` here and in each submodule. Return the host paths it needs."""
        self.objects = Objects(self.repo, self.git, history, self.scratch / self._key, stack)
        self.objects.add_work(trees.tree_of(self.repo.git, self.state.tree))
        # Under an overlay no command has written to the last one, so it is only brought up to date.
        remove(self.files / (".git/index" if has_overlay else ".git"))
        self.write_throwaway_git(self.files / ".git", history)
        (os.link if has_overlay else shutil.copyfile)(self._index.path, self.files / ".git/index")
        needed = list(self.objects.folders)
        for module in self.modules.values():
            pin = module.state.tree
            pinned = History(pin, tags(module.repo.git, pin))
            needed += module.add_throwaway_git(pinned, stack, has_overlay=has_overlay)
        return needed

    def write_throwaway_git(self, folder: Path, history: History) -> None:
        """Write all of a ``.git`` but its index."""
        self._dirs.write_throwaway(folder, history, self.objects.folders)

    def write_index(self, path: Path, staged: Oid) -> None:
        """Write a new index that holds a tree."""
        changes = trees.changes(self.repo.git, self.state.tree, staged)
        self._index.copy_to(path, {change.path: change.new for change in changes})

    def _write_all(self, tree: Oid) -> dict[str, Oid]:
        remove(self.files)
        remove(self._index.path)
        self.files.mkdir(parents=True)
        self._index.git(self.at(self.files)).run("read-tree", "--reset", "-u", tree)
        self._index.record_lengths()
        self.written.add(self.path)
        return _pins(self._index.entries())

    def _update(
        self, before: CheckoutState, tree: Oid, missing: Collection[str]
    ) -> dict[str, Oid] | None:
        """Apply the difference. Return the submodules' pins, or None to check everything out."""
        try:
            changes = trees.changes(self.git, before.tree, tree)
        except GitFailed:  # The old tree may have been collected since.
            return None
        changed = {change.path for change in changes}
        if any(path.rpartition("/")[2] == ".gitattributes" for path in changed):
            return None
        wanted = {change.path: change.new for change in changes if change.new}
        if own := [path for path in missing if before.pins.keys().isdisjoint(folders_above(path))]:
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
            remove(host_path(self.files, path))
        for folder in sorted({up for path in paths for up in folders_above(path)}, reverse=True):
            with suppress(OSError):  # Only empty folders are removed.
                os.rmdir(host_path(self.files, folder))

    def _write(self, entries: Mapping[str, Entry]) -> None:
        git = self.at(self.files)
        self.small_index.import_untrusted(git, entries)
        if refused := entries.keys() - self.small_index.entries().keys():
            raise GitFailed("update-index", f"invalid path '{min(refused)}'")
        if entries:
            self.small_index.git(git).run("checkout-index", "--all", "--force", "--index")

    def _check_out_modules(
        self,
        tree: Oid,
        pins: Mapping[str, Oid],
        before: CheckoutState | None,
        missing: Collection[str],
    ) -> dict[str, CheckoutState]:
        repos = checkout.initialised_submodules(self.repo, self.git, tree, pins)
        submodules = {}
        for path, pin in pins.items():
            was = before.submodules.get(path) if before and before.pins.get(path) == pin else None
            if path in repos:
                module = Checkout(repos[path], self._home, join(self.path, path))
                module._require_commit(pin)
                inside = [each[len(path) + 1 :] for each in missing if each.startswith(f"{path}/")]
                submodules[path] = module.check_out(
                    pin, was if module.files.is_dir() else None, inside
                )
                self.modules[path] = module
            elif was or not os.path.isdir(host_path(self.files, path)):
                remove(host_path(self.files, path))
                os.makedirs(host_path(self.files, path))
                self.written.add(join(self.path, path))
        return submodules

    def _require_commit(self, pin: Oid) -> None:
        if self.git.attempt("cat-file", "-e", f"{pin}^{{commit}}").status:
            raise SetupError(
                f"The submodule {self.path} can't be checked out: your copy of it lacks the pinned "
                f"commit {pin}. Run `git submodule update --recursive`, or fetch it there."
            )

    def _explain(self, tree: Oid, stderr: str) -> str:
        if "lfs" in stderr:
            advice = "Install Git LFS, then run `git lfs install` and `git lfs fetch`."
        elif "filter" in stderr:
            advice = "Install that filter's program, or correct its entry in git's config."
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
    """Whether both are regular files, in which case git replaces the old one itself."""
    return new is not None and {old.mode, new.mode} <= {FILE, PROGRAM}


def _pins(entries: Mapping[str, Entry]) -> dict[str, Oid]:
    return {path: entry.oid for path, entry in entries.items() if entry.mode == SUBMODULE}


class Index:
    """An index file in git's version 2 format.

    Git takes as long to change one entry of an index as to change them all. So git is only given a
    small index of the changed paths, whose entries are then spliced into the full index that
    commands see. No verdict depends on the full one.
    """

    def __init__(self, path: Path, object_format: str) -> None:
        self.path = path
        self._format = object_format
        self._oid_end = _OID + hashlib.new(object_format).digest_size
        self._name = self._oid_end + 2
        # Records vary in length. Keeping their lengths lets bisection find one.
        self._lengths = path.with_suffix(".lengths")

    def git(self, git: Git) -> Git:
        return git.using(GIT_INDEX_FILE=self.path)

    def start(self, entries: Mapping[str, Entry]) -> None:
        """Replace the index with one that has only these entries, whose paths git has accepted."""
        records = [self._record(path, entries[path]) for path in sorted(entries, key=encode_path)]
        self._write(self.path, records, len(records))

    def import_untrusted(self, git: Git, entries: Mapping[str, Entry]) -> None:
        """Like ``start``, but through git, which leaves out paths such as ``.git/config``."""
        self.path.unlink(missing_ok=True)
        if entries:
            lines = (f"{mode} {oid}\t{path}" for path, (mode, oid) in entries.items())
            self.git(git).run("update-index", "-z", "--index-info", stdin=nul_terminated(lines))

    def entries(self) -> dict[str, Entry]:
        return {
            path: Entry(f"{int.from_bytes(record[_MODE]):o}", record[_OID : self._oid_end].hex())
            for path, record in self.records()
        }

    def records(self) -> Iterator[tuple[str, bytes]]:
        data = self.path.read_bytes() if self.path.exists() else b""
        start = _HEADER
        for _ in range(int.from_bytes(data[len(_SIGNATURE) : _HEADER])):
            name = self._name_at(data, start)
            end = start + (self._name + len(name) + 8) // 8 * 8
            yield decode_path(name), data[start:end]
            start = end

    def record_lengths(self) -> None:
        """Make an index that git wrote ready for ``splice``."""
        self._lengths.write_bytes(array("I", (len(record) for _, record in self.records())))

    def splice(self, removed: Iterable[str], added: "Index") -> None:
        """Remove some paths and insert the entries of another index, without running git."""
        parts, lengths = self._edited(dict.fromkeys(removed, b"") | dict(added.records()))
        self._write(self.path, parts, len(lengths))
        self._lengths.write_bytes(lengths)

    def copy_to(self, path: Path, edits: Mapping[str, Entry | None]) -> None:
        """Write a copy in which these entries are set, or removed if they are None."""
        records = {name: self._record(name, new) if new else b"" for name, new in edits.items()}
        parts, lengths = self._edited(records)
        self._write(path, parts, len(lengths))

    def _edited(self, edits: Mapping[str, bytes]) -> "tuple[list[bytes | memoryview], array[int]]":
        """Return the records with some replaced, and their lengths. An empty record is removed."""
        data = self.path.read_bytes()
        view = memoryview(data)
        old = array("I", self._lengths.read_bytes())
        starts = list(accumulate(old, initial=_HEADER))
        parts: list[bytes | memoryview] = []
        lengths, done = array("I"), 0
        for name, record in sorted((encode_path(path), record) for path, record in edits.items()):
            at = bisect_left(starts, name, done, len(old), key=lambda s: self._name_at(data, s))
            parts += view[starts[done] : starts[at]], record
            lengths += old[done:at]
            if record:
                lengths.append(len(record))
            replaced = at < len(old) and self._name_at(data, starts[at]) == name
            done = at + 1 if replaced else at
        parts.append(view[starts[done] : starts[-1]])
        lengths += old[done:]
        return parts, lengths

    def _record(self, path: str, entry: Entry) -> bytes:
        """An entry's record, without the file's status, so that git compares the content."""
        name = encode_path(path)
        start = bytes(_MODE.start) + int(entry.mode, 8).to_bytes(4)
        flags = min(len(name), _MAX_NAME_LENGTH).to_bytes(2)
        record = start.ljust(_OID, b"\0") + bytes.fromhex(entry.oid) + flags + name
        return record + bytes(8 - len(record) % 8)

    def _write(self, path: Path, records: Iterable[bytes | memoryview], count: int) -> None:
        checksum = hashlib.new(self._format)
        # In place, which is several times quicker. A checkout that a kill interrupts isn't reused.
        with path.open("r+b" if path.exists() else "xb") as file:
            for part in (_SIGNATURE, count.to_bytes(4), *records):
                checksum.update(part)
                file.write(part)
            file.write(checksum.digest())
            file.truncate()

    def _name_at(self, data: bytes, start: int) -> bytes:
        return data[start + self._name : data.index(0, start + self._name)]

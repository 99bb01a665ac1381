"""A checkout that commands run in: reports what they changed, and snapshots it as a tree."""

import errno
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.config.policy import Head
from cyclegate.errors import SetupError
from cyclegate.files import remove
from cyclegate.git import trees
from cyclegate.sandbox.job import Overlay, View
from cyclegate.trust.changes import Entry, Oid, decode_path, encode_path, folders_above
from cyclegate.workspace import disk, rescue, snapshot
from cyclegate.workspace.disk import Candidates, Inventory, Reader, host_path, join
from cyclegate.workspace.gitdirs import HOME, History
from cyclegate.workspace.snapshot import Comparison, InvalidSnapshot
from cyclegate.workspace.tree_writer import Checkout


class Snapshot(NamedTuple):
    tree: Oid
    ignored: tuple[str, ...]
    """Some of the new files that were left out, those that look like source first."""


class WorkingCopy:
    """An open checkout. Its shares, and its ``outputs`` from the store, never count as work."""

    def __init__(
        self,
        checkout: Checkout,
        view: View,
        inventory: Inventory,
        history: History,
        outputs: Collection[str],
    ) -> None:
        self.view = view
        self._history = history
        self._checkout = checkout
        self._inventory = inventory
        self._tree = checkout.state.tree
        self._git_view: tuple[Head, Oid] = "base", self._tree
        # A file that a snapshot added leaves no trace if it is later removed, so remember it.
        self._snapshotted: dict[str, Entry | None] = {}
        self._work_edits: dict[str, Entry | None] = {}
        with_submodules = list(checkout.with_submodules())
        self._modules = {
            join(each.path, path) for each in with_submodules for path in each.state.pins
        }
        git_folders = (join(each.path, ".git") for each in with_submodules)
        self._skip = {*view.share, *outputs, *git_folders}

    @property
    def work(self) -> Oid:
        """The tree of the last snapshot, without the files that ``disown`` left out."""
        if self._work_edits == self._snapshotted:
            return self._tree
        return trees.edit(self._checkout.repo.git, self._checkout.state.tree, self._work_edits)

    @property
    def files(self) -> rescue.Files:
        """Where commands' writes go, and how to read them."""
        overlay = self.view.overlay
        return rescue.Files(
            folder=bytes(overlay.upper if overlay else self.view.files),
            is_overlay=overlay is not None,
            skipped=tuple(map(encode_path, self._skip)),
        )

    def with_files(self, files: rescue.Files, folder: Path) -> "WorkingCopy":
        """Return a working copy of what another one of the same tree left, now in ``folder``."""
        if files.is_overlay:
            view = replace(self.view, overlay=Overlay(folder, folder))
        else:
            view = replace(self.view, files=folder)
        skipped = list(map(decode_path, files.skipped))
        return WorkingCopy(self._checkout, view, self._inventory, self._history, skipped)

    def disown(self) -> None:
        """Exclude the changes so far from ``work``, because a preparation made them."""
        self._work_edits.clear()

    def set_git_view(self, head: Head, *, reset: bool) -> None:
        """Make git show the work as staged on the base, or as a commit on it.

        With ``reset``, everything that the builder did to ``.git`` is undone too, such as moving a
        branch. Otherwise only HEAD and the index are replaced.
        """
        git, base, work = self._checkout.repo.git, self._history.base, self.work
        if (head, work) == self._git_view:
            return
        top = self.view.overlay.upper if self.view.overlay else self.view.files
        folder, is_new_work = top / ".git", work != self._git_view[1]
        with Reader(top, [HOME]) as files:
            if not files.enter(".git"):
                remove(folder)
                folder.mkdir()
            folder.chmod(0o755)
            if reset and is_new_work:
                for path, _ in files.children(".git"):
                    remove(files.host_path(path))
                self._checkout.write_throwaway_git(folder, self._history)
        is_commit = head == "work" and work != trees.tree_of(git, base)
        commit = trees.commit(git, work, [base], "The work\n") if is_commit else base
        self._checkout.objects.add_work(work, commit)
        for name in ("HEAD", "index", "index.lock"):
            remove(folder / name)
        (folder / "HEAD").write_text(f"{commit}\n")
        self._checkout.write_index(folder / "index", work)
        self._git_view = head, work

    def remove_untracked(self, is_unwanted: Callable[[str], bool]) -> None:
        """Remove some of the files that commands have added, even if git ignores them."""
        top = self.view.overlay.upper if self.view.overlay else self.view.files
        folders, found = [""], []
        with Reader(top, self._skip) as files:
            for folder in folders:
                for path, status in files.children(folder):
                    if disk.is_folder(status):
                        folders.append(path)
                    elif is_unwanted(path):
                        found.append(path)
        tracked = trees.entries(self._checkout.repo.git, self._tree, found)
        for path in set(found).difference(tracked):
            remove(host_path(top, path))

    def modified(self) -> list[str]:
        """The tracked paths that differ from the last snapshot, or else from the checkout."""
        with self._read_changes() as (files, _, found):
            touched = self._touched(found)
            # These could take minutes to read.
            huge = {
                path
                for path, now in self._resized(files, found).items()
                if now and now.st_size > limits.FILE_BYTES
            }
            own = self._compare(files, touched - huge).changed()
            return sorted({*own, *huge, *self._changed_in_modules(files, touched - huge)})

    def snapshot(self, secrets: Sequence[str] = ()) -> Snapshot:
        """Store the files as ``git add -A`` would, or raise ``InvalidSnapshot``."""
        secrets = [secret for secret in secrets if secret]
        try:
            with self._read_changes() as (files, lower, found):
                new, ignored = self._split_new(files, lower, found)
                edits = self._store(files, found, new, secrets)
        except InvalidSnapshot as error:
            paths = (snapshot.mask(path, secrets) for path in error.paths)
            raise InvalidSnapshot(snapshot.mask(error.message, secrets), paths) from None
        if edits:
            self._tree = trees.edit(self._checkout.repo.git, self._tree, edits)
            self._work_edits.update(edits.items() - self._snapshotted.items())
            self._snapshotted |= edits
        return Snapshot(self._tree, tuple(snapshot.mask(path, secrets) for path in ignored))

    def _split_new(
        self, files: Reader, lower: Reader, found: Candidates
    ) -> tuple[dict[str, os.stat_result], list[str]]:
        """The new files to keep, and a sample of the rest."""
        touched = self._touched(found)
        tracked = {path for path in touched if self._snapshotted.get(path, True)}
        # A file that one snapshot saw deleted is new if it comes back.
        new = [*found.new, *(touched - tracked)]

        def locate(path: str) -> Reader:
            return files if path in touched or files.stat(path) else lower

        rules = Path(tempfile.mkdtemp(dir=self._checkout.scratch))
        ignores = snapshot.IgnoreFilter(self._checkout.at(rules), files, locate, tracked)
        ignores.add(new)
        # Importing from a submodule writes these, whether or not it ignores them.
        caches = {
            path for path in ignores.kept if self._in_module(path) and snapshot.is_cache(path)
        }
        kept = {path: now for path, now in ignores.kept.items() if path not in caches}
        return kept, snapshot.sample_ignored(files, {*ignores.ignored, *caches}, tracked)

    def _store(
        self,
        files: Reader,
        found: Candidates,
        new: Mapping[str, os.stat_result],
        secrets: Sequence[str],
    ) -> dict[str, Entry | None]:
        """Validate and store the changes. Return the new entries, with None for a deletion."""
        snapshot.validate_size({**self._resized(files, found), **new})
        touched = self._touched(found)
        snapshot.reject(
            [*self._changed_in_modules(files, touched), *filter(self._in_module, new)],
            "it edits a submodule",
            "Make that change in the submodule's own repository.",
        )
        comparison = self._compare(files, touched, new)
        changed = {**comparison.raw_changes, **new}
        try:
            snapshot.validate(files, changed, secrets)
        except InvalidSnapshot:
            # A filter may show that the file is unchanged. Filters are slow, so they run only now.
            changed = {**comparison.changed(), **new}
            snapshot.validate(files, changed, secrets)
        present = [path for path, now in changed.items() if now]
        return {**dict.fromkeys(changed), **comparison.store(present)}

    def _compare(
        self, files: Reader, touched: Collection[str], new: Collection[str] = ()
    ) -> Comparison:
        own = [path for path in touched if not self._in_module(path)]
        return Comparison(self._checkout, self._tree, files, own, new)

    def _changed_in_modules(self, files: Reader, touched: Collection[str]) -> Iterator[str]:
        for module in list(self._checkout.with_submodules())[1:]:
            prefix = f"{module.path}/"
            inside = [path.removeprefix(prefix) for path in touched if path.startswith(prefix)]
            if not files.enter(module.path):
                yield from (prefix + path for path in inside)
                continue
            with Reader(Path(os.fsdecode(host_path(files.root, module.path)))) as there:
                changed = Comparison(module, module.state.tree, there, inside).changed()
            yield from (prefix + path for path in changed)

    def _in_module(self, path: str) -> bool:
        return bool(self._modules) and not self._modules.isdisjoint([*folders_above(path), path])

    def _touched(self, found: Candidates) -> set[str]:
        return found.touched.keys() | self._snapshotted.keys()

    def _resized(self, files: Reader, found: Candidates) -> dict[str, os.stat_result | None]:
        """The files that are known to have changed without being read."""
        sizes = {p: size for p, size in found.touched.items() if p not in self._snapshotted}
        now = {path: files.stat(path) for path in sizes}
        resized = {path: it for path, it in now.items() if not it or it.st_size != sizes[path]}
        # Whatever a snapshot stored was within the limit.
        stored = {path: files.stat(path) for path, entry in self._snapshotted.items() if entry}
        huge = {p: it for p, it in stored.items() if it and it.st_size > limits.FILE_BYTES}
        return resized | huge

    @contextmanager
    def _read_changes(self) -> Iterator[tuple[Reader, Reader, Candidates]]:
        """Yield a reader for touched files, a reader for the rest, and the candidates."""
        overlay = self.view.overlay
        root = overlay.upper if overlay else self.view.files
        try:
            with Reader(root, self._skip) as files, Reader(self.view.files, self._skip) as lower:
                if overlay:
                    found = disk.overlay_candidates(files, lower)
                else:
                    found = disk.inventory_candidates(files, self._inventory)
                # Without its folders, a workspace would look unchanged.
                if not (files.enter("") and lower.enter("") and self._checkout.scratch.is_dir()):
                    raise FileNotFoundError(errno.ENOENT, "it was deleted while in use")
                yield files, lower, self._without_shares(found)
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                path = os.fsdecode(error.filename).removeprefix(f"{root}/")
                snapshot.reject([f"{path[:200]}…"], "a path is too long", "Shorten it.")
            raise SetupError(
                f"The workspace {self.view.files} can't be read: {error.strerror}. Run again."
            ) from None

    def _without_shares(self, found: Candidates) -> Candidates:
        below = tuple(f"{path}/" for path in self.view.share)
        touched = {p: size for p, size in found.touched.items() if not f"{p}/".startswith(below)}
        return Candidates(touched, found.new)

"""Runs ``setup`` once for each content of its inputs, and ``cache`` once for each base.

Each runs in a workspace of its own, and its outputs are then moved to the ``store``. No other
command ever runs there, so the work can't affect what later workspaces are given, except through
the inputs of ``setup``, which are part of the key. A base can be a draft that is never approved, so
its cache is kept apart, and no other is seeded from it.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

from msgspec import Struct

from cyclegate.config import commands, limits
from cyclegate.config.patterns import fixed_folder, matches, matches_any
from cyclegate.config.policy import Cache, Preparation, Setup, WorkspaceSettings
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.sandbox.environment import absolute_search_path
from cyclegate.sandbox.level import Sandbox
from cyclegate.trust.changes import FILE, PROGRAM, Entry, Oid
from cyclegate.workspace import shares
from cyclegate.workspace.disk import Reader, host_path, is_folder, parent
from cyclegate.workspace.gitdirs import HOME, History
from cyclegate.workspace.pool import Provisions, open_workspace
from cyclegate.workspace.store import Store, Stored
from cyclegate.workspace.working_copy import WorkingCopy


class Environments(Struct, frozen=True):
    """Provides a workspace's packages and caches, and holds them until ``stack`` is closed."""

    repo: Repository
    settings: WorkspaceSettings
    sandbox: Sandbox
    history: History
    variables: Mapping[str, str]
    """The passed variables that aren't secrets. They may change what a command installs."""
    prepare: Callable[[WorkingCopy, Oid, str, Preparation], None]
    """Runs a named preparation in a checkout of a tree, and raises SetupError if it fails."""
    stack: ExitStack
    is_on_draft: bool

    def provisions(self, tree: Oid) -> Provisions:
        """The shares and stored outputs for a workspace of this tree."""
        provided = self._packages(tree)
        if not (cache := self.settings.cache):
            return provided
        changes = trees.changes(self.repo.git, self.history.base, tree)
        # Build tools compare modification times, which don't show a new link or submodule.
        if any(each.new and each.new.mode not in (FILE, PROGRAM) for each in changes):
            return provided
        newer = tuple(each.path for each in changes if each.new)
        return provided._replace(stored=(*provided.stored, self._cache_outputs(cache)), newer=newer)

    @property
    def _is_mounted(self) -> bool:
        return self.sandbox.level == "bubblewrap"

    def _packages(self, tree: Oid) -> Provisions:
        setup = self.settings.setup
        return Provisions(
            share=shares.usable_shares(self.repo, self.settings, self.history.base, tree),
            stored=(self._setup_outputs(setup, tree),) if setup and setup.inputs else (),
            home=_home_outputs(self.settings.outputs),
            mounted=self._is_mounted,
        )

    def rerun_setup(self, tree: Oid) -> None:
        """Run ``setup`` for a tree, and keep nothing. It shows whether that works right now."""
        setup = self.settings.setup
        assert setup
        if setup.inputs:
            tree = _filter_tree(self.repo.git, tree, setup.inputs)
            workspace = self._inputs_workspace(setup, tree)
        else:
            provided = self._packages(tree)
            workspace = open_workspace(self.repo, tree, self.history, provided, kind="fill")
        with workspace as copy:
            self.prepare(copy, tree, "setup", setup)

    def _setup_outputs(self, setup: Setup, tree: Oid) -> Stored:
        inputs = _filter_tree(self.repo.git, tree, setup.inputs)
        workspace = partial(self._inputs_workspace, setup, inputs)
        return self._find_or_fill("setup", self._family("setup", setup), setup, inputs, workspace)

    def _inputs_workspace(self, setup: Setup, inputs: Oid) -> AbstractContextManager[WorkingCopy]:
        # Its outputs reach every builder, so it must not find sealed files in git's objects.
        commit = trees.commit(self.repo.git, inputs, [], "The inputs of setup")
        history = History(commit, is_isolated=True)
        provided = Provisions(home=_home_outputs(setup.outputs), mounted=self._is_mounted)
        return open_workspace(self.repo, inputs, history, provided, kind="fill")

    def _cache_outputs(self, cache: Cache) -> Stored:
        tree = trees.tree_of(self.repo.git, self.history.base)

        def workspace() -> AbstractContextManager[WorkingCopy]:
            provided, store = self._packages(tree), Store(self.repo)
            # Every file of a new checkout is newer than the last cache, so none looks up to date.
            for key in store.keys(self._family("cache", cache))[:1]:
                last = store.hold(key, self.stack)
                if last and last.size < limits.CACHE_SEED_BYTES:
                    provided = provided._replace(stored=(*provided.stored, last))
            return open_workspace(self.repo, tree, self.history, provided, kind="fill")

        family = self._family("draft" if self.is_on_draft else "cache", cache)
        return self._find_or_fill("cache", family, cache, tree, workspace)

    def _find_or_fill(
        self,
        name: str,
        family: str,
        table: Setup | Cache,
        tree: Oid,
        workspace: Callable[[], AbstractContextManager[WorkingCopy]],
    ) -> Stored:
        """Return the outputs of a command on a tree. It is run only if the store lacks them."""
        store, key = Store(self.repo), f"{family}-{tree}"
        if found := store.hold(key, self.stack):
            return found
        with store.fill_lock(key):
            if found := store.hold(key, self.stack):
                return found
            with workspace() as copy:
                if name == "cache" and (setup := self.settings.setup) and not setup.inputs:
                    self.prepare(copy, tree, "setup", setup)
                self.prepare(copy, tree, name, table)
                files = copy.view.files
                made = files.with_name("made")
                paths = _move_outputs(files, table.outputs, made / "files")
                return store.add(key, made, paths, files, self.stack)

    def _family(self, name: str, table: Setup | Cache) -> str:
        """A name for everything, apart from the tree, that a command's outputs depend on."""
        path = os.pathsep.join(absolute_search_path({}))
        found = (shutil.which(words[0], path=path) for words in commands.calls(table.run))
        programs = [
            (os.path.realpath(each), os.stat(each).st_mtime_ns)
            for each in found
            if each and os.path.isabs(each)
        ]
        settings = (table.run, table.outputs, self.settings.env, sorted(self.variables.items()))
        facts = ascii((settings, programs, self.sandbox.level, str(self.repo.root)))
        return f"{name}-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"


def _home_outputs(outputs: Sequence[str]) -> tuple[str, ...]:
    return tuple(path.removeprefix("~/") for path in outputs if path.startswith("~/"))


def _filter_tree(git: Git, tree: Oid, patterns: Sequence[str]) -> Oid:
    """The part of a tree that matches the patterns. Git narrows the search, for speed."""
    empty = trees.empty_tree(git)
    folders = [fixed_folder(pattern) or "." for pattern in patterns]
    fields = git.without_index().fields(
        *("diff-tree", "-r", "-z", "--no-renames", "--no-abbrev"),
        *("--ignore-submodules=none", empty, tree, "--", *folders),
    )
    found = {
        path: Entry(*line.split()[1:4:2])
        for line, path in zip(fields[::2], fields[1::2], strict=True)
        if matches_any(patterns, path)
    }
    return trees.edit(git, empty, found)


def _move_outputs(files: Path, outputs: Sequence[str], to: Path) -> list[str]:
    """Move the outermost paths that match into another folder, and return them."""
    patterns = [re.sub(r"^~/", f"{HOME}/", each) for each in outputs]
    folders, paths = [""], []
    with Reader(files) as reader:
        for folder in folders:
            for path, found in reader.children(folder):
                is_home = path.startswith(".git/")
                if any(matches(p, path) for p in patterns if p.startswith(".git/") == is_home):
                    paths.append(path)
                elif is_folder(found):
                    folders.append(path)
    to.mkdir(parents=True)
    for path in paths:
        os.makedirs(host_path(to, parent(path)), exist_ok=True)
        os.rename(host_path(files, path), host_path(to, path))
    return paths

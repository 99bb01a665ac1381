"""The one store of earlier runs, which saves runs of the owner's test suite.

An entry is found by a *key*: a value that declares what the entry depends on. The machine's
programs and packages take longer to look at, so their *stamp* is stored in the entry, and compared
only once that is found. Losing an entry only costs a run. There are two kinds:

- A *recent* run was made since the driver began on this cycle. It is evidence either way.
- A *kept* entry is a file in the state folder, which no sandbox can reach. Something that its key
  misses may have changed since, so it can clear work, but is never held against it.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from cyclegate import __version__
from cyclegate.config import limits
from cyclegate.config.policy import WorkspaceSettings
from cyclegate.engine.checking import Check, Checked
from cyclegate.git import trees
from cyclegate.git.repository import Repository
from cyclegate.sandbox.environment import scrubbed
from cyclegate.state_files import Kind, StateFile, read_state, write_state
from cyclegate.trust.changes import Oid
from cyclegate.workspace import changed_paths
from cyclegate.workspace.workspace import Task, WorkspaceFactory


class Key(Struct, frozen=True, kw_only=True):
    """The base of every key. Two keys are the same if they print the same."""

    version: str = __version__

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(self).encode()).hexdigest()


class RunKey(Key, frozen=True, kw_only=True):
    """Everything that one run of a check depends on, apart from what ``Outside`` stamps."""

    tree: Oid
    task: Task
    label: str
    """Tells a further run apart from the first."""
    settings: WorkspaceSettings
    variables: list[tuple[str, str]]
    sandbox: str
    is_on_worker: bool
    base: Oid | None
    changed: list[str] | None
    """``base`` and ``changed`` describe the work. They are None unless the check uses them."""

    @property
    def holds_for_any_change(self) -> bool:
        return self.base is None and self.changed is None

    @property
    def is_repeatable(self) -> bool:
        """Whether the run used only packages that can be stamped: none fetched, none a worker's."""
        setup = self.settings.setup
        fetches_each_time = setup is not None and not setup.inputs and bool(setup.network)
        return not (fetches_each_time or self.is_on_worker)


def key_of_run(
    factory: WorkspaceFactory, check: Check, tree: Oid, label: str, *, has_workers: bool
) -> RunKey:
    task, settings = check.task, factory.settings
    passed = list(task.pass_env)
    for preparation in settings.preparations:
        passed += preparation.pass_env
    variables = scrubbed(factory.passed(passed), home="", tmp="", own="")
    uses_base = check.uses(changed_paths.BASE, factory, tree)
    uses_changed = check.uses(changed_paths.CHANGED, factory, tree)
    return RunKey(
        tree=trees.tree_of(factory.repo.git, tree),
        task=task,
        label=label,
        settings=settings,
        variables=sorted(variables.items()),
        sandbox=factory.sandbox.level,
        is_on_worker=check.parallel and has_workers,
        base=factory.base if uses_base else None,
        changed=sorted(factory.changed) if uses_changed else None,
    )


class Runs:
    """The store. Each instance has recent runs of its own, and all share the kept entries."""

    def __init__(self, repo: Repository) -> None:
        self._folder: Path = repo.state / "runs"
        self._recent: dict[str, tuple[Checked, str | None]] = {}

    def recent(self, key: RunKey) -> tuple[Checked, str | None] | None:
        """Return a recent run, and the stamp that it was added with."""
        return self._recent.get(key.digest)

    def add_recent(self, key: RunKey, checked: Checked, stamp: str | None = None) -> None:
        self._recent[key.digest] = checked, stamp

    def kept(self, key: Key, kind: type[Kind]) -> Kind:
        """Return the kept entry for a key. If there is none, its fields have their defaults."""
        return read_state(self._folder / key.digest, kind)

    def keep(self, key: Key, entry: StateFile) -> None:
        """Write an entry if the disk allows, and delete the oldest ones beyond the limits."""
        with suppress(OSError):
            write_state(self._folder / key.digest, entry)
            files = {file: file.stat() for file in self._folder.iterdir()}
            newest_first = sorted(files, key=lambda file: files[file].st_mtime, reverse=True)
            total = 0
            for number, file in enumerate(newest_first):
                total += files[file].st_size
                if number >= limits.RUNS_KEPT or total > limits.RUNS_KEPT_BYTES:
                    file.unlink()

    def discard(self, key: Key) -> None:
        with suppress(OSError):
            (self._folder / key.digest).unlink()

"""A pool of workspace slots, each of which keeps its checkout for the next user.

With overlays, commands never write to a slot's checkout. Without them, whatever they touched is
restored when the slot is next used. A slot has a record only while it is idle, so if its user is
killed it starts again in a new folder, whose name an orphaned command can't know.
"""

import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.files import remove, write_atomically
from cyclegate.git import trees
from cyclegate.git.repository import Repository, state_home
from cyclegate.locks import first_free
from cyclegate.sandbox.job import Overlay, View
from cyclegate.sandbox.toolchains import blocking_parent
from cyclegate.state_files import boot_id
from cyclegate.text import listed
from cyclegate.trust.changes import FOLDER, Oid, folders_above
from cyclegate.workspace import copies, disk, rescue
from cyclegate.workspace.disk import Reader, host_path, join
from cyclegate.workspace.gitdirs import HOME, History
from cyclegate.workspace.store import Stored
from cyclegate.workspace.tree_writer import Checkout, CheckoutState
from cyclegate.workspace.working_copy import WorkingCopy

# Records are pickled, so raise this whenever a class in one is moved, renamed or changed.
_FORMAT = 2


class _Record(NamedTuple):
    """What an idle slot contains."""

    home: Path
    state: CheckoutState | None
    inventory: disk.Inventory


class Provisions(NamedTuple):
    """What a workspace is given in addition to its tree."""

    share: tuple[str, ...] = ()
    stored: tuple[Stored, ...] = ()
    home: tuple[str, ...] = ()
    """The folders of a command's home that last as long as the workspace."""
    newer: tuple[str, ...] = ()
    """The tracked files that a build tool must find newer than the stored outputs."""
    mounted: bool = False
    """Whether commands see the workspace at the owner's path."""


Kind = Literal["overlaid", "reused", "fill"]
"""A ``fill`` workspace makes outputs for the store. It has no overlay, and is never reused."""


@contextmanager
def open_workspace(
    repo: Repository, tree: Oid, history: History, provided: Provisions, *, kind: Kind
) -> Iterator[WorkingCopy]:
    """A checkout of exactly ``tree``, with a throw-away ``.git`` whose HEAD is the base."""
    overlays = kind == "overlaid"
    outputs = [path for stored in provided.stored for path in stored.paths]
    _require_untracked(repo, tree, outputs)
    with ExitStack() as stack:
        try:
            slot, kept = stack.enter_context(_free_slot(repo, kind))
            checkout, record = _check_out(repo, tree, _take_record(repo, slot), overlays)
            stack.callback(_release, slot, record if kept else None)
            view = _make_view(checkout, history, provided, overlays, stack)
            if not overlays:
                _copy_outputs(checkout.files, provided, stack)
            if not overlays and (view.copies or outputs):
                disk.await_clock_tick(record.home / "clock")
            for path in provided.newer:
                os.utime(host_path(checkout.files, path))
            for name in provided.home:
                top = view.overlay.upper if view.overlay else view.files
                (top / HOME / name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(
                f"A workspace can't be made in {repo.state}: {error.strerror}. "
                "Free some space there, or set CYCLEGATE_HOME to another folder."
            ) from None
        yield WorkingCopy(checkout, view, record.inventory, history, outputs)


def _require_untracked(repo: Repository, tree: Oid, outputs: list[str]) -> None:
    """Refuse an output that would hide a tracked path, or be written through a tracked link."""
    above = {folder for path in outputs for folder in folders_above(path)}
    found = trees.entries(repo.git, tree, {*outputs, *above}) if outputs else {}
    if tracked := sorted(p for p, entry in found.items() if p in outputs or entry.mode != FOLDER):
        raise SetupError(
            f"A workspace can't be made: git tracks {listed(tracked)}, where the policy's "
            "`outputs` belong. Stop tracking it, or correct `outputs`."
        )


@contextmanager
def _free_slot(repo: Repository, kind: Kind) -> Iterator[tuple[Path, bool]]:
    """Lock a slot. Yield its folder, and whether its checkout is kept afterwards."""
    # The folder has the repository's code and every command's output, so others may not enter.
    repo.state.mkdir(parents=True, exist_ok=True)
    repo.state.chmod(0o700)
    # The lock isn't in the state folder, as deleting that would admit a second holder.
    with first_free(repo.locks, f"workspace-{kind}") as number:
        is_kept = kind != "fill" and number < limits.WORKSPACES_KEPT
        yield repo.state / "workspaces" / f"{kind}-{number}", is_kept


def _take_record(repo: Repository, slot: Path) -> _Record:
    """Read and delete a slot's record. If it has no valid one, empty the slot."""
    path = slot / "record"
    with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
        path.unlink()
        if file.readline() == _record_header():
            record: _Record = pickle.load(file)
            if all((record.home / name).is_dir() for name in ("files", "git")):
                return record
    rescue.move_out_of(repo, slot)
    remove(slot)
    slot.mkdir(parents=True)
    return _Record(Path(tempfile.mkdtemp(dir=slot, prefix="")), None, {})


def _release(slot: Path, record: _Record | None) -> None:
    with suppress(OSError):  # A slot without a record only costs a fresh checkout.
        if record is None:
            remove(slot)
        else:
            remove(record.home / "scratch")
            write_atomically(slot / "record", _record_header() + pickle.dumps(record))


def _record_header() -> bytes:
    """A record is valid only under the same umask, and until a reboot, which may lose writes."""
    facts = [f"format {_FORMAT}", boot_id()]
    with suppress(OSError):
        status = Path("/proc/self/status").read_text(errors="replace").splitlines()
        facts += (line for line in status if line.startswith("Umask:"))
    return f"{' '.join(facts)}\n".encode()


def _check_out(
    repo: Repository, tree: Oid, record: _Record, overlays: bool
) -> tuple[Checkout, _Record]:
    home, before, inventory = record
    missing: list[str] = []
    if before and not overlays:
        with Reader(home / "files") as files:
            is_intact = disk.is_intact(files, inventory, "")
        if is_intact:
            missing = _remove_changes(home / "files", inventory)
        else:
            before = None
    checkout = Checkout(repo, home)
    state = checkout.check_out(tree, before, missing)
    if not overlays:
        with_submodules = list(checkout.with_submodules())
        written = {path for each in with_submodules for path in each.written}.union(missing)
        with Reader(checkout.files, {join(each.path, ".git") for each in with_submodules}) as files:
            inventory = disk.take_inventory(files, inventory, written)
        disk.await_clock_tick(home / "clock")
    return checkout, _Record(home, state, inventory)


def _remove_changes(root: Path, inventory: disk.Inventory) -> list[str]:
    """Remove whatever commands touched. Return the files to restore."""
    with Reader(root) as files:
        found = disk.inventory_candidates(files, inventory)
    # New things go first, since one may be a link where a folder was.
    for path in [*found.new, *found.touched]:
        remove(host_path(root, path))
    return list(found.touched)


def _make_view(
    checkout: Checkout, history: History, provided: Provisions, overlays: bool, stack: ExitStack
) -> View:
    checkout.scratch.mkdir()
    root, hidden = checkout.repo.root, (checkout.repo.common, state_home())
    overlay, copied = None, {}
    if overlays:
        beneath = tuple(stored.files for stored in provided.stored)
        overlay = Overlay(checkout.scratch / "upper", checkout.scratch / "work", beneath)
        overlay.upper.mkdir()
        overlay.work.mkdir()
    else:
        copied = copies.copy_shares(
            root, provided.share, checkout.files.with_name("shares"), hidden
        )
    home = (root if provided.mounted else checkout.files) / HOME
    return View(
        files=checkout.files,
        owner=root,
        overlay=overlay,
        share=provided.share,
        copies=copied,
        home={name: home / name for name in provided.home},
        read=tuple(checkout.add_throwaway_git(history, stack, has_overlay=overlays)),
        hidden=hidden,
    )


def _copy_outputs(files: Path, provided: Provisions, stack: ExitStack) -> None:
    """Put a copy of each output in the workspace, and on exit keep it for the slot's next user."""
    for stored in provided.stored:
        move = copies.Move(os.fsencode(stored.origin), bytes(files.resolve()))
        for path in stored.paths:
            source = Path(os.fsdecode(host_path(stored.files, path)))
            copy = copies.refresh(
                source, files.with_name("outputs"), path, None if provided.mounted else move
            )
            os.makedirs(host_path(files, disk.parent(path)), exist_ok=True)
            remove(host_path(files, path))
            os.rename(copy, host_path(files, path))
            stack.callback(_return_copy, files, path, copy)


def _return_copy(files: Path, path: str, copy: Path) -> None:
    with suppress(OSError):  # Then it is copied again.
        if not blocking_parent(path, str(files)):
            os.rename(host_path(files, path), copy)

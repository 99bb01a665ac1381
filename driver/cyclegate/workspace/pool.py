"""A pool of workspace slots, each of which keeps its checkout for the next user.

With overlays, commands never write to a slot's checkout. Without them, whatever they touched is
restored when the slot is next used. A slot has a record only while it is idle, so if its user is
killed it starts afresh, in a new folder that an orphaned command can't know.
"""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.files import remove, write_whole
from cyclegate.git.repository import Repository, state_home
from cyclegate.locks import first_free
from cyclegate.sandbox.job import Overlay, View
from cyclegate.state_files import boot_id
from cyclegate.trust.changes import Oid
from cyclegate.workspace import disk
from cyclegate.workspace.disk import Reader, host_path, join
from cyclegate.workspace.tree_writer import Checkout, CheckoutState
from cyclegate.workspace.working_copy import WorkingCopy

# Records are pickled, so raise this whenever a class in one is moved, renamed or changed.
_FORMAT = 2


class _Record(NamedTuple):
    """What an idle slot contains."""

    home: Path
    placed: CheckoutState | None
    inventory: disk.Inventory


@contextmanager
def open_workspace(
    repo: Repository, tree: Oid, base: Oid, *, share: tuple[str, ...], overlays: bool
) -> Iterator[WorkingCopy]:
    """A checkout of exactly ``tree``, with a throw-away ``.git`` whose HEAD is ``base``."""
    with ExitStack() as stack:
        try:
            slot, kept = stack.enter_context(_free_slot(repo, "overlaid" if overlays else "reused"))
            checkout, record = _check_out(repo, tree, _take_record(slot), overlays)
            stack.callback(_release, slot, record if kept else None)
            view = _view(checkout, base, share, overlays)
        except OSError as error:
            raise SetupError(
                f"A workspace can't be made in {repo.state}: {error.strerror}. "
                "Free some space there, or set CYCLEGATE_HOME to another folder."
            ) from None
        yield WorkingCopy(checkout, view, record.inventory)


@contextmanager
def _free_slot(repo: Repository, kind: str) -> Iterator[tuple[Path, bool]]:
    """A slot, and whether it is one of those that keep their checkout."""
    # The lock isn't in the state folder, as deleting that would admit a second holder.
    with first_free(repo.locks, f"workspace-{kind}") as number:
        yield repo.state / "workspaces" / f"{kind}-{number}", number < limits.WORKSPACES_KEPT


def _take_record(slot: Path) -> _Record:
    """Read and delete a slot's record. If it has no valid one, empty the slot."""
    path = slot / "record"
    with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
        path.unlink()
        if file.readline() == _record_header():
            record: _Record = pickle.load(file)
            if all((record.home / name).is_dir() for name in ("files", "git")):
                return record
    remove(slot)
    slot.mkdir(parents=True)
    return _Record(Path(tempfile.mkdtemp(dir=slot, prefix="")), None, {})


def _release(slot: Path, record: _Record | None) -> None:
    with suppress(OSError):  # A slot without a record only costs a fresh checkout.
        if record is None:
            remove(slot)
        else:
            remove(record.home / "scratch")
            write_whole(slot / "record", _record_header() + pickle.dumps(record))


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
    lost = [] if overlays or not before else _remove_changes(home / "files", inventory)
    checkout = Checkout(repo, home)
    placed = checkout.place(tree, None if lost is None else before, lost or [])
    if not overlays:
        with_submodules = list(checkout.with_submodules())
        written = {path for each in with_submodules for path in each.written}.union(lost or [])
        with Reader(checkout.files, {join(each.path, ".git") for each in with_submodules}) as files:
            inventory = disk.take_inventory(files, inventory, written)
        disk.await_clock_tick(home / "clock")
    return checkout, _Record(home, placed, inventory)


def _remove_changes(root: Path, inventory: disk.Inventory) -> list[str] | None:
    """Remove whatever commands touched. Return the files to restore, or None for all of them."""
    with Reader(root) as files:
        if not disk.is_intact(files, inventory, ""):
            return None
        found = disk.against_inventory(files, inventory)
    # New things go first, since one may be a link where a folder was.
    for path in [*found.new, *found.touched]:
        remove(host_path(root, path))
    return list(found.touched)


def _view(checkout: Checkout, base: Oid, share: tuple[str, ...], overlays: bool) -> View:
    checkout.scratch.mkdir()
    overlay = Overlay(checkout.scratch / "upper", checkout.scratch / "work") if overlays else None
    if overlay:
        overlay.upper.mkdir()
        overlay.work.mkdir()
    needed = checkout.add_throwaway_git(base, checkout.scratch / "links", protected=overlays)
    return View(
        files=checkout.files,
        owner=checkout.repo.root,
        overlay=overlay,
        share=share,
        read=tuple(needed),
        hidden=(checkout.repo.common, state_home()),
    )

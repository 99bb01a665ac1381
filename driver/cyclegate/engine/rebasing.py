"""What happens to checked work when its branch moves.

A draft that waits for the owner is only merged onto the new tip, to see that its digest still
holds. Approved work is *rebased*: it keeps the results of its run in the workspace, and is verified
once more on the tree that will land. Whatever can't take one of these short ways is *replayed* from
the baseline, and the ordinary steps then find and report what is wrong with it.
"""

from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from cyclegate.engine import building, digests, records, steps, waiting
from cyclegate.engine.context import CycleContext
from cyclegate.errors import CyclegateError
from cyclegate.lifecycle import events as ev
from cyclegate.trust.changes import Oid, folders_above
from cyclegate.trust.reasons import Delay, Refusal

_OBSTACLES = (Refusal, Delay, CyclegateError, OSError)
_READ_THE_TREE = ("run", "upsert")
"""The kinds of record whose addition may depend on any file."""


def still_applies(context: CycleContext, tip: Oid) -> bool:
    """Whether a waiting draft merges onto the tip and keeps its digest. No check is run."""
    with suppress(*_OBSTACLES):
        if _is_untouched(context, tip) or _digest_on(context, tip) == context.status.last_digest:
            waiting.note_merge(context.project, context.status, tip)
            return True
    return False


def rebase(context: CycleContext, base: Oid) -> ev.Event:
    """Move approved work onto a new base, and check its bounds under that base's policy."""
    with suppress(*_OBSTACLES):
        merged = _merged(context, base)
        if steps.bound(merged) == ev.Bound() and digests.is_approved(merged):
            return ev.Rebase(base=base, work=merged.work)
    return replay(context)


def replay(context: CycleContext) -> ev.Event:
    """Go back to the baseline, and keep the work."""
    context.project.rules(context.tip())  # A broken policy must not cost the draft.
    return ev.Replay()


def _merged(context: CycleContext, base: Oid) -> CycleContext:
    """Return the context with its work on another base. Raises Refusal if they conflict."""
    start = steps.with_frozen_files(replace(context, base=base))
    moved = context.at(structs.replace(context.status, base=base, start=start))
    return moved.at(structs.replace(moved.status, work=building.rebase(moved, context.work)))


def _digest_on(context: CycleContext, base: Oid) -> str:
    merged = _merged(context, base)
    _, additions = records.apply_records(merged)
    return digests.digest(merged.at(structs.replace(merged.status, additions=additions)))


def _is_untouched(context: CycleContext, tip: Oid) -> bool:
    """Whether the branch has left alone every file that the draft's digest depends on.

    This is the usual case, and unlike a merge it writes no objects.
    """
    status = context.status
    if any(addition.kind in _READ_THE_TREE for addition in status.additions):
        return False
    ours = {
        *(change.path for change in context.work_changes),
        *(status.registration.file.path, *status.frozen_paths),
        *(addition.path for addition in status.additions),
        context.layout.policy,
    }
    folders = {folder for path in ours for folder in folders_above(path)}
    theirs = (change.path for change in context.changes(context.base, tip))
    return all(p not in folders and ours.isdisjoint([p, *folders_above(p)]) for p in theirs)

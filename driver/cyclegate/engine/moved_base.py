"""What happens to checked work when its branch moves.

A draft that waits for the owner is only merged onto the new tip, to see that its digest still
holds. Approved work is *rebased*: it keeps the results of its run in the workspace, and is verified
once more on the tree that will land. If neither shortcut applies, the work is *replayed* from the
baseline, and the ordinary steps then find and report whatever is wrong with it.
"""

from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from cyclegate.engine import building, digests, records, steps, waiting, writer
from cyclegate.engine.context import CycleContext
from cyclegate.errors import CyclegateError
from cyclegate.lifecycle import events as ev
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Delay, Refusal

_OBSTACLES = (Refusal, Delay, CyclegateError, OSError)
_READ_THE_TREE = ("run", "upsert")
"""The kinds of record whose addition may depend on any file."""


def still_merges(context: CycleContext, tip: Oid) -> bool:
    """Whether a waiting draft merges onto the tip and keeps its digest. No check is run."""
    with suppress(*_OBSTACLES):
        if _is_untouched(context, tip) or _digest_on(context, tip) == context.status.last_digest:
            waiting.remember_merge(context.project, context.status, tip)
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
    if any(record.run for record in context.cycle.records):
        writer.require_own(context.project, context.status)  # This comes before its admission.
    merged = _merged(context, base)
    _, additions = records.apply_records(merged)
    return digests.digest(merged.at(structs.replace(merged.status, additions=additions)))


def _is_untouched(context: CycleContext, tip: Oid) -> bool:
    """Whether the branch has left alone every file that the draft's digest depends on.

    This is the usual case, and unlike a merge it writes no objects.
    """
    if any(addition.kind in _READ_THE_TREE for addition in context.status.additions):
        return False
    ours = context.declared_paths | {context.layout.policy}
    theirs = {change.path for change in context.changes(context.base, tip)}
    return not waiting.paths_overlap(ours, theirs)

"""What happens to checked work when its branch moves.

A draft that waits for the owner is only merged onto the new tip, to see that its digest still
holds. Approved work is *rebased*: it keeps the results of its run in the workspace, and is verified
once more on the tree that will land. If neither shortcut applies, the work is *replayed* from the
baseline, and the ordinary steps then find and report whatever is wrong with it.
"""

from contextlib import suppress

from cyclegate.engine import digests, fixers, records, stacks, steps, waiting, writer
from cyclegate.engine.context import CycleContext
from cyclegate.errors import CyclegateError
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.values import replace
from cyclegate.trust.changes import Oid, paths_overlap
from cyclegate.trust.reasons import Delay, Refusal

_OBSTACLES = (Refusal, Delay, CyclegateError, OSError)
_READ_THE_TREE = ("run", "upsert")
"""The kinds of record whose addition may depend on any file."""


def still_merges(context: CycleContext, tip: Oid) -> bool:
    """Whether a waiting draft merges onto the tip and keeps its digest. No check is run."""
    status = context.status
    with suppress(*_OBSTACLES):
        if _keeps_draft(context, tip):
            waiting.remember_merge(context.project, status, tip)
            return True
    return False


def _keeps_draft(context: CycleContext, tip: Oid) -> bool:
    project, status = context.project, context.status
    if project.remote(status.branch) and not status.evidence.has_passed_alone:
        return False  # It is from before [forge], and a pull request can be merged as it is.
    if status.registration.on and stacks.footing_of(project, status).step:
        # Its draft contains the step under it, and mustn't go on showing an earlier version.
        return stacks.stands_on(project, status, tip)
    return _is_untouched(context, tip) or _digest_on(context, tip) == status.decision.last_digest


def rebase(context: CycleContext, base: Oid) -> ev.Event:
    """Move approved work onto a new base, and check its bounds under that base's policy."""
    status = context.status
    assert status.approval
    with suppress(*_OBSTACLES):
        terms = context.terms.moved_to(base)
        work = terms.rebased(context.work)
        steps.require_in_bounds(terms, work)
        additions, last_digest = status.evidence.additions, status.decision.last_digest
        content = digests.content_of(terms, work, additions, last_digest)
        if not fixers.are_due(terms, work) and content.digest() == status.approval.digest:
            return ev.Rebase(base=base, work=work)
    return replay(context)


def replay(context: CycleContext) -> ev.Event:
    """Go back to the baseline, and keep the work."""
    context.project.rules(context.tip())  # A broken policy must not cost the draft.
    return ev.Replay()


def _digest_on(context: CycleContext, base: Oid) -> str:
    if any(record.run for record in context.terms.cycle.records):
        writer.require_own(context.project, context.status)  # This comes before its admission.
    terms, decision = context.terms.moved_to(base), context.status.decision
    work = terms.rebased(context.work)
    factory = replace(context, terms=terms).base(work).factory
    _, additions = records.apply_all(terms, factory, work, decision)
    return digests.content_of(terms, work, additions, decision.last_digest).digest()


def _is_untouched(context: CycleContext, tip: Oid) -> bool:
    """Whether the branch has left alone every file that the draft's digest depends on.

    This is the usual case, and unlike a merge it writes no objects.
    """
    terms, additions = context.terms, context.status.evidence.additions
    if any(addition.kind in _READ_THE_TREE for addition in additions):
        return False
    ours = terms.declared_paths(context.work, additions) | {terms.layout.policy}
    return not paths_overlap(ours, trees.changed_paths(terms.git, terms.base, tip))

"""Decides how much of a foreign cycle to keep. ``writer`` explains which cycles are foreign.

A clone without a key, such as a CI job, can't endorse its own results, so the next clone trusts
none of them. It keeps only what a key has signed, and does the rest again.
"""

from cyclegate.engine import digests, signatures, writer
from cyclegate.engine.context import CycleContext
from cyclegate.engine.messages import Message, body_of
from cyclegate.git import history, trees
from cyclegate.lifecycle import events as ev


def admit(context: CycleContext) -> None:
    """Reset a foreign cycle to its approved work or its endorsed definition, or else raise."""
    project, status = context.project, context.status
    signed = writer.endorsement(project)
    if not writer.is_endorsed(project, status, signed):
        if _is_approved(context):
            context.journal.append(ev.Replay())
        elif not writer.has_endorsed_definition(status, signed) or _has_owners_input(context):
            raise writer.Unendorsed(status)
        elif status.seq != status.opened:
            context.journal.append(ev.Replace(registration=status.registration))
    writer.adopt(project, status.id)


def _has_owners_input(context: CycleContext) -> bool:
    """Whether starting again would drop a note or an edit, or would run submitted work."""
    status = context.status
    is_submitted = status.registration.builder == "submit" and (status.carried or status.work)
    return bool(status.note or status.revision or is_submitted)


def _is_approved(context: CycleContext) -> bool:
    approval, draft = context.status.approval, context.status.draft
    if not (approval and draft and approval.digest == draft.digest):
        return False
    keys = writer.trusted_keys(context.project)
    return signatures.signer(context.id, approval, keys) is not None and is_genuine(context)


def require_publishable(context: CycleContext) -> None:
    """Raise if a foreign cycle's landed commit isn't a draft that a listed key approved."""
    status, draft = context.status, context.status.draft
    if not writer.is_foreign(context.project, status.id):
        return
    is_draft = draft and status.landed and digests.is_commit_of(context.git, status.landed, draft)
    if not (is_draft and _is_approved(context)):
        raise signatures.Unsigned(
            f"{status.id} wasn't published: a fetched log says that it was approved, but no key in "
            f"the policy has signed its change. See `cyclegate log {status.id}`."
        )


def is_genuine(context: CycleContext) -> bool:
    """Whether the draft that a review shows is the work that its digest covers.

    A forged log could show the owner one change, and get a signature for another.
    """
    git, status = context.git, context.status
    draft, work = status.draft, status.work
    if not (draft and work):
        return False
    if not history.has_all(git, [draft.base, draft.tree, work.start, work.tree]):
        return False
    base_to_start, edited, recorded = (
        {change.path for change in trees.changes(git, old, new)}
        for old, new in ((draft.base, work.start), (work.start, work.tree), (work.tree, draft.tree))
    )
    frozen = {file.path: file.entry for file in status.registration.files}
    own_files = {status.registration.file.path, context.layout.record(status.id)}
    message = Message(body_of(status), draft.trailers)
    return (
        work.start == status.start
        and base_to_start <= set(status.frozen_paths)
        and edited.isdisjoint(status.frozen_paths)
        and trees.entries(git, work.start, list(frozen)) == frozen
        and recorded <= own_files | {addition.path for addition in status.additions}
        and digests.digest(context, message, draft.union) == draft.digest
    )

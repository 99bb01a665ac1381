"""Decides how much of a foreign cycle to keep. ``writer`` explains which cycles are foreign.

A clone without a key, such as a CI job, can't endorse its own results, so the next clone trusts
none of them. It keeps only what a key has signed, and does the rest again.
"""

from cyclegate.engine import digests, provenance, signatures, writer
from cyclegate.engine.context import Journal
from cyclegate.engine.messages import Message, body_of
from cyclegate.engine.project import Project
from cyclegate.engine.terms import Terms
from cyclegate.git import history, trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.status import Status


def admit(project: Project, journal: Journal) -> None:
    """Reset a foreign cycle to its approved work or its endorsed definition, or else raise."""
    status, signed = journal.status, writer.endorsement(project)
    if not writer.is_endorsed(project, status, signed):
        if _is_approved(project, status):
            journal.append(ev.Replay())
        elif not writer.has_endorsed_definition(status, signed) or _has_owners_input(status):
            raise writer.Unendorsed(status)
        elif status.seq != status.opened:
            journal.append(ev.Replace(registration=status.registration))
    provenance.adopt(project, status.id)


def _has_owners_input(status: Status) -> bool:
    """Whether starting again would drop a note or an edit, or would run submitted work."""
    has_work = status.candidates.carried or status.latest
    is_submitted = status.registration.builder == "submit" and has_work
    return bool(status.decision.note or status.decision.revision or is_submitted)


def _is_approved(project: Project, status: Status) -> bool:
    approval, draft = status.approval, status.draft
    if not (approval and draft and approval.digest == draft.digest):
        return False
    signer = signatures.signer(status.id, approval, writer.trusted_keys(project))
    return signer is not None and is_genuine(project, status)


def require_publishable(project: Project, status: Status) -> None:
    """Raise if a foreign cycle's landed commit isn't a draft that a listed key approved."""
    if not provenance.is_foreign(project, status.id):
        return
    draft, landed = status.draft, status.landing.commit
    is_draft = draft and landed and digests.is_commit_of(project.git, landed, draft)
    if not (is_draft and _is_approved(project, status)):
        raise signatures.Unsigned(
            f"{status.id} wasn't published: a fetched log says that it was approved, but no key in "
            f"the policy has signed its change. See `cyclegate log {status.id}`."
        )


def is_genuine(project: Project, status: Status) -> bool:
    """Whether the draft that a review shows is the work that its digest covers.

    A forged log could show the owner one change, and get a signature for another.
    """
    git, terms, draft = project.git, Terms.of(project, status), status.draft
    if not (draft and status.latest):
        return False
    work, additions = status.latest.work, status.evidence.additions
    if not history.has_all(git, [draft.base, draft.tree, work.start, work.tree]):
        return False
    frozen_paths = set(status.definition.frozen_paths)
    frozen = {file.path: file.entry for file in status.registration.files}
    by_the_driver = {status.registration.file.path, terms.layout.record(status.id)}
    by_the_driver.update(addition.path for addition in additions)
    message = Message(body_of(status.definition), draft.trailers)
    return (
        work.start == terms.start
        and trees.changed_paths(git, draft.base, work.start) <= frozen_paths
        and trees.entries(git, work.start, list(frozen)) == frozen
        and trees.changed_paths(git, work.tree, draft.tree) <= by_the_driver
        and digests.Content(terms, work, additions, message, draft.union).digest() == draft.digest
    )

"""Revising a cycle's draft under the same id, and undoing a revision.

A revision is one event in the log. It voids any approval and grants fresh attempts, and the next
run puts the result through the bounds and the checks like any other work.
"""

from pathlib import Path

from msgspec.structs import replace

from cyclegate.backlog.submission import apply_patch
from cyclegate.engine import admission, provenance
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused, SetupError
from cyclegate.git import history, trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.candidates import Version
from cyclegate.lifecycle.log import timeline
from cyclegate.lifecycle.states import REVISABLE, State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.review import comments, outbox
from cyclegate.review.decisions import clean_note, decide
from cyclegate.review.edits import with_edit_placed
from cyclegate.text import listed, unix_lines
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code
from cyclegate.trust.trailers import citations


def revise(
    project: Project,
    cycle_id: str,
    *,
    note: str | None = None,
    commit: str | None = None,
    patch: Path | bytes | None = None,
    message: str | None = None,
    digest: str | None = None,
) -> Status:
    """Revise a cycle's last draft, and return its new status.

    ``note`` asks the builder to continue from the draft. ``commit`` or ``patch`` is the owner's own
    edit on top of the draft, and ``message`` replaces the commit message. They can be combined, and
    they add to a revision that is in progress. If none is given, the note is made from the comments
    on the cycle's pull request. With ``digest``, only that draft is revised.
    """
    status = project.log.read()[cycle_id]
    version = draft_to_revise(project, status, digest)
    note, message = _clean_text(note, "note"), _clean_text(message, "message")
    if status.landing.pull and (note, commit, patch, message) == (None,) * 4:
        note = comments.as_note(project, status)
    if note and status.registration.builder == "submit":
        raise WrongState(
            f"{status.id} has no builder to give a note to. Revise it with --commit or --patch."
        )
    edited = _apply_edit(project, status, version, commit, patch)
    if not (note or message or edited):
        raise BadInput("Say what to revise: --note, --commit, --patch or --message.", code="usage")
    if project.log.is_followed():
        tree = edited.tree if edited else None
        return outbox.add(project, status, "revise", note=note, message=message, tree=tree)
    revision = build_revision(status, version.work, edited, note)
    return log_revision(project, status, ev.Revise(revision=revision, message=message))


def build_revision(
    status: Status, work: ev.Work, edited: ev.Work | None, note: str | None
) -> ev.Revision:
    """Return the revision to log, with the notes and the edit of any that is in progress."""
    new = ev.Revision(work=edited or work, note=note, is_edited=bool(edited))
    earlier = status.decision.revision
    if earlier is None or earlier.is_other:
        return new
    if status.state is State.FAILED:  # Its notes have had their attempts.
        return new if edited else replace(earlier, note=note, is_automatic=False)
    notes = "\n".join(dict.fromkeys(filter(None, [earlier.note, note])))
    return replace(new if edited else earlier, note=notes or None, is_automatic=False)


def take_other_fix(project: Project, cycle_id: str) -> Status:
    """Replace the draft's work with the second agent's fix, which is then checked in full."""
    status = project.log.read()[cycle_id]
    draft_to_revise(project, status, None)
    opinion = status.candidates.opinion
    if not (opinion and opinion.work and history.has_all(project.git, [opinion.work.tree])):
        raise WrongState(
            f"{status.id} has no other fix. To get one for later reports, set "
            "[backlog] second_opinion."
        )
    revision = ev.Revision(work=opinion.work, is_other=True)
    return log_revision(project, status, ev.Revise(revision=revision))


def log_revision(project: Project, status: Status, event: ev.Revise) -> Status:
    """Log a revision. Revising a genuine draft from a fetched log lets this clone run it."""
    if event.revision.is_edited:
        event = with_edit_placed(project, status, event)
    quoted = comments.quoted_in(event.revision.note)
    handles = tuple(name for name in quoted if name not in status.landing.handled)
    revised = decide(project, status.id, replace(event, handles=handles), seen=status)
    is_foreign = provenance.is_foreign(project, status.id)
    if is_foreign and admission.is_genuine(project, status):
        provenance.adopt(project, status.id)
    return revised


def undo(project: Project, cycle_id: str) -> Status:
    """Go back to the draft from before the last revision or replacement. It is checked again."""
    status = project.log.read()[cycle_id]
    if not (can_undo(status) and status.decision.previous_draft):
        raise WrongState(
            f"{status.id} has no earlier draft to go back to, and a rejected one doesn't count. "
            f"See `cyclegate status {status.id}`."
        )
    _require_objects(project, status, status.decision.previous_draft)
    return decide(project, status.id, ev.Undo(), seen=status)


def can_revise(status: Status) -> bool:
    """Whether the cycle has a draft, made for its current definition, that can be revised."""
    if not (_is_changeable(status) and status.decision.last_draft):
        return False
    if status.decision.revision:  # It may have edited the frozen test.
        return True
    then, now = status.decision.last_draft.definition, status.definition
    return (then.registration, then.reproduction) == (now.registration, now.reproduction)


def can_undo(status: Status) -> bool:
    """Whether the cycle can go back to an earlier draft."""
    is_open = _is_changeable(status) and not status.landing.commit
    return is_open and status.decision.has_draft_to_restore


def _is_changeable(status: Status) -> bool:
    return (status.state in REVISABLE and not status.is_landing) or status.awaits_merge


def draft_to_revise(project: Project, status: Status, digest: str | None) -> Version:
    """Return the draft to revise. Raises if there is none, or it has another digest."""
    version = status.decision.last_draft
    if not _is_changeable(status):
        state = "landing" if status.is_landing else status.state
        raise WrongState(
            f"{status.id} is {state}, so it can't be revised. See `cyclegate status {status.id}`."
        )
    if not (version and can_revise(status)):
        raise WrongState(
            f"{status.id} has no draft to revise. Run it first. If it has failed, use "
            f"`cyclegate retry {status.id} --note TEXT`, or correct it with `register --replace`."
        )
    if digest not in (None, version.draft.digest):
        raise Refused(
            f"{status.id} wasn't revised: its draft isn't the one that you saw. "
            f"Run `cyclegate review {status.id}`.",
            code="digest-mismatch",
        )
    _require_objects(project, status, version)
    return version


def _require_objects(project: Project, status: Status, version: Version) -> None:
    if not history.has_all(project.git, version.objects):
        raise SetupError(
            f"This repository has the log of {status.id}, but not its draft. "
            "Revise it in the repository where it ran."
        )


def _clean_text(text: str | None, what: str) -> str | None:
    if text is not None and not text.strip():
        raise BadInput(f"Nothing was revised, because the {what} is empty.")
    return text and unix_lines(clean_note(text))


def _apply_edit(
    project: Project,
    status: Status,
    version: Version,
    commit: str | None,
    patch: Path | bytes | None,
) -> ev.Work | None:
    """Return the draft's work with the owner's edit, or None if no edit is given."""
    if commit is not None and patch is not None:
        raise BadInput("Give only one of --commit and --patch.", code="usage")
    if commit is not None:
        old, new = _commit_trees(project, status, version.draft, commit)
    elif patch is not None:
        old = version.draft.tree
        new = apply_patch(project, old, patch, "the draft")
    else:
        return None
    # A draft's tree also holds the records, which the driver writes again on top of the work.
    tree, conflicts = trees.merge(project.git, old, new, version.work.tree)
    if conflicts:
        raise Refused(
            f"Nothing was revised: your edit changes what the driver writes, in "
            f"{listed(conflicts)}. Leave that out, or correct it with `register --replace`.",
            code=Code.OUT_OF_BOUNDS,
        )
    if tree == version.work.tree:
        raise Refused(
            "Nothing was revised: your edit leaves the draft as it is.", code=Code.NO_CHANGE
        )
    return ev.Work(version.work.start, tree)


def _commit_trees(
    project: Project, status: Status, draft: ev.Draft, revision: str
) -> tuple[Oid, Oid]:
    """Return the tree of the draft that a commit was made on, and the commit's own tree."""
    repo = project.repo
    if not (commit := repo.resolve(f"{revision}^{{commit}}")):
        raise BadInput(f"--commit: {revision!r} isn't a commit.")
    [found] = history.commits(project.git, "-1", commit)
    cited = {citation.cycle for citation in citations(found.message)}
    # Since the owner checked the draft out, the driver may have recreated it on a newer base.
    drafts = (each.draft for each in timeline(project.git, status) if isinstance(each, ev.Drafted))
    for each in reversed([each for each in drafts if each.digest == draft.digest]):
        is_amended = found.parents == (each.base,) and status.id in cited
        if is_amended or repo.is_ancestor(each.commit, commit):
            return each.tree, found.tree
    raise BadInput(
        f"--commit: {revision} wasn't made on top of the draft. Run "
        f"`git switch --detach {draft.commit[:12]}`, commit your edit there, and give that commit."
    )

"""Computes the digest of a cycle's work. ``trust/digests.py`` has the encoding.

A digest covers each edit with three lines around it. In a file that the policy's ``landing.union``
lists, it covers only the added lines, so that it survives other cycles' additions.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cyclegate.config.patterns import matches_any
from cyclegate.engine.messages import Message, body_of
from cyclegate.git import diffs, history, trees, union
from cyclegate.git.command import Git
from cyclegate.lifecycle import events as ev
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid
from cyclegate.trust.digests import approval_digest, with_added_lines

if TYPE_CHECKING:  # An idle tick loads this module.
    from cyclegate.engine.context import CycleContext


def digest(
    context: CycleContext, message: Message | None = None, union_files: Sequence[str] | None = None
) -> str:
    """Compute the digest that an approval of this work would name.

    An audit passes the ``message`` and the ``union_files`` that the log records for the draft.
    """
    registration, test = context.status.registration, context.status.reproduction
    return approval_digest(
        cycle_id=context.id,
        branch=registration.branch,
        cycle_text=registration.text,
        frozen=[(file.path, file.entry) for file in (registration.file, *registration.files)],
        message=(message or message_of(context)).digested,
        additions=context.status.additions,
        change=fingerprint(context, union_of(context) if union_files is None else union_files),
        reproduction=test.paths if test else (),
    )


def is_approved(context: CycleContext) -> bool:
    """Whether the work, as the context has it, is the change that the owner approved."""
    approval = context.status.approval
    return approval is not None and approval.digest == digest(context)


def is_commit_of(git: Git, commit: Oid, draft: ev.Draft) -> bool:
    """Whether a commit has the draft's tree and parent."""
    return history.look_up(git, [f"{commit}^{{tree}}", f"{commit}^"]) == [draft.tree, draft.base]


def union_of(context: CycleContext) -> tuple[str, ...]:
    """Return the files in which the work's digest covers only the added lines."""
    patterns = context.policy.landing.union
    listed = [change for change in context.work_changes if matches_any(patterns, change.path)]
    paths = tuple(union.additions(context.git, listed))
    # A digest from before the policy listed these files is kept for as long as it still matches.
    return () if paths and context.status.last_digest == digest(context, None, ()) else paths


def fingerprint(context: CycleContext, union_files: Sequence[str]) -> str:
    """Hash the work's diff in a way that doesn't depend on its base."""
    git, status, tree = context.git, context.status, context.work.tree
    # A reproduction counts as part of the change, because a replay merges it like the work.
    before = status.base if status.reproduction and status.base else context.work.start
    listed = [change for change in context.work_changes if change.path in union_files]
    if added := union.additions(git, listed):
        tree = trees.edit(git, tree, {path: old for path, old, _ in listed if path in added})
    return with_added_lines(diffs.fingerprint(git, before, tree, context=3), added)


def message_of(context: CycleContext) -> Message:
    """Return the message for a new draft, with the owner's trailers and then the policy's."""
    _, own = trailers.split(context.status.message or "")
    settings = context.policy.commit
    signoff = [trailers.SIGNOFF] if settings.signoff else []
    return Message(body_of(context.status), (*own, *settings.trailers, *signoff))

"""Computes the digest of a cycle's work. ``trust/digests.py`` has the encoding.

A digest covers each edit with three lines around it. In a file that the policy's ``landing.union``
lists, it covers only the added lines, so that it survives other cycles' additions.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cyclegate.config.patterns import matches_any
from cyclegate.engine.messages import Message, body_of
from cyclegate.engine.terms import Terms
from cyclegate.git import diffs, history, trees, union
from cyclegate.git.command import Git
from cyclegate.lifecycle import events as ev
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid
from cyclegate.trust.digests import Addition, approval_digest, with_added_lines


class Content(NamedTuple):
    """Everything that an approval covers."""

    terms: Terms
    work: ev.Work
    additions: Sequence[Addition]
    message: Message
    union_files: tuple[str, ...]
    """The files in which it covers only the added lines."""

    def digest(self) -> str:
        """Compute the digest that an approval names."""
        definition = self.terms.definition
        registration, test = definition.registration, definition.reproduction
        return approval_digest(
            cycle_id=self.terms.id,
            branch=registration.branch,
            cycle_text=registration.text,
            frozen=[(file.path, file.entry) for file in (registration.file, *registration.files)],
            message=self.message.digested,
            additions=self.additions,
            change=self.fingerprint(),
            reproduction=test.paths if test else (),
            accept=registration.plan.accept if registration.plan else None,
        )

    def fingerprint(self) -> str:
        """Hash the work's diff in a way that doesn't depend on its base."""
        terms, work = self.terms, self.work
        # A reproduction counts as part of the change, because a replay merges it like the work.
        before = terms.base if terms.definition.reproduction else work.start
        listed = [change for change in terms.changes(work) if change.path in self.union_files]
        tree = work.tree
        if added := union.additions(terms.git, listed):
            tree = trees.edit(terms.git, tree, {p: old for p, old, _ in listed if p in added})
        return with_added_lines(diffs.fingerprint(terms.git, before, tree, context=3), added)


def content_of(
    terms: Terms, work: ev.Work, additions: Sequence[Addition], last_digest: str | None
) -> Content:
    """Return what an approval of this work would cover under the base's policy."""
    plain = Content(terms, work, additions, message_of(terms), ())
    patterns = terms.policy.landing.union
    listed = [change for change in terms.changes(work) if matches_any(patterns, change.path)]
    union_files = tuple(union.additions(terms.git, listed))
    # A digest from before the policy listed these files is kept for as long as it still matches.
    if not union_files or plain.digest() == last_digest:
        return plain
    return plain._replace(union_files=union_files)


def message_of(terms: Terms) -> Message:
    """Return the message for a new draft, with the owner's trailers and then the policy's."""
    _, own = trailers.split(terms.definition.message or "")
    settings = terms.policy.commit
    signoff = [trailers.SIGNOFF] if settings.signoff else []
    return Message(body_of(terms.definition), (*own, *settings.trailers, *signoff))


def is_commit_of(git: Git, commit: Oid, draft: ev.Draft) -> bool:
    """Whether a commit has the draft's tree and parent."""
    return history.look_up(git, [f"{commit}^{{tree}}", f"{commit}^"]) == [draft.tree, draft.base]

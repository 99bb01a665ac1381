"""What the owner has decided about a cycle: the approval, notes, revisions and rulings."""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.candidates import Version
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.values import Value, replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Reason
from cyclegate.trust.rulings import Ruling


class Blocked(Value, frozen=True, kw_only=True):
    """Findings that stop the cycle until the owner has ruled on them."""

    state: State
    """The state to go back to."""
    unruled: tuple[str, ...]
    """The keys of the findings that have no ruling yet."""


class Answer(Value, frozen=True, kw_only=True):
    """What an agent said when it stopped, and the owner's reply."""

    question: str
    reply: str


class Lapse(Value, frozen=True, kw_only=True):
    """An approval that didn't hold."""

    version: Version
    """The draft that was approved."""
    reason: Reason | None = None
    """Why it couldn't land. None if the work passed, but as a different change."""
    output: Oid | None = None
    """A blob with the end of the output that explains the reason."""


class Decision(Value, frozen=True, kw_only=True):
    approval: ev.Approval | None = None
    lapse: Lapse | None = None
    """The owner's last approval, if it didn't hold and they have decided nothing since."""
    last_digest: str | None = None
    """The digest that the owner may approve. Unlike the draft, it is kept during a replay."""
    note: str | None = None
    """The owner's note for the next attempt."""
    answers: tuple[Answer, ...] = ()
    is_hold_overruled: bool = False
    """Whether the owner has retried held work, so that every failure goes back to the builder."""

    last_draft: Version | None = None
    """The latest draft, which is kept whatever has happened since."""
    previous_draft: Version | None = None
    """The latest draft at the time when the owner last sent the cycle back."""
    revision: ev.Revision | None = None
    """The owner's revision, until it leads to a draft. Builds go on from its work."""
    is_owners_work: bool = False
    """Whether the owner supplied the work, so that no build may replace it before a retry."""
    edits: tuple[ev.Work, ...] = ()
    """Each edit that a person has made to a draft, oldest first. Every later build keeps them."""

    blocked: Blocked | None = None
    findings: tuple[Oid, ...] = ()
    """The blobs that hold every finding that the cycle has had."""
    rulings: tuple[Ruling, ...] = ()

    @property
    def unruled(self) -> tuple[str, ...]:
        return self.blocked.unruled if self.blocked else ()

    @property
    def has_draft_to_restore(self) -> bool:
        """Whether there is an earlier draft, other than the current one, that wasn't rejected."""
        previous = self.previous_draft
        if previous is None or previous.is_rejected:
            return False
        return previous.draft.digest != self.last_digest

    def after(self, event: ev.Event, state: State, *, is_held: bool) -> "Decision":
        """Return the decision after an event. The other arguments describe the cycle before it.

        A new draft is handled by ``drafted``, because that needs the other parts too.
        """
        match event:
            # The approval, and what voids it
            case ev.Approve():
                return replace(self, approval=event.approval, lapse=None)
            case ev.Return():
                return self._lapsed(event.reason)
            case ev.Reject():
                return self._rejected(event.note)
            case ev.Submit():
                return replace(self, approval=None, is_owners_work=False)
            case ev.Refuse() | ev.Fail() | ev.Consult():
                return self._lapsed(event.reason, event.output)._unapproved()
            case ev.Unfreeze():
                lapsed = self._lapsed(event.reason, event.output)
                return replace(lapsed._unapproved(), is_hold_overruled=False)
            case ev.Verify():
                return replace(self, is_hold_overruled=False)

            # Sending the cycle back
            case ev.Retry() if state is State.LANDED:  # Its change was reverted.
                return replace(self._restarted(), note=event.note)
            case ev.Retry():
                return self._retried(event, is_held=is_held)
            case ev.Revise():
                return self._revised(event.revision)
            case ev.Undo() if self.previous_draft:
                return replace(self._restarted(), edits=self.previous_draft.edits)
            case ev.Replace():
                return replace(self._restarted(), note=event.note)

            # Findings
            case ev.Block():
                blocked = Blocked(state=state, unruled=event.keys)
                return replace(self, blocked=blocked, findings=(*self.findings, event.findings))
            case ev.Adjudicate():
                return self._ruled(event.rulings)
            case ev.Unblock():
                return replace(self, blocked=None)
            case ev.Correct():
                by_key = {each.key: each for each in (*self.rulings, *event.rulings)}
                return replace(self._unapproved(), rulings=tuple(by_key.values()))
        return self

    def drafted(self, version: Version) -> "Decision":
        """Return the decision once there is a new draft. An approval holds for its digest only."""
        digest = version.draft.digest
        decision = self
        if self.approval and self.approval.digest != digest:
            decision = self._lapsed(None)
        return replace(
            decision,
            last_digest=digest,
            last_draft=version,
            revision=None,
            is_owners_work=False,
        )

    def _lapsed(self, reason: Reason | None, output: Oid | None = None) -> "Decision":
        """Drop the approval, if there is one, and remember why."""
        if not (self.approval and self.last_draft):
            return self
        lapse = Lapse(version=self.last_draft, reason=reason, output=output)
        return replace(self, approval=None, lapse=lapse)

    def _rejected(self, note: str) -> "Decision":
        rejected = replace(self.last_draft, is_rejected=True) if self.last_draft else None
        return replace(self, approval=None, lapse=None, note=note, last_draft=rejected)

    def _unapproved(self) -> "Decision":
        return replace(self, approval=None, last_digest=None)

    def _retried(self, event: ev.Retry, *, is_held: bool) -> "Decision":
        notes = dict.fromkeys(filter(None, (self.note, event.note)))
        retried = replace(
            self,
            note="\n".join(notes) or None,
            previous_draft=self.last_draft,
            is_owners_work=False,
            lapse=None,
        )
        if event.drops_test:
            return replace(retried._unapproved(), is_hold_overruled=False)
        if is_held:
            return replace(retried._unapproved(), is_hold_overruled=True)
        return retried

    def _revised(self, revision: ev.Revision) -> "Decision":
        last = self.last_draft
        edits = last.edits if last and not revision.is_other else ()
        if revision.is_whole:
            edits = (revision.work,)
        elif last and revision.is_edited:
            edits += (ev.Work(last.work.tree, revision.work.tree),)
        return replace(
            self._restarted(),
            revision=revision,
            note=revision.note,
            is_owners_work=not revision.note and not revision.is_automatic,
            edits=edits,
        )

    def _restarted(self) -> "Decision":
        """Return what `revise`, `register --replace` and `undo` keep: the cycle's history."""
        return Decision(
            last_draft=self.last_draft,
            previous_draft=self.last_draft,
            answers=self.answers,
            edits=self.edits,
            findings=self.findings,
            rulings=self.rulings,
        )

    def _ruled(self, rulings: tuple[Ruling, ...]) -> "Decision":
        assert self.blocked
        ruled = {ruling.key for ruling in rulings}
        unruled = tuple(key for key in self.blocked.unruled if key not in ruled)
        blocked = replace(self.blocked, unruled=unruled)
        return replace(self, blocked=blocked, rulings=(*self.rulings, *rulings))

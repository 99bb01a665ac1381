"""How far a draft has got: its place in the queue, its commit and its pull request."""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.candidates import Candidates, Version
from cyclegate.lifecycle.values import Value, replace
from cyclegate.trust.changes import Oid


class Published(Value, frozen=True, kw_only=True):
    """The cycle as it was when the commit in its pull request was published.

    That commit can be merged at any time, even while the cycle is building another.
    """

    version: Version
    candidates: Candidates
    approval: ev.Approval | None = None
    """The commit's approval. It outlasts a revision that the driver starts, but not a person's."""


class Landing(Value, frozen=True, kw_only=True):
    place: int = 0
    """The sequence number of the approval, which gives the cycle its place in the queue."""
    intended: Oid | None = None
    """The commit that a landing has begun to put on the branch."""
    commit: Oid | None = None
    """The commit that has landed."""
    earlier_commits: tuple[Oid, ...] = ()
    """The commits that it landed on its own branch before it was revised."""

    pull: ev.Pull | None = None
    published: Published | None = None
    adopted: Oid | None = None
    """A teammate's commit in the pull request, once the cycle's work has its change."""
    reverted_at: str | None = None
    """When a revert of the cycle's change was last logged."""
    handled: tuple[str, ...] = ()
    """The ids of everything on the forge that an event has acted on."""
    ignored: str | None = None
    """Why the latest command on the forge wasn't carried out, until a person decides again."""

    @property
    def is_reverted(self) -> bool:
        return self.pull is not None and self.pull.state == "reverted"

    def is_approved_by(self, event: ev.Accept) -> bool:
        """Whether an event approves the commit in the pull request.

        Its approval must be the one that the commit already had, or a maintainer's on the forge.
        """
        published, approval = self.published, event.approval
        if not (published and self.pull and self.pull.commit == event.commit):
            return False
        if approval == published.approval:
            return True
        return approval.forge is not None and approval.digest == published.version.draft.digest

    def after(self, event: ev.Event) -> "Landing":
        landing = self._moved(event)
        if event.handles:
            landing = replace(landing, handled=(*self.handled, *event.handles))
        if isinstance(event, ev.Ignore):
            landing = replace(landing, ignored=event.note)
        elif event.actor != "driver":
            landing = replace(landing, ignored=None)
        is_sent_back = isinstance(event, ev.Revise | ev.Withdraw) and event.actor != "driver"
        if is_sent_back and landing.published:
            landing = replace(landing, published=replace(landing.published, approval=None))
        return landing

    def _moved(self, event: ev.Event) -> "Landing":
        match event:
            case ev.Approve():
                return replace(self, place=event.seq)
            case ev.Intend():
                return replace(self, intended=event.commit)
            case ev.Land():
                return replace(self, commit=event.commit)
            case ev.Follow():
                return self._followed(event)
            case ev.Revise() if event.revision.is_other:  # The other fix lacks a teammate's change.
                return replace(self._taken_back(), adopted=None)
            case ev.Revise():
                return replace(self._taken_back(), adopted=event.pushed or self.adopted)
            case ev.Withdraw() | ev.Replay() if self.commit:
                return self._taken_back()
            case ev.Retry() if self.commit:  # It was reverted, so it needs a new pull request.
                return replace(self._taken_back(), pull=None)
            case ev.Undo():  # It may drop a teammate's change from the work.
                return replace(self, intended=None, adopted=None)
            case ev.Replace() | ev.Correct():
                return replace(self, intended=None)
        return self

    def _followed(self, event: ev.Follow) -> "Landing":
        landing = replace(self, pull=event.pull)
        if self.pull and self.pull.commit != event.pull.commit:
            landing = replace(landing, adopted=None)
        if event.pull.was_merged:
            landing = replace(landing, published=None)
        if event.pull.state == "reverted":
            landing = replace(landing, reverted_at=event.at)
        return landing

    def _taken_back(self) -> "Landing":
        """Return the landing of a cycle whose commit no longer counts as landed."""
        earlier = self.earlier_commits
        if self.commit:
            earlier += (self.commit,)
        return replace(self, intended=None, commit=None, earlier_commits=earlier)

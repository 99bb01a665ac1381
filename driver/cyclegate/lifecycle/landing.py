"""How far an approved draft has got: its place in the queue, its commit and its pull request."""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.values import Value, replace
from cyclegate.trust.changes import Oid


class Landing(Value, frozen=True, kw_only=True):
    place: int = 0
    """The sequence number of the approval, which gives the cycle its place in the queue."""
    intended: Oid | None = None
    """The commit that a landing has begun to put on the branch."""
    commit: Oid | None = None
    """The commit that has landed."""
    pull: ev.Pull | None = None
    earlier_commits: tuple[Oid, ...] = ()
    """The commits that it landed on its own branch before it was revised."""

    def after(self, event: ev.Event) -> "Landing":
        match event:
            case ev.Approve():
                return replace(self, place=event.seq)
            case ev.Intend():
                return replace(self, intended=event.commit)
            case ev.Land():
                return replace(self, commit=event.commit)
            case ev.Follow():
                return replace(self, pull=event.pull)
            case ev.Revise() if self.commit:
                earlier = (*self.earlier_commits, self.commit)
                return replace(self, intended=None, commit=None, earlier_commits=earlier)
            case ev.Revise() | ev.Replace() | ev.Undo() | ev.Correct():
                return replace(self, intended=None)
        return self

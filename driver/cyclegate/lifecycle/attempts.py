"""How many builds a cycle has used, and why the last one was refused."""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.candidates import Candidates
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.values import Value, replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Reason


class Refused(Value, frozen=True, kw_only=True):
    """Why work was refused, or why an approved draft couldn't land."""

    reason: Reason
    output: Oid | None = None
    """A blob with the end of the output that explains it."""


class Attempts(Value, frozen=True, kw_only=True):
    used: int = 0
    rebuilds: int = 0
    """How many attempts were given back because the branch moved."""
    total: int = 0
    """How many attempts and rounds have made new work. Unlike ``used``, it is never reset."""
    is_building: bool = False
    """Whether an attempt has been counted, and its build hasn't ended."""
    override: str | None = None
    """The owner's reason for letting the latest attempt go above the autonomy ceiling."""
    refused: Refused | None = None
    refused_trees: tuple[Oid, ...] = ()

    def after(
        self, event: ev.Event, state: State, candidates: Candidates, *, is_in_round: bool
    ) -> "Attempts":
        """The other arguments describe the cycle before the event."""
        if isinstance(event, ev.Spent | ev.Keep):  # These are logged in the middle of a build.
            return self
        ended = replace(self, is_building=False)
        match event:
            case ev.Attempt():
                return self._started(event, candidates, is_in_round=is_in_round)
            case ev.Wait(refund=True) if is_in_round:
                return replace(ended, total=self.total - 1)
            case ev.Wait(refund=True):
                return replace(ended, used=self.used - 1, total=self.total - 1)
            case ev.Refuse() | ev.Fail():
                return ended._refused(event, state, candidates)
            case ev.Round(reason=Reason() as reason):
                return replace(ended, refused=Refused(reason=reason, output=event.output))
            case ev.Return():
                return replace(ended, refused=Refused(reason=event.reason))
            case ev.Round() | ev.Conclude() | ev.Drafted() | ev.Approve():
                return replace(ended, refused=None)
            case ev.Correct():
                return replace(ended, refused_trees=())
            case ev.Retry():
                return replace(ended._reset(), refused=self.refused)
            case ev.Reproduce() | ev.Unfreeze() | ev.Revise() | ev.Replace() | ev.Undo():
                return ended._reset()
        return ended

    def _started(
        self, event: ev.Attempt, candidates: Candidates, *, is_in_round: bool
    ) -> "Attempts":
        carried, latest = candidates.carried, candidates.latest
        started = replace(self, is_building=carried is None, override=event.override)
        if is_in_round:
            return replace(started, total=self.total + 1)
        if carried and latest and latest.was_verified:  # It isn't new work.
            return replace(started, used=event.number)
        return replace(started, used=event.number, total=self.total + 1)

    def _refused(
        self, event: ev.Refuse | ev.Fail, state: State, candidates: Candidates
    ) -> "Attempts":
        after = replace(self, refused=Refused(reason=event.reason, output=event.output))
        if candidates.latest and state not in (State.REGISTERED, State.BASELINED):
            after = replace(after, refused_trees=(*self.refused_trees, candidates.latest.work.tree))
        if isinstance(event, ev.Refuse) and event.refund:
            after = replace(after, used=self.used - 1, rebuilds=self.rebuilds + 1)
        return after

    def _reset(self) -> "Attempts":
        return Attempts(total=self.total, override=self.override)

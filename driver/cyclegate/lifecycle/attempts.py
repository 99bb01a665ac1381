"""How many builds a cycle has used, and why the last one was refused."""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.candidates import Candidates, Maker
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.values import Value, replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Reason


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
    codes: tuple[Code, ...] = ()
    """Why each attempt that counted was refused."""

    # For a cycle from a report
    test_runs: int = 0
    fix_runs: int = 0
    """How often each role has run. These are never reset."""
    doubted_trees: tuple[Oid, ...] = ()
    """The tests that were sent back to their writer once, because they failed in a doubtful way."""
    returned_tests: tuple[Oid, ...] = ()
    """The frozen tests that were sent back to their writer, because a run showed a fault."""
    conflicting_tests: int = 0
    """How often the frozen test was sent back because it conflicted with the branch."""
    rewrites: int = 0
    """How often the test was written again because no fix passed it, or a builder disputed it."""

    def after(
        self,
        event: ev.Event,
        state: State,
        candidates: Candidates,
        *,
        is_in_round: bool,
        is_reproducing: bool,
    ) -> "Attempts":
        """Return the attempts after an event. The other arguments describe the cycle before it."""
        if isinstance(event, ev.Spent | ev.Keep):  # These are logged in the middle of a build.
            return self
        ended = replace(self, is_building=False)
        match event:
            case ev.Attempt():
                started = self._started(event, candidates, is_in_round=is_in_round)
                if not started.is_building:
                    return started
                if is_reproducing:
                    return replace(started, test_runs=self.test_runs + 1)
                return replace(started, fix_runs=self.fix_runs + 1)
            case ev.Wait(refund=True) if is_in_round:
                return replace(ended, total=self.total - 1)
            case ev.Wait(refund=True):
                return replace(ended, used=self.used - 1, total=self.total - 1)
            case ev.Refuse() | ev.Fail() | ev.Consult():
                return ended._refused(event, state, candidates)
            case ev.Doubt():
                return replace(
                    ended,
                    used=self.used - 1,
                    refused=Refused(reason=event.reason, output=event.output),
                    doubted_trees=(*self.doubted_trees, event.tree),
                )
            case ev.Reproduce():
                return ended._for_next_role()
            case ev.Unfreeze():
                return ended._for_next_role()._with_discarded_test(event, candidates)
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
            case ev.Revise() | ev.Replace() | ev.Undo():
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
        self, event: ev.Refuse | ev.Fail | ev.Consult, state: State, candidates: Candidates
    ) -> "Attempts":
        after = replace(self, refused=Refused(reason=event.reason, output=event.output))
        if candidates.latest and state not in (State.REGISTERED, State.BASELINED):
            after = replace(after, refused_trees=(*self.refused_trees, candidates.latest.work.tree))
        if not isinstance(event, ev.Consult) and event.refund:
            if isinstance(event, ev.Refuse) and not candidates.is_trying_kept_fix(state):
                after = replace(after, rebuilds=self.rebuilds + 1)
            return replace(after, used=self.used - 1)
        if candidates.latest and candidates.latest.maker is Maker.SECOND_AGENT:
            return after
        return replace(after, codes=(*self.codes, event.reason.code))

    def _with_discarded_test(self, event: ev.Unfreeze, candidates: Candidates) -> "Attempts":
        if event.reason is None or candidates.start is None:
            return self
        after = replace(self, refused=Refused(reason=event.reason, output=event.output))
        if event.is_rewrite:
            return replace(after, rewrites=self.rewrites + 1)
        if event.reason.code is Code.CONFLICT:
            return replace(after, conflicting_tests=self.conflicting_tests + 1)
        return replace(after, returned_tests=(*self.returned_tests, candidates.start.tree))

    def _for_next_role(self) -> "Attempts":
        """Return a fresh set of attempts, for the builder or for the test's writer."""
        return replace(
            self._reset(),
            returned_tests=self.returned_tests,
            conflicting_tests=self.conflicting_tests,
            rewrites=self.rewrites,
        )

    def _reset(self) -> "Attempts":
        return Attempts(
            total=self.total,
            override=self.override,
            test_runs=self.test_runs,
            fix_runs=self.fix_runs,
        )

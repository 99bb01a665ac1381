"""What a cycle needs next, and whether refused work gets another attempt.

Nothing else decides either. A tick calls ``next_action`` to find the cycles that have something to
do, and the driver calls it again before each step. The answer depends only on the cycle's status
and on a few facts that are cheap to read, which keeps an idle tick quick.
"""

from collections.abc import Callable
from enum import StrEnum, auto

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.recurrence import is_template
from cyclegate.lifecycle.states import PAST_THE_GATE, PINNED, WORKING, State
from cyclegate.lifecycle.status import Status
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Reason


class Action(StrEnum):
    """A step for the driver to take. ``engine.driver`` maps each one to a function."""

    BASELINE = auto()
    REPRODUCE = auto()
    FREEZE = auto()
    CONSULT = auto()
    BUILD = auto()
    BOUND = auto()
    GATE = auto()
    BUILD_ROUND = auto()
    BOUND_ROUND = auto()
    JUDGE_ROUND = auto()
    CONCLUDE = auto()
    RECORD = auto()
    STAGE = auto()
    VERIFY = auto()
    DRAFT = auto()
    LAND = auto()
    REBASE = auto()
    REPLAY = auto()
    REAFFIRM = auto()
    UNBLOCK = auto()
    WAIT_FOR_STEP = auto()
    END_WAIT = auto()


_FORWARD = {
    State.REGISTERED: Action.BASELINE,
    State.BASELINED: Action.BUILD,
    State.BUILT: Action.BOUND,
    State.BOUNDED: Action.GATE,
    State.GATED: Action.RECORD,
    State.RECORDED: Action.STAGE,
    State.STAGED: Action.VERIFY,
    State.VERIFIED: Action.DRAFT,
}
_REPRODUCING = _FORWARD | {State.BASELINED: Action.REPRODUCE, State.BUILT: Action.FREEZE}
"""The actions for a cycle from a bug report, until it has a failing test."""
_ROUND = _FORWARD | {
    State.BASELINED: Action.BUILD_ROUND,
    State.BUILT: Action.BOUND_ROUND,
    State.BOUNDED: Action.JUDGE_ROUND,
}
"""The actions for a cycle with rounds, until they end. The kept work then takes the usual ones."""


def next_action(
    status: Status,
    tip: Oid | None,
    *,
    paused: bool = False,
    must_wait: bool = False,
    still_merges: Callable[[], bool] = lambda: False,
) -> Action | None:
    """Return the cycle's next action, or None if it has nothing to do.

    ``tip`` is the tip of the target branch, or the draft of the step under the cycle. ``must_wait``
    means that this step is in the way. If ``paused``, no work may start, but an approved draft
    still lands. ``still_merges`` returns whether a draft that waits for the owner keeps its digest
    on ``tip``. That can take a merge to find out, so it is called only if the answer matters.
    """
    if must_wait and status.waits_for_step:
        return None
    if status.state is State.APPROVED:
        return Action.LAND
    if paused or is_template(status) or _awaits_submission(status):
        return None
    if must_wait and status.state in (*WORKING, State.DRAFTED):
        return Action.WAIT_FOR_STEP
    if status.state in PINNED and tip != status.base:
        if may_rebase(status):
            return Action.REBASE
        if not (status.state is State.DRAFTED and still_merges()):
            return Action.REPLAY
    if status.state is State.DRAFTED:
        if status.approval:
            return Action.REAFFIRM
        if status.delay or status.waits_for_step:
            return Action.END_WAIT
        return None
    if status.state is State.BLOCKED:
        return None if status.decision.unruled else Action.UNBLOCK
    if status.state is State.BASELINED and status.candidates.is_consulting:
        return Action.CONSULT
    if status.round:
        if status.state is State.BASELINED and status.rounds.why_over(status.registration):
            return Action.CONCLUDE
        return _ROUND.get(status.state)
    if status.definition.is_reproducing:
        return _REPRODUCING.get(status.state)
    return _FORWARD.get(status.state)


def after_refusal(
    status: Status, reason: Reason, *, max_attempts: int, free_rebuilds: int
) -> ev.Refuse | ev.Fail:
    """Return the event that sends refused work back for another build, or that fails the cycle.

    Up to ``free_rebuilds`` times, work that failed only because the branch moved gets its attempt
    back. Work that is drafted beside conflicting drafts must expect to lose to one of them.
    """
    # A new build would discard the owner's edit, or everything that the rounds kept.
    is_from_rounds = status.registration.rounds and not status.decision.revision
    if status.decision.is_owners_work or is_from_rounds:
        return ev.Fail(reason=reason)
    if status.candidates.is_trying_kept_fix(status.state):
        return ev.Refuse(reason=reason, refund=True)
    attempts = status.attempts
    was_verified = status.latest is not None and status.latest.was_verified
    is_overtaken = was_verified or reason.code is Code.CONFLICT
    if is_overtaken and attempts.used and attempts.rebuilds < free_rebuilds:
        return ev.Refuse(reason=reason, refund=True)
    if attempts.used < max_attempts:
        return ev.Refuse(reason=reason)
    return ev.Fail(reason=reason)


def may_rebase(status: Status) -> bool:
    """Whether the cycle can move to a new base without running its checks in a workspace again."""
    return status.approval is not None and status.state in PAST_THE_GATE


def _awaits_submission(status: Status) -> bool:
    has_no_build = status.registration.builder == "submit"
    return status.state is State.BASELINED and has_no_build and status.candidates.carried is None

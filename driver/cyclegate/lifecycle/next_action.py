"""What a cycle needs next.

This is the only place that decides it. A tick asks in order to find the cycles that have something
to do, and the driver asks again before each step. The answer depends only on the cycle's status
and on a few facts that are cheap to read, which keeps an idle tick quick.
"""

from enum import StrEnum, auto

from cyclegate.lifecycle.recurrence import is_template
from cyclegate.lifecycle.states import PAST_THE_GATE, PINNED, State
from cyclegate.lifecycle.status import Status
from cyclegate.trust.changes import Oid


class Action(StrEnum):
    """Each action is one function in the engine; see ``engine.driver.STEPS``."""

    BASELINE = auto()
    REPRODUCE = auto()
    FREEZE = auto()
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
"""A cycle from a report goes this way until it has a failing test."""
_ROUND = _FORWARD | {
    State.BASELINED: Action.BUILD_ROUND,
    State.BUILT: Action.BOUND_ROUND,
    State.BOUNDED: Action.JUDGE_ROUND,
}
"""A cycle with rounds goes this way until they end. What they kept then goes the usual way."""


def next_action(
    status: Status,
    tip: Oid | None,
    *,
    held: bool = False,
    stopped: bool = False,
    merges: bool = False,
) -> Action | None:
    """Return the cycle's next action, or None if it is at rest.

    ``tip`` is the tip of the target branch. ``held`` says that the cycles in ``status.waiting_for``
    are still in its way. ``stopped`` says that no new work may start, as when the loop is paused;
    a landing still finishes. ``merges`` says that a waiting draft keeps its digest on ``tip``, and
    so can go on waiting.
    """
    if status.state is State.APPROVED:
        return Action.LAND
    if stopped or held or is_template(status) or _awaits_submission(status):
        return None
    if status.state in PINNED and tip != status.base and not merges:
        return Action.REBASE if may_rebase(status) else Action.REPLAY
    if status.state is State.DRAFTED:
        if status.approval:
            return Action.REAFFIRM
        return Action.END_WAIT if status.delay else None
    if status.state is State.BLOCKED:
        return None if status.unruled else Action.UNBLOCK
    if status.round:
        is_over = status.state is State.BASELINED and status.rounds.why_over(status.registration)
        return Action.CONCLUDE if is_over else _ROUND.get(status.state)
    return (_REPRODUCING if status.is_reproducing else _FORWARD).get(status.state)


def may_rebase(status: Status) -> bool:
    """Whether the cycle can move to a new base without running its checks in a workspace again."""
    return status.approval is not None and status.state in PAST_THE_GATE


def _awaits_submission(status: Status) -> bool:
    has_no_build = status.registration.builder == "submit"
    return status.state is State.BASELINED and has_no_build and status.carried is None

"""The states of a cycle. Every allowed transition is a row of ``TABLE``; any other is an error.

The first ten rows are the normal path from registration to approval. The driver follows it
unattended as far as ``drafted``, and only the owner's approval goes further. A cycle leaves that
path in three main ways:

- The work is at fault: it returns to ``baselined`` for another attempt, or becomes ``failed``.
- The base moved: it returns to ``registered``, and the same work is checked again from the start.
  Approved work only returns to ``gated``, so that its checks run once, on the tree that will land.
- It has to wait, for a program, a budget, a failing base or another cycle: it keeps its state.

A state names what has been established so far, and each event carries everything that the next
step needs. So a driver that was killed repeats the interrupted step, and needs no recovery mode.
"""

from enum import StrEnum

from msgspec import Struct


class State(StrEnum):
    PROPOSED = "proposed"
    REGISTERED = "registered"
    BASELINED = "baselined"
    BUILT = "built"
    BOUNDED = "bounded"
    GATED = "gated"
    RECORDED = "recorded"
    STAGED = "staged"
    VERIFIED = "verified"
    DRAFTED = "drafted"
    APPROVED = "approved"
    LANDED = "landed"
    BLOCKED = "blocked"
    FAILED = "failed"
    REJECTED = "rejected"
    UNCHANGED = "unchanged"
    WITHDRAWN = "withdrawn"


def _span(first: State, last: State) -> tuple[State, ...]:
    states = list(State)
    return tuple(states[states.index(first) : states.index(last) + 1])


S = State
WORKING = _span(S.REGISTERED, S.VERIFIED)
"""The states that the driver moves through unattended."""
PINNED = _span(S.BASELINED, S.APPROVED)
"""The states in which a cycle is tied to one base commit of the target branch."""
CHECKING = _span(S.BOUNDED, S.STAGED)
"""The states in which checks run, and so in which work can be held when one of them fails."""
IN_A_ROUND = _span(S.BASELINED, S.BOUNDED)
PAST_THE_GATE = _span(S.GATED, S.APPROVED)
FINISHED = (S.LANDED, S.UNCHANGED, S.WITHDRAWN)
OPEN = tuple(state for state in State if state not in FINISHED)
REVISABLE = tuple(state for state in OPEN if state is not S.PROPOSED)
"""The states from which the owner may send a cycle back to the start, to change its draft."""
CORRECTABLE = (*WORKING, S.DRAFTED, S.APPROVED, S.FAILED)
"""The states in which a ruling has taken effect, so that changing it means checking again."""


class Relative(StrEnum):
    """A target that depends on where the cycle has come from."""

    SAME = "the same state"
    BACK = "the state before the block"


class Row(Struct, frozen=True):
    """One transition. A source of None means that the cycle doesn't exist yet."""

    sources: tuple[State | None, ...]
    step: str
    target: State | Relative
    meaning: str


# fmt: off
TABLE = (
    Row((None, S.PROPOSED), "register", S.REGISTERED, "validate and freeze"),
    Row((S.REGISTERED,), "baseline", S.BASELINED, "run the criterion without the work"),
    Row((S.BASELINED,), "build", S.BUILT, "snapshot the work as a tree"),
    Row((S.BUILT,), "bound", S.BOUNDED, "the change is in bounds, and not empty"),
    Row((S.BOUNDED,), "gate", S.GATED, "criterion and gates pass in the workspace"),
    Row((S.GATED,), "record", S.RECORDED, "apply the records"),
    Row((S.RECORDED,), "stage", S.STAGED, "stage exactly the declared paths"),
    Row((S.STAGED,), "verify", S.VERIFIED, "criterion and gates pass in a clean checkout"),
    Row((S.VERIFIED,), "draft", S.DRAFTED, "write the commit; the loop stops here"),
    Row((S.DRAFTED,), "approve", S.APPROVED, "the owner approves a digest"),

    Row((S.APPROVED,), "intend", Relative.SAME, "log the commit that is about to land"),
    Row((S.APPROVED,), "land", S.LANDED, "the branch has moved"),
    Row((S.APPROVED,), "return", S.DRAFTED, "it can't land, and nothing was written"),
    Row((S.DRAFTED,), "reaffirm", S.APPROVED, "a new draft has the digest that was approved"),
    Row((S.LANDED,), "revise", S.REGISTERED, "an unmerged pull request is revised"),
    Row((S.LANDED,), "replay", S.REGISTERED, "the step under an unmerged pull request has moved"),
    Row((S.LANDED,), "withdraw", S.WITHDRAWN, "an unmerged pull request is abandoned"),
    Row((S.LANDED,), "retry", S.REGISTERED, "a merge that was reverted is built again"),
    Row((*REVISABLE, S.WITHDRAWN), "accept", S.LANDED, "its pull request is approved or merged"),
    Row(tuple(State), "follow", Relative.SAME, "log the state of its pull request"),
    Row(tuple(State), "ignore", Relative.SAME, "a maintainer's command doesn't apply"),

    Row((None,), "propose", S.PROPOSED, "the policy doesn't pre-approve the proposal"),
    Row((S.REGISTERED, S.BASELINED), "submit", Relative.SAME, "work is submitted"),
    Row((S.BASELINED,), "attempt", Relative.SAME, "count an attempt, before its build"),
    Row((S.BUILT,), "reproduce", S.BASELINED, "the work is a failing test for a report; freeze it"),
    Row((S.BUILT,), "doubt", S.BASELINED, "that test fails in a doubtful way, so it goes back"),
    Row(WORKING[:-1], "unfreeze", S.REGISTERED, "the frozen test is at fault, or no fix passes it"),
    Row(WORKING[1:], "consult", S.BASELINED, "no attempt remains, but a second agent may try"),
    Row((S.BASELINED, S.VERIFIED), "opinion", Relative.SAME, "log the second agent's fix"),
    Row((S.BASELINED,), "keep", Relative.SAME, "keep the work of a build that was cut short"),
    Row(IN_A_ROUND, "round", S.BASELINED, "a round is kept or dropped"),
    Row((S.BASELINED,), "conclude", Relative.SAME, "the rounds end; check what they kept"),
    Row(CHECKING, "submit", S.BASELINED, "new work replaces held work"),
    Row(CHECKING, "retry", S.REGISTERED, "the owner discards held work, to build again"),
    Row(PINNED, "replay", S.REGISTERED, "the base moved; keep the work"),
    Row(PAST_THE_GATE, "rebase", S.GATED, "the base moved under approved work, which still merges"),
    Row(WORKING[1:], "refuse", S.BASELINED, "the work is at fault, and attempts remain"),
    Row(WORKING, "fail", S.FAILED, "no attempt remains, or another can't help"),
    Row((*WORKING, S.DRAFTED, S.APPROVED), "wait", Relative.SAME, "the cycle has to wait"),
    Row(tuple(State), "spend", Relative.SAME, "log an agent's cost"),
    Row((S.BUILT,), "settle", S.UNCHANGED, "a recurring cycle changed nothing"),

    Row(WORKING, "block", S.BLOCKED, "findings wait for a person"),
    Row((S.BLOCKED,), "adjudicate", Relative.SAME, "the owner rules on findings"),
    Row((S.BLOCKED,), "unblock", Relative.BACK, "every finding has a ruling"),
    Row(CORRECTABLE, "correct", S.REGISTERED, "the owner corrects a ruling; keep the work"),
    Row((S.PROPOSED, S.DRAFTED), "reject", S.REJECTED, "the owner rejects it"),
    Row((S.FAILED, S.REJECTED), "retry", S.REGISTERED, "the owner resets the attempts"),
    Row(REVISABLE, "revise", S.REGISTERED, "the owner changes the draft, or has it changed"),
    Row(OPEN, "replace", S.REGISTERED, "the owner corrects the cycle's definition"),
    Row(REVISABLE, "undo", S.REGISTERED, "the owner restores the previous draft"),
    Row(OPEN, "withdraw", S.WITHDRAWN, "the owner abandons it"),
)
# fmt: on

_TARGETS = {(source, row.step): row.target for row in TABLE for source in row.sources}


def target(state: State | None, step: str, blocked_from: State | None = None) -> State | None:
    """Return the state that a step leads to, or None if the step isn't allowed from ``state``."""
    found = _TARGETS.get((state, step))
    if isinstance(found, Relative):
        return state if found is Relative.SAME else blocked_from
    return found

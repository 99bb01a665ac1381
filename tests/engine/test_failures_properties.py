"""Good work under any sequence of faults, through the real rules and the real fold, with no I/O."""

import random

import pytest

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.fold import apply
from cyclegate.lifecycle.next_action import Action, next_action
from cyclegate.lifecycle.states import State
from cyclegate.trust.blame import Fault, fault_of
from cyclegate.trust.changes import FILE, Entry
from cyclegate.trust.reasons import Code, reason
from tests.trust.test_blame import FAIL, KILLED, PASS, junit

WHY = reason(Code.GATE_FAILED, "It failed.")
REGISTRATION = ev.Registration(
    text="", branch="main", file=ev.Frozen("c", Entry(FILE, "c")), title="", builder="script"
)
# A run with the work and one on the base, which together are no evidence against the work.
MISHAPS = [(FAIL, KILLED), (KILLED, KILLED), (junit("a"), KILLED)]
BREAKS = [
    (FAIL, FAIL),
    (junit("a"), junit("a b")),
    (junit("a its_own"), junit("a")),
    (junit("a"), junit("b", "", complete=False)),
]
WITHOUT_FIELDS = {
    Action.BOUND: ev.Bound(),
    Action.REPLAY: ev.Replay(),
    Action.REAFFIRM: ev.Reaffirm(),
    Action.END_WAIT: ev.Wait(),
}


def success(action, status, tip):
    """The event of a step that succeeds. A build from nothing would give another tree."""
    staged, results = f"work on {status.base}", (PASS.result,)
    match action:
        case Action.BASELINE:
            return ev.Baseline(base=tip, start=tip, sandbox="none")
        case Action.BUILD:
            carried = status.candidates.carried
            tree = carried.work.tree if carried else f"attempt {status.attempts.used}"
            return ev.Build(work=ev.Work(tip, tree))
        case Action.GATE:
            return ev.Gate(results=results, sandbox="none")
        case Action.RECORD:
            return ev.Record(tree=staged)
        case Action.STAGE:
            return ev.Stage(tree=staged, record="")
        case Action.VERIFY:
            return ev.Verify(tree=staged, results=results, sandbox="none")
        case Action.DRAFT:
            draft = ev.Draft("c", staged, status.base, status.latest.work.tree, "")
            return ev.Drafted(draft=draft, paths=())
        case Action.REBASE:
            return ev.Rebase(base=tip, work=ev.Work(tip, status.latest.work.tree))
    return WITHOUT_FIELDS[action]


def failure(status, work, base):
    fault = fault_of(work, base, was_verified=status.latest.was_verified)
    return ev.Refuse(reason=WHY) if fault is Fault.WORK else ev.Wait(reason=WHY, held=WHY)


def step(status, tip, trouble=None):
    """Take one step, short of landing. ``trouble`` is a fault of the machine, or a check's runs."""
    action = next_action(status, tip)
    if action is Action.LAND:
        action = Action.REBASE if tip != status.base else None
    if action is None:
        return status
    if trouble == "machine":
        return apply(status, ev.Wait(reason=WHY))
    if trouble == "merge" and action is Action.REBASE:
        return apply(status, ev.Replay())
    if isinstance(trouble, tuple) and action in (Action.GATE, Action.VERIFY):
        return apply(status, failure(status, *trouble))
    if action is Action.BUILD and not status.candidates.carried:
        status = apply(status, ev.Attempt(number=status.attempts.used + 1))
    return apply(status, success(action, status, tip))


def at_rest(status, tip):
    while (after := step(status, tip)) != status:
        status = after
    return status


@pytest.mark.parametrize("is_approved", [False, True])
def test_no_sequence_of_moves_and_faults_uses_an_attempt_or_loses_work(is_approved):
    first = at_rest(apply(None, ev.Register(registration=REGISTRATION)), "base")
    if is_approved:
        first = apply(first, ev.Approve(approval=ev.Approval(first.draft.digest, "", "")))
    held_in = set()
    for seed in range(200):
        dice, status, tip, broken = random.Random(seed), first, "base", None
        for turn in range(60):
            if dice.random() < 0.15:
                tip, broken = f"base {turn}", dice.choice([None, dice.choice(BREAKS)])
            trouble = dice.choice([None, None, "machine", "merge", dice.choice(MISHAPS)])
            status = step(status, tip, trouble if trouble == "machine" else broken or trouble)
            assert (status.attempts.used, status.approval) == (1, first.approval), seed
            assert first.latest.work.tree in status.objects, seed
            held_in |= {status.state} if status.held else set()
        status = at_rest(status, "fixed")
        assert (status.state, status.draft.digest) == (first.state, first.draft.digest), seed
    assert held_in == {State.BOUNDED, State.STAGED}

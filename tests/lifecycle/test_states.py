import functools
import random
import typing

import msgspec
import pytest

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.spending import Spend
from cyclegate.lifecycle.states import FINISHED, TABLE, State, target
from cyclegate.lifecycle.status import WrongState
from cyclegate.trust.changes import FILE, Entry
from cyclegate.trust.reasons import Code, Reason
from cyclegate.trust.verdicts import Result, Verdict

ROAD = ["baseline", "build", "bound", "gate", "record", "stage", "verify", "draft"]


@functools.cache
def required(kind):
    return [field.name for field in msgspec.structs.fields(kind) if field.required]


FILE_X = ev.Frozen("cycles/x.toml", Entry(FILE, "0"))
FIXED_VALUES = {
    "registration": ev.Registration(text="", branch="m", file=FILE_X, title="", builder="script"),
    "reason": Reason(Code.GATE_FAILED, ""),
    "spend": Spend(agent="a", seconds=1),
    "number": 1,
    **dict.fromkeys(["paths", "keys", "rulings"], ()),
}


def any_value(dice, field):
    """Ids and digests are mostly "A", so that most events agree with the earlier ones."""
    first, *others = dice.choices("AAAAAB", k=3)
    match field:
        case "work":
            return ev.Work("start", first)
        case "results":
            verdict = Verdict.PASS if first == "A" else Verdict.ERROR
            return (Result(name="criterion", verdict=verdict, exit=0, seconds=0),)
        case "draft":
            return ev.Draft("commit", first, *others, "")
        case "approval":
            return ev.Approval(first, "Owner", "owner@example.com")
        case "revision":
            return ev.Revision(work=ev.Work("start", first))
        case "pull":
            return ev.Pull(dice.choice(["open", "merged", "closed", "reverted"]), first)
    return FIXED_VALUES.get(field, first)


OF_NO_CYCLE = (ev.Pause, ev.Resume, ev.TryPlan)
KINDS = [kind for kind in typing.get_args(ev.AnyEvent) if kind not in OF_NO_CYCLE]
AT_ANY_TIME = (ev.Spent, ev.Follow, ev.Ignore)


@functools.cache
def onward(state):
    """The steps that lead towards the branch, without which few walks would get there."""
    steps = ("register", *ROAD, "approve", "reaffirm", "intend", "land", "retry", "unblock")
    legal = [step for step in steps if target(state, step, State.BUILT)]
    return [kind for kind in KINDS if kind.__struct_config__.tag in legal] or KINDS


def test_every_event_has_a_row_and_every_row_an_event():
    assert {kind.__struct_config__.tag for kind in KINDS} == {row.step for row in TABLE}


def test_random_walks_land_only_what_was_verified_and_approved():
    dice, reached, landings = random.Random(7), set(), 0
    for _ in range(200):
        ledger, taken = Ledger(), []
        for seq in range(1, 120):
            before = ledger.get("x")
            kind = dice.choice(KINDS if dice.random() < 0.3 else onward(before and before.state))
            values = {field: any_value(dice, field) for field in required(kind)}
            event = kind(cycle="x", seq=seq, **values)
            try:
                ledger.add(str(seq), event)
            except WrongState:
                assert (ledger.get("x"), ledger.seq) == (before, taken[-1].seq if taken else 0)
                continue
            if before and before.state in FINISHED and kind not in AT_ANY_TIME:
                assert kind is ev.Retry and before.landing.is_reverted
            taken.append(event)
            reached.add(ledger["x"].state)
            if kind is ev.Land:
                check_the_way_here(taken)
                landings += 1
    assert reached == set(State) and landings > 50


def check_the_way_here(taken):
    last = {event.step: event for event in taken}
    order = [last[step].seq for step in ROAD]
    assert order == sorted(order)
    assert last["draft"].draft.tree == last["verify"].tree == last["stage"].tree
    assert all(result.verdict is Verdict.PASS for result in last["verify"].results)
    assert last["approve"].approval.digest == last["draft"].draft.digest
    voiding = ("reject", "return", "refuse", "fail", "revise", "replace", "undo", "correct")
    undone = [last[step].seq for step in voiding if step in last]
    assert all(seq < last["approve"].seq for seq in undone)


@pytest.mark.parametrize("state", [state for state in State if state is not State.DRAFTED])
def test_only_a_draft_can_be_approved(state):
    assert target(state, "approve") is None

import copy
import functools
import random
import typing

import msgspec
import pytest
from msgspec.structs import replace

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


def any_event(dice, kind):
    def either():
        return dice.choice("AAAAAB")

    verdict = dice.choice([Verdict.PASS] * 5 + [Verdict.ERROR])
    file = ev.Frozen("cycles/x.toml", Entry(FILE, "0"))
    values = {
        "registration": ev.Registration(text="", branch="m", file=file, title="", builder="script"),
        "work": ev.Work("start", either()),
        "results": (Result(name="criterion", verdict=verdict, exit=0, seconds=0),),
        "draft": ev.Draft("commit", either(), either(), either(), ""),
        "approval": ev.Approval(either(), "Owner", "owner@example.com"),
        "reason": Reason(Code.GATE_FAILED, ""),
        "spend": Spend(agent="a", seconds=1),
        "revision": ev.Revision(work=ev.Work("start", either())),
        "number": 1,
        **dict.fromkeys(["paths", "keys", "rulings"], ()),
    }
    return kind(cycle="x", **{name: values.get(name, either()) for name in required(kind)})


KINDS = [kind for kind in typing.get_args(ev.AnyEvent) if kind not in (ev.Pause, ev.Resume)]


def onward(status):
    """The steps that lead towards the branch, without which few walks would get there."""
    steps = ("register", *ROAD, "approve", "reaffirm", "intend", "land", "retry", "unblock")
    legal = [step for step in steps if target(status and status.state, step, State.BUILT)]
    return [kind for kind in KINDS if kind.__struct_config__.tag in legal] or KINDS


def test_every_event_has_a_row_and_every_row_an_event():
    assert {kind.__struct_config__.tag for kind in KINDS} == {row.step for row in TABLE}


def test_random_walks_land_only_what_was_verified_and_approved():
    dice, reached, landings = random.Random(7), set(), 0
    for _ in range(200):
        ledger, taken = Ledger(), []
        for seq in range(1, 120):
            kind = dice.choice(KINDS if dice.random() < 0.3 else onward(ledger.get("x")))
            event, before = replace(any_event(dice, kind), seq=seq), copy.copy(ledger.get("x"))
            try:
                ledger.add(str(seq), event)
            except WrongState:
                assert (ledger.get("x"), ledger.seq) == (before, taken[-1].seq if taken else 0)
                continue
            assert before is None or before.state not in FINISHED or kind is ev.Spent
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

import pytest

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.attempts import Attempts
from cyclegate.lifecycle.candidates import Candidate, Candidates, Start
from cyclegate.lifecycle.decision import Decision
from cyclegate.lifecycle.definition import Definition
from cyclegate.lifecycle.next_action import Action, after_refusal, next_action
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.trust.changes import FILE, Entry
from cyclegate.trust.reasons import Code, Reason

APPROVAL = ev.Approval("digest", "Owner", "owner@example.com")
REVISION = ev.Revision(work=ev.Work("start", "tree"))


def status(state=State.BOUNDED, rounds=None, attempts=0, rebuilds=0, was_verified=False, **decided):
    file = ev.Frozen("cycles/x.toml", Entry(FILE, "0"))
    keys = {"text": "", "branch": "main", "file": file, "title": "", "builder": "script"}
    latest = Candidate(work=ev.Work("start", "tree"), was_verified=was_verified)
    return Status(
        id="x",
        state=state,
        opened=1,
        definition=Definition(registration=ev.Registration(**keys, rounds=rounds)),
        candidates=Candidates(start=Start(base="base", tree="start"), latest=latest),
        decision=Decision(**decided),
        attempts=Attempts(used=attempts, rebuilds=rebuilds),
    )


@pytest.mark.parametrize(
    ("fields", "code", "outcome"),
    [
        ({"attempts": 1}, Code.GATE_FAILED, "refuse"),
        ({"attempts": 2}, Code.GATE_FAILED, "fail"),
        ({"attempts": 2}, Code.CONFLICT, "refund"),
        ({"attempts": 2, "was_verified": True}, Code.GATE_FAILED, "refund"),
        ({"attempts": 2, "rebuilds": 1}, Code.CONFLICT, "fail"),
        ({"attempts": 0}, Code.CONFLICT, "refuse"),
        ({"attempts": 1, "is_owners_work": True}, Code.CONFLICT, "fail"),
        ({"rounds": 3}, Code.GATE_FAILED, "fail"),
        ({"rounds": 3, "revision": REVISION}, Code.GATE_FAILED, "refuse"),
    ],
)
def test_what_follows_a_refusal(fields, code, outcome):
    event = after_refusal(status(**fields), Reason(code, ""), max_attempts=2, free_rebuilds=1)
    assert ("refund" if getattr(event, "refund", False) else event.step) == outcome


@pytest.mark.parametrize(
    ("state", "approval", "merges", "action"),
    [
        (State.DRAFTED, None, True, None),
        (State.DRAFTED, None, False, Action.REPLAY),
        (State.DRAFTED, APPROVAL, None, Action.REBASE),
        (State.VERIFIED, None, None, Action.REPLAY),
        (State.BOUNDED, APPROVAL, None, Action.REPLAY),
    ],
)
def test_on_a_moved_branch_only_a_waiting_draft_is_merged(state, approval, merges, action):
    def still_merges():
        assert merges is not None
        return merges

    assert next_action(status(state, approval=approval), "tip", still_merges=still_merges) is action

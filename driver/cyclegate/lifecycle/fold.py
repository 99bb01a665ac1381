"""How each event changes the status of a cycle, and which events are refused."""

from typing import Any

from msgspec.structs import asdict, replace

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.rounds import Rounds
from cyclegate.lifecycle.states import CHECKING, State, sources, target
from cyclegate.lifecycle.status import Status, Version, WrongState
from cyclegate.trust.changes import Oid
from cyclegate.trust.rulings import Ruling

_Fields = dict[str, Any]
"""Fields of a ``Status``, with their new values."""


def apply(status: Status | None, event: ev.Event) -> Status:
    """Return the status after an event. Raises WrongState if the event isn't allowed now."""
    before, blocked_from = (status.state, status.blocked_from) if status else (None, None)
    state = target(before, event.step, blocked_from)
    if state is None:
        now = f"is {status.state}" if status else "isn't registered"
        raise WrongState(
            f"{event.cycle} {now}, and {event.step} needs it to be "
            f"{' or '.join(sources(event.step)) or 'new'}. See `cyclegate status {event.cycle}`."
        )
    if status is None:
        assert isinstance(event, ev.Propose | ev.Register)
        status = Status(
            id=event.cycle, state=state, registration=event.registration, opened=event.seq
        )
    if contradiction := _contradiction(status, event):
        raise WrongState(f"{status.id} can't take the step {event.step}: {contradiction}.")
    fields: _Fields = {"state": state, "seq": event.seq, "at": event.at}
    if not isinstance(event, ev.Spent):
        fields |= _NOT_WAITING
    if not isinstance(event, ev.Spent | ev.Keep):
        fields["is_building"] = isinstance(event, ev.Attempt) and not status.carried
    return replace(status, **(fields | _effect(status, event)))


def _contradiction(status: Status, event: ev.Event) -> str | None:
    """Return why an event is inconsistent with the earlier ones, or None if it isn't.

    These guards tie the landed commit to the verified tree, which the table can't express.
    """
    approved = status.approval and status.approval.digest
    drafted = status.draft and status.draft.digest
    match event:
        case ev.Verify() if event.tree != status.staged:
            return "the tree isn't the staged one"
        case ev.Verify() if not event.results or not all(r.verdict.clear for r in event.results):
            return "a check didn't pass"
        case ev.Drafted() if (event.draft.tree, event.draft.base) != (status.staged, status.base):
            return "the tree isn't the verified one"
        case ev.Approve() if event.approval.digest != drafted:
            return "the digest isn't the draft's"
        case ev.Reaffirm() if approved != drafted:
            return "the owner hasn't approved this digest"
        case ev.Rebase() if not approved:
            return "the owner hasn't approved it"
        case ev.Land() if event.commit != status.intended:
            return "the commit isn't the intended one"
        case ev.Retry() | ev.Submit() if status.state in CHECKING and not status.held:
            return "its work is being checked"
        case ev.Bound() | ev.Settle() if status.is_reproducing:
            return "no test reproduces its report yet"
        case ev.Reproduce() if not status.is_reproducing:
            return "its criterion is frozen"
        case ev.Round() if event.number != status.round:
            return "that round isn't in progress"
        case ev.Conclude() if not status.round:
            return "it has no rounds to end"
        case ev.Gate() if status.round:
            return "its rounds haven't ended"
        case ev.Unfreeze() if not status.reproduction:
            return "it has no frozen test"
        case ev.Retry(new_test=True) if not status.registration.reproduces:
            return "its test wasn't written by an agent, so --new-test doesn't apply"
        case ev.Revise() | ev.Replace() | ev.Undo() | ev.Correct() if status.is_landing:
            return "it has begun to land. Run `cyclegate run` to finish that"
        case ev.Revise() | ev.Follow() if status.landed and not status.awaits_merge:
            return "it has no unmerged pull request"
        case ev.Undo() if not status.previous_draft:
            return "it has no earlier draft"
        case ev.Retry() if status.objections:
            return "it was only proposed, and never registered. Propose it under a new id"
    return None


_NOT_WAITING: _Fields = {"delay": None, "held": None, "waiting_for": ()}
_NO_ATTEMPTS: _Fields = {"attempts": 0, "rebuilds": 0, "refused_trees": ()}
_UNAPPROVED: _Fields = {"approval": None, "last_digest": None, "intended": None}
_UNCHECKED: _Fields = {
    "gated": (),
    "gated_on": None,
    "recorded": None,
    "additions": (),
    "staged": None,
    "controls": None,
    "verified": (),
    "draft": None,
}
"""The fields to reset when the work or its base changes: a verdict holds for one tree only."""


def _effect(status: Status, event: ev.Event) -> _Fields:
    """Return the fields of the status that this event changes."""
    match event:
        # From registration to a draft
        case ev.Propose():
            return {"objections": event.objections or ("It waits for the owner.",)}
        case ev.Register(registration=registration, preapproved=preapproved):
            return {"registration": registration, "preapproved": preapproved, "objections": ()}
        case ev.Baseline(base=base, start=start, result=result, sandbox=sandbox):
            return {"base": base, "start": start, "baseline": result, "sandbox": sandbox}
        case ev.Submit():
            return _after_submit(status, event.work)
        case ev.Attempt():
            return _after_attempt(status, event)
        case ev.Build(work=work):
            statement = None if status.is_reproducing else work.statement
            message = (statement and statement.message) or status.agent_message
            return {"work": work, "carried": None, "was_cut_short": False, "agent_message": message}
        case ev.Bound():
            return {"work": event.work or status.work}
        case ev.Gate(results=results, sandbox=sandbox, baseline=baseline):
            return {"gated": results, "sandbox": sandbox, "baseline": baseline or status.baseline}
        case ev.Record():
            return {"recorded": event.tree, "additions": event.additions}
        case ev.Stage():
            return {"staged": event.tree, "controls": event.controls}
        case ev.Verify():
            passed = {"was_verified": True, "is_hold_overruled": False}
            return passed | {"verified": event.results, "sandbox": event.sandbox}
        case ev.Drafted():
            return _after_draft(status, event.draft)

        # From approval to the branch
        case ev.Approve():
            return {"approval": event.approval, "approved_seq": event.seq, "refusal": None}
        case ev.Intend():
            return {"intended": event.commit}
        case ev.Land():
            return {"landed": event.commit}
        case ev.Follow():
            return {"pull": event.pull}
        case ev.Return():
            return {"refusal": event.reason, "approval": None}

        # The base has moved
        case ev.Replay():
            carried = status.carried if status.state is State.BASELINED else status.work
            return _UNCHECKED | {"carried": carried}
        case ev.Rebase(base=base, work=work):
            kept = {"gated": status.gated, "additions": status.additions}
            merged = {"base": base, "start": work.start, "work": work}
            return _UNCHECKED | kept | merged | {"gated_on": status.gated_on or status.base}

        # Failing and waiting
        case ev.Keep():
            return {"work": event.work, "was_cut_short": True}
        case ev.Refuse() | ev.Fail():
            return _after_refusal(status, event)
        case ev.Wait(refund=refund):
            return {
                "delay": event.reason,
                "held": event.held,
                "waiting_for": event.waiting_for,
                "attempts": status.attempts - (refund and not status.round),
                "candidates": status.candidates - refund,
            }
        case ev.Spent():
            return {"spending": (*status.spending, event.spend)}

        # Bug reports and rounds
        case ev.Reproduce(reproduction=reproduction, start=start, result=result):
            fix = {"work": None, "carried": status.shelved, "uncounted": bool(status.shelved)}
            frozen = {"reproduction": reproduction, "start": start, "baseline": result}
            return _NO_ATTEMPTS | fix | frozen | {"shelved": None, "refusal": None}
        case ev.Unfreeze():
            return _without_reproduction(status) | {"shelved": status.carried, "refusal": None}
        case ev.Round():
            rounds = Rounds((*status.rounds.finished, event))
            dropped = {"work": None if event.kept else status.work, "refusal": event.reason}
            return _superseded(status) | dropped | {"rounds": rounds, "carried": None}
        case ev.Conclude(work=work, why=why):
            ended = {"rounds": replace(status.rounds, ending=why), "refusal": None}
            return _superseded(status) | ended | {"carried": work, "work": work}

        # Findings
        case ev.Block(findings=blob, keys=keys):
            findings = (*status.findings, blob)
            return {"blocked_from": status.state, "findings": findings, "unruled": keys}
        case ev.Adjudicate(rulings=rulings):
            ruled = {ruling.key for ruling in rulings}
            unruled = tuple(key for key in status.unruled if key not in ruled)
            return {"rulings": (*status.rulings, *rulings), "unruled": unruled}
        case ev.Unblock():
            return {"blocked_from": None, "unruled": ()}
        case ev.Correct():
            return _UNCHECKED | _UNAPPROVED | _after_correct(status, event.rulings)

        # The owner's other decisions
        case ev.Reject():
            return {"note": event.note, "approval": None}
        case ev.Retry():
            return _after_retry(status, event)
        case ev.Revise():
            return _restarted(status) | _after_revise(status, event)
        case ev.Replace():
            return _restarted(status) | _after_replace(status, event.registration)
        case ev.Undo():
            assert status.previous_draft
            return _restarted(status) | _after_undo(status.previous_draft)
    return {}


def _after_submit(status: Status, work: ev.Work) -> _Fields:
    submitted: _Fields = {"carried": work, "submitted": work.tree, "uncounted": True}
    submitted |= {"approval": None, "is_owners_work": False}
    return _UNCHECKED | _superseded(status) | submitted


def _after_attempt(status: Status, event: ev.Attempt) -> _Fields:
    fields = _superseded(status) | {"override": event.override}
    if status.round:
        return fields | {"candidates": status.candidates + 1, "work": None, "was_cut_short": False}
    is_new_work = not (status.carried and status.was_verified)
    counts = {"attempts": event.number, "candidates": status.candidates + is_new_work}
    return fields | counts | {"uncounted": False}


def _after_refusal(status: Status, event: ev.Refuse | ev.Fail) -> _Fields:
    fields: _Fields = {"refusal": event.reason, "approval": None, "last_digest": None}
    # A failure before the baseline is the base's fault, so the work is kept for a retry.
    if status.state is not State.REGISTERED:
        fields["carried"] = None
    if status.work and status.state not in (State.REGISTERED, State.BASELINED):
        fields["refused_trees"] = (*status.refused_trees, status.work.tree)
    if isinstance(event, ev.Refuse) and event.refund:
        fields |= {"attempts": status.attempts - 1, "rebuilds": status.rebuilds + 1}
    return _UNCHECKED | fields


def _after_retry(status: Status, event: ev.Retry) -> _Fields:
    fields: _Fields = {
        "uncounted": bool(status.carried),
        "previous_draft": status.last_draft,
        "is_owners_work": False,
        "note": "\n".join(dict.fromkeys(filter(None, (status.note, event.note)))) or None,
    }
    if status.held:
        fields |= {"refusal": status.held, "is_hold_overruled": True}
        fields |= {"approval": None, "last_digest": None}
    elif status.rounds.why_over(status.registration) and not (status.carried or status.revision):
        fields["rounds"] = Rounds()
    if event.new_test and status.reproduction:
        fields |= _without_reproduction(status)
    return _UNCHECKED | _NO_ATTEMPTS | fields


def _after_draft(status: Status, draft: ev.Draft) -> _Fields:
    assert status.work
    version = Version(
        draft=draft,
        work=status.work,
        registration=status.registration,
        reproduction=status.reproduction,
        message=status.message,
        agent_message=status.agent_message,
        rounds=status.rounds,
    )
    is_approved = status.approval and status.approval.digest == draft.digest
    return {
        "draft": draft,
        "last_draft": version,
        "last_digest": draft.digest,
        "approval": status.approval if is_approved else None,
        "refusal": None,
        "revision": None,
        "is_owners_work": False,
    }


def _restarted(status: Status) -> _Fields:
    """Return the fields that `revise`, `register --replace` and `undo` all reset."""
    cleared = dict.fromkeys(("refusal", "note", "revision", "carried", "shelved", "blocked_from"))
    unset = dict.fromkeys(("uncounted", "is_hold_overruled", "is_owners_work"), False)
    earlier = _superseded(status, status.revision.work.tree if status.revision else None)
    kept: _Fields = {"previous_draft": status.last_draft, "unruled": ()}
    if status.landed:
        kept |= {"landed": None, "earlier_commits": (*status.earlier_commits, status.landed)}
    return _UNCHECKED | _UNAPPROVED | _NO_ATTEMPTS | cleared | unset | earlier | kept


def _after_revise(status: Status, event: ev.Revise) -> _Fields:
    revision = event.revision
    fields: _Fields = {
        "revision": revision,
        "note": revision.note,
        "work": revision.work,
        "message": event.message or status.message,
        "was_cut_short": False,
    }
    if status.round:
        fields["rounds"] = replace(status.rounds, ending="The owner revised the draft.")
    if not revision.note:  # There is nothing to build, so the owner's version is checked as it is.
        fields |= {"carried": revision.work, "uncounted": True, "is_owners_work": True}
        fields["was_verified"] = not revision.is_edited
    return fields


def _after_replace(status: Status, registration: ev.Registration) -> _Fields:
    """A build starts again from the base. Submitted work is checked against the new definition."""
    is_submitted = status.registration.builder == registration.builder == "submit"
    carried = (status.carried or status.work) if is_submitted else None
    cleared = dict.fromkeys(("base", "start", "baseline", "reproduction", "agent_message"))
    is_retitled = registration.title != status.registration.title
    return cleared | {
        "registration": registration,
        "objections": (),
        "preapproved": False,
        "rounds": Rounds(),
        "carried": carried,
        "uncounted": bool(carried),
        "message": None if is_retitled else status.message,
    }


def _after_undo(version: Version) -> _Fields:
    fields = {name: value for name, value in asdict(version).items() if name != "draft"}
    trees = {"base": version.draft.base, "start": version.work.start, "carried": version.work}
    return fields | trees | {"uncounted": True, "was_verified": True, "was_cut_short": False}


def _after_correct(status: Status, rulings: tuple[Ruling, ...]) -> _Fields:
    """The work that was judged under the old rulings is judged again, even if it was refused."""
    work = status.work
    was_refused = status.state in (State.REGISTERED, State.BASELINED, State.FAILED)
    was_judged = not was_refused or (work and work.tree in status.refused_trees)
    return {
        "rulings": tuple({each.key: each for each in (*status.rulings, *rulings)}.values()),
        "carried": status.carried or (work if was_judged else None),
        "refused_trees": (),
        "was_verified": False,
    }


def _without_reproduction(status: Status) -> _Fields:
    """Return the fields that change when a frozen test is discarded. The next attempt sees it."""
    assert status.base and status.start
    discarded = {"reproduction": None, "baseline": None, "work": ev.Work(status.base, status.start)}
    unbuilt = {"carried": None, "approval": None, "last_digest": None, "is_hold_overruled": False}
    return _NO_ATTEMPTS | _superseded(status) | discarded | unbuilt


def _superseded(status: Status, *others: Oid | None) -> _Fields:
    """Return the fields that change when new work is about to replace the latest."""
    trees = (*status.earlier_trees, status.work.tree if status.work else None, status.submitted)
    return {
        "earlier_trees": tuple(dict.fromkeys(filter(None, (*trees, *others)))),
        "was_verified": False,
    }

"""How each event changes the status of a cycle, and which events are refused."""

from typing import Any

from msgspec.structs import asdict, replace

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.rounds import Rounds
from cyclegate.lifecycle.states import CHECKING, State, sources, target
from cyclegate.lifecycle.status import Status, Version, WrongState
from cyclegate.trust.changes import Oid
from cyclegate.trust.rulings import Ruling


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
    fields: dict[str, Any] = {"state": state, "seq": event.seq, "at": event.at}
    moved_on = {} if isinstance(event, ev.Spent) else _NOT_WAITING
    if not isinstance(event, ev.Spent | ev.Keep):
        fields["is_building"] = isinstance(event, ev.Attempt) and not status.carried
    return replace(status, **(fields | moved_on | _effect(status, event)))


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
            return "that round isn't under way"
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


_NOT_WAITING: dict[str, Any] = {"delay": None, "held": None, "waiting_for": ()}
_NO_ATTEMPTS: dict[str, Any] = {"attempts": 0, "rebuilds": 0, "refused_trees": ()}
_UNAPPROVED: dict[str, Any] = {"approval": None, "last_digest": None, "intended": None}
_UNCHECKED: dict[str, Any] = {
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


def _effect(status: Status, event: ev.Event) -> dict[str, Any]:
    """Return the fields of the status that this event changes."""
    match event:
        case ev.Propose():
            return {"objections": event.objections or ("It waits for the owner.",)}
        case ev.Register():
            return {
                "registration": event.registration,
                "preapproved": event.preapproved,
                "objections": (),
            }
        case ev.Baseline(base=base, start=start, result=result, sandbox=sandbox):
            return {"base": base, "start": start, "baseline": result, "sandbox": sandbox}
        case ev.Submit(work=work):
            submitted: dict[str, Any] = {"carried": work, "submitted": work.tree, "uncounted": True}
            submitted |= {"approval": None, "is_owners_work": False}
            return _UNCHECKED | _superseded(status) | submitted
        case ev.Attempt() if status.round:
            started = {"work": None, "override": event.override, "was_cut_short": False}
            return _superseded(status) | started | {"candidates": status.candidates + 1}
        case ev.Round():
            rounds = Rounds((*status.rounds.finished, event))
            dropped = {"work": None if event.kept else status.work, "refusal": event.reason}
            return _superseded(status) | dropped | {"rounds": rounds, "carried": None}
        case ev.Conclude(work=work, why=why):
            ended = {"rounds": replace(status.rounds, ending=why), "refusal": None}
            return _superseded(status) | ended | {"carried": work, "work": work}
        case ev.Attempt():
            counted = {"attempts": event.number, "override": event.override, "uncounted": False}
            is_new = not (status.carried and status.was_verified)
            return _superseded(status) | counted | {"candidates": status.candidates + is_new}
        case ev.Keep():
            return {"work": event.work, "was_cut_short": True}
        case ev.Build(work=work):
            said = None if status.is_reproducing else work.statement
            message = {"agent_message": (said and said.message) or status.agent_message}
            return message | {"work": work, "carried": None, "was_cut_short": False}
        case ev.Reproduce(reproduction=reproduction, start=start, result=result):
            fix = {"work": None, "carried": status.shelved, "uncounted": bool(status.shelved)}
            frozen = {"reproduction": reproduction, "start": start, "baseline": result}
            return _NO_ATTEMPTS | fix | frozen | {"shelved": None, "refusal": None}
        case ev.Unfreeze():
            return _without_reproduction(status) | {"shelved": status.carried, "refusal": None}
        case ev.Bound():
            return {"work": event.work or status.work}
        case ev.Gate(results=results, sandbox=sandbox, baseline=baseline):
            return {"gated": results, "sandbox": sandbox, "baseline": baseline or status.baseline}
        case ev.Record():
            return {"recorded": event.tree, "additions": event.additions}
        case ev.Stage():
            return {"staged": event.tree, "controls": event.controls}
        case ev.Verify():
            passed = {"was_verified": True, "builds_on": False}
            return passed | {"verified": event.results, "sandbox": event.sandbox}
        case ev.Drafted(draft=draft):
            holds = status.approval and status.approval.digest == draft.digest
            drafted = {"draft": draft, "last_digest": draft.digest, "refusal": None}
            kept = {
                "last_draft": _version(status, draft),
                "revision": None,
                "is_owners_work": False,
            }
            return drafted | kept | {"approval": status.approval if holds else None}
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
        case ev.Replay():
            carried = status.carried if status.state is State.BASELINED else status.work
            return _UNCHECKED | {"carried": carried}
        case ev.Rebase(base=base, work=work):
            stand = {"gated": status.gated, "additions": status.additions}
            merged = {"base": base, "start": work.start, "work": work}
            return _UNCHECKED | stand | merged | {"gated_on": status.gated_on or status.base}
        case ev.Refuse() | ev.Fail():
            judged = status.state not in (State.REGISTERED, State.BASELINED) and status.work
            trees = (*status.refused_trees, judged.tree) if judged else status.refused_trees
            # A failure before the baseline is the base's fault, so keep the work for a retry.
            carried = status.carried if status.state is State.REGISTERED else None
            refused: dict[str, Any] = {"refusal": event.reason, "refused_trees": trees}
            if isinstance(event, ev.Refuse) and event.refund:
                refused |= {"attempts": status.attempts - 1, "rebuilds": status.rebuilds + 1}
            return (
                _UNCHECKED | refused | {"carried": carried, "approval": None, "last_digest": None}
            )
        case ev.Wait(reason=reason, waiting_for=ids, refund=refund, held=held):
            waits = {"delay": reason, "held": held, "waiting_for": ids}
            counts = {
                "attempts": status.attempts - (refund and not status.round),
                "candidates": status.candidates - refund,
            }
            return waits | counts
        case ev.Spent():
            return {"spending": (*status.spending, event.spend)}
        case ev.Block(findings=blob, keys=keys):
            findings = (*status.findings, blob)
            return {"blocked_from": status.state, "findings": findings, "unruled": keys}
        case ev.Adjudicate(rulings=rulings):
            ruled = {ruling.key for ruling in rulings}
            unruled = tuple(key for key in status.unruled if key not in ruled)
            return {"rulings": (*status.rulings, *rulings), "unruled": unruled}
        case ev.Unblock():
            return {"blocked_from": None, "unruled": ()}
        case ev.Reject():
            return {"note": event.note, "approval": None}
        case ev.Retry():
            afresh = _NO_ATTEMPTS | {"uncounted": bool(status.carried)}
            afresh |= {"previous_draft": status.last_draft, "is_owners_work": False}
            if status.held:
                afresh |= {"refusal": status.held, "builds_on": True}
                afresh |= {"approval": None, "last_digest": None}
            if status.rounds.why_over(status.registration) and not (status.held or status.carried):
                afresh |= {"rounds": status.rounds if status.revision else Rounds()}
            if event.new_test and status.reproduction:
                afresh |= _without_reproduction(status)
            return _UNCHECKED | afresh | {"note": _joined(status.note, event.note)}
        case ev.Revise():
            return _sent_back(status) | _revised(status, event)
        case ev.Replace():
            return _sent_back(status) | _replaced(status, event.registration)
        case ev.Undo():
            assert status.previous_draft
            return _sent_back(status) | _restored(status.previous_draft)
        case ev.Correct():
            return _UNCHECKED | _UNAPPROVED | _corrected(status, event.rulings)
    return {}


def _version(status: Status, draft: ev.Draft) -> Version:
    assert status.work
    return Version(
        draft=draft,
        work=status.work,
        registration=status.registration,
        reproduction=status.reproduction,
        message=status.message,
        agent_message=status.agent_message,
        rounds=status.rounds,
    )


def _sent_back(status: Status) -> dict[str, Any]:
    """Return what a revision, a replacement and an undo all change."""
    cleared = dict.fromkeys(("refusal", "note", "revision", "carried", "shelved", "blocked_from"))
    unset = dict.fromkeys(("uncounted", "builds_on", "is_owners_work"), False)
    earlier = _superseded(status, status.revision.work.tree if status.revision else None)
    kept: dict[str, Any] = {"previous_draft": status.last_draft, "unruled": ()}
    if status.landed:
        kept |= {"landed": None, "earlier_commits": (*status.earlier_commits, status.landed)}
    return _UNCHECKED | _UNAPPROVED | _NO_ATTEMPTS | cleared | unset | earlier | kept


def _revised(status: Status, event: ev.Revise) -> dict[str, Any]:
    revision = event.revision
    fields = {"revision": revision, "note": revision.note, "work": revision.work}
    said: dict[str, Any] = {"message": event.message or status.message, "was_cut_short": False}
    if status.round:
        said |= {"rounds": replace(status.rounds, ending="The owner revised the draft.")}
    if revision.note:
        return fields | said
    carried = {"carried": revision.work, "uncounted": True, "is_owners_work": True}
    return fields | said | carried | {"was_verified": not revision.is_edited}


def _replaced(status: Status, registration: ev.Registration) -> dict[str, Any]:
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


def _restored(version: Version) -> dict[str, Any]:
    fields = {name: value for name, value in asdict(version).items() if name != "draft"}
    trees = {"base": version.draft.base, "start": version.work.start, "carried": version.work}
    return fields | trees | {"uncounted": True, "was_verified": True, "was_cut_short": False}


def _corrected(status: Status, rulings: tuple[Ruling, ...]) -> dict[str, Any]:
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


def _without_reproduction(status: Status) -> dict[str, Any]:
    """Return the fields that change when a frozen test is given up. The next attempt sees it."""
    assert status.base and status.start
    given_up = {"reproduction": None, "baseline": None, "work": ev.Work(status.base, status.start)}
    unbuilt = {"carried": None, "approval": None, "last_digest": None, "builds_on": False}
    return _NO_ATTEMPTS | _superseded(status) | given_up | unbuilt


def _superseded(status: Status, *others: Oid | None) -> dict[str, Any]:
    """Return the fields that change when new work is about to replace the latest."""
    trees = (*status.earlier_trees, status.work.tree if status.work else None, status.submitted)
    return {
        "earlier_trees": tuple(dict.fromkeys(filter(None, (*trees, *others)))),
        "was_verified": False,
    }


def _joined(*notes: str | None) -> str | None:
    return "\n".join(dict.fromkeys(filter(None, notes))) or None

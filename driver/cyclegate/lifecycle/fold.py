"""Applies an event to a cycle's status, or refuses it.

``states.TABLE`` says which events are allowed in each state. Each part of the status then takes
the event by itself, in its own ``after`` method. The parts are linked only here, where each is
told the little that it needs to know about the others.
"""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.attempts import Refused
from cyclegate.lifecycle.candidates import Version
from cyclegate.lifecycle.decision import Answer
from cyclegate.lifecycle.definition import Definition, DiscardedTest
from cyclegate.lifecycle.landing import Published
from cyclegate.lifecycle.rounds import Rounds
from cyclegate.lifecycle.states import CHECKING, State, target
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.lifecycle.values import replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code


def apply(status: Status | None, event: ev.Event) -> Status:
    """Return the status after an event. Raises WrongState if the event isn't allowed now."""
    state = _next_state(status, event)
    if status is None:
        assert isinstance(event, ev.Propose | ev.Register)
        definition = Definition(registration=event.registration)
        status = Status(id=event.cycle, state=state, opened=event.seq, definition=definition)
    if contradiction := _contradiction(status, event):
        raise WrongState(f"{status.id} can't take the step {event.step}: {contradiction}.")
    after = _linked(status, _in_each_part(status, event), event)
    return replace(after, state=state, seq=event.seq, at=event.at)


def _next_state(status: Status | None, event: ev.Event) -> State:
    if status is None:
        state, now = target(None, event.step), "isn't registered"
    else:
        blocked = status.decision.blocked
        state = target(status.state, event.step, blocked.state if blocked else None)
        now = f"is {status.standing}"
    if state is None:
        raise WrongState(
            f"{event.cycle} {now}, so {event.step} doesn't apply to it. "
            f"See `cyclegate status {event.cycle}`."
        )
    return state


def _in_each_part(status: Status, event: ev.Event) -> Status:
    if isinstance(event, ev.Spent):  # It can be logged at any time, and changes nothing else.
        return replace(status, spending=(*status.spending, event.spend))
    if isinstance(event, ev.Follow | ev.Ignore):  # So can these, which leave the work alone.
        return replace(status, landing=status.landing.after(event))
    state, candidates = status.state, status.candidates
    return replace(
        status,
        definition=status.definition.after(event),
        candidates=candidates.after(event, state, status.definition),
        decision=status.decision.after(event, state, is_held=status.held is not None),
        landing=status.landing.after(event),
        attempts=status.attempts.after(
            event,
            state,
            candidates,
            is_in_round=bool(status.round),
            is_reproducing=status.definition.is_reproducing,
        ),
        rounds=status.rounds.after(event, is_in_round=bool(status.round)),
        wait=event if isinstance(event, ev.Wait) else None,
    )


def _linked(before: Status, after: Status, event: ev.Event) -> Status:
    """Finish the few events that move something from one part to another."""
    match event:
        case ev.Drafted():
            assert after.latest
            version = Version(
                draft=event.draft,
                work=after.latest.work,
                definition=after.definition,
                rounds=after.rounds,
                maker=after.latest.maker,
                edits=after.decision.edits,
            )
            return replace(after, decision=after.decision.drafted(version))
        case ev.Follow() if event.pull.state in ("pushed", "open"):
            return _with_published(after, event.pull.commit)
        case ev.Accept():
            return after.as_published(event.approval)
        case ev.Undo():
            previous = before.decision.previous_draft
            assert previous
            return replace(
                after,
                definition=previous.definition,
                candidates=after.candidates.restored(previous),
                rounds=previous.rounds,
            )
        case ev.Unfreeze(is_rewrite=True):
            test, start = before.definition.reproduction, before.candidates.start
            assert test and start
            work = ev.Work(start.base, start.tree)
            objection = event.reason.message if event.reason else ""
            new = DiscardedTest(reproduction=test, work=work, objection=objection)
            discarded = (*before.definition.discarded, new)
            return replace(after, definition=replace(after.definition, discarded=discarded))
        case ev.Revise() if event.reproduction or event.registration:  # It edits the frozen test.
            if last := before.decision.last_draft:
                base, tree = last.draft.base, event.revision.work.start
                return replace(after, candidates=after.candidates.with_start(base, tree))
        case ev.Correct():
            refused_trees = before.attempts.refused_trees
            candidates = after.candidates.to_judge_again(before.state, refused_trees)
            return replace(after, candidates=candidates)
        case ev.Retry():
            return _after_retry(before, after, event)
    return after


def _after_retry(before: Status, after: Status, event: ev.Retry) -> Status:
    if before.held:  # The failure that was held goes to the builder after all.
        refused = Refused(reason=before.held, output=before.failing_output)
        return replace(after, attempts=replace(after.attempts, refused=refused))
    refusal = before.refusal
    if event.note and refusal and refusal.code is Code.DECLINED:
        answers = (*before.decision.answers, Answer(question=refusal.message, reply=event.note))
        after = replace(after, decision=replace(after.decision, answers=answers))
    has_work = before.candidates.carried or before.decision.revision
    if before.rounds.why_over(before.registration) and not has_work:
        return replace(after, rounds=Rounds())
    return after


def _with_published(status: Status, commit: Oid) -> Status:
    """Remember the cycle as it is now, if its pull request has its current commit."""
    version, landed = status.decision.last_draft, status.landing.commit
    if version is None or status.draft is None:
        return status
    if commit != (landed or status.draft.commit):
        return status
    approval = status.approval if landed else None
    published = Published(version=version, candidates=status.candidates, approval=approval)
    return replace(status, landing=replace(status.landing, published=published))


def _contradiction(status: Status, event: ev.Event) -> str | None:
    """Return why an event is inconsistent with the earlier ones, or None if it isn't.

    These guards tie the landed commit to the verified tree, which the table can't express.
    """
    definition, staged = status.definition, status.evidence.staged
    approved = status.approval.digest if status.approval else None
    drafted = status.draft.digest if status.draft else None
    is_final = status.landing.commit is not None and not status.awaits_merge
    match event:
        case ev.Verify() if event.tree != staged:
            return "the tree isn't the staged one"
        case ev.Verify() if not event.results or not all(r.verdict.clear for r in event.results):
            return "a check didn't pass"
        case ev.Drafted() if (event.draft.tree, event.draft.base) != (staged, status.base):
            return "the tree isn't the verified one"
        case ev.Approve() if event.approval.digest != drafted:
            return "the digest isn't the draft's"
        case ev.Reaffirm() if approved != drafted:
            return "the owner hasn't approved this digest"
        case ev.Rebase() if not approved:
            return "the owner hasn't approved it"
        case ev.Intend() | ev.Land() if not status.evidence.has_passed_alone:
            return "its second run was made on top of other drafts"
        case ev.Land() if event.commit != status.landing.intended:
            return "the commit isn't the intended one"
        case ev.Retry() | ev.Submit() if status.state in CHECKING and not status.held:
            return "its work is being checked"
        case ev.Bound() | ev.Settle() if definition.is_reproducing:
            return "no test reproduces its report yet"
        case ev.Reproduce() | ev.Doubt() if not definition.is_reproducing:
            return "its criterion is frozen"
        case ev.Round() if event.number != status.round:
            return "that round isn't in progress"
        case ev.Conclude() if not status.round:
            return "it has no rounds to end"
        case ev.Gate() if status.round:
            return "its rounds haven't ended"
        case ev.Unfreeze() | ev.Consult() | ev.Opinion() if not definition.reproduction:
            return "it has no frozen test"
        case ev.Retry(new_test=True) if not status.registration.reproduces:
            return "its test wasn't written by an agent, so --new-test doesn't apply"
        case ev.Revise() | ev.Replace() | ev.Undo() | ev.Correct() if status.is_landing:
            return "it has begun to land. Run `cyclegate run` to finish that"
        case ev.Revise() | ev.Withdraw() | ev.Replay() if is_final:
            return "it has no unmerged pull request"
        case ev.Retry() if status.landing.commit and not status.landing.is_reverted:
            return "its change hasn't been reverted"
        case ev.Accept() if not status.landing.is_approved_by(event):
            return "the approval isn't of the commit in its pull request"
        case ev.Undo() if not status.decision.previous_draft:
            return "it has no earlier draft"
        case ev.Retry() if definition.objections:
            return "it was only proposed, and never registered. Propose it under a new id"
    return None

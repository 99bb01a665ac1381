"""Decides who gets refused work next: the builder, the test's writer, another agent or the owner.

More than half of the failing tests that models write are wrong. So a report's test isn't trusted
for good. If the builder disputes it, or no fix passes it, it is written again, and the fixes that
were already paid for are tried against the new one. A person's test is never written again.
"""

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.engine import second_opinion
from cyclegate.engine.kept_fixes import kept_fixes
from cyclegate.engine.terms import Terms
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.attempts import Attempts
from cyclegate.lifecycle.candidates import Maker
from cyclegate.lifecycle.next_action import after_refusal
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.text import counted
from cyclegate.trust.reasons import Code, Disputed, Reason, Refusal, TestAtFault, reason


def event_for(terms: Terms, status: Status, refusal: Refusal) -> ev.Event:
    """Return the event that follows a refusal."""
    if isinstance(refusal, TestAtFault):
        is_insisted_on = terms.start in status.attempts.returned_tests
        if not (refusal.unless_meant and is_insisted_on):
            return _send_test_back(terms, status, refusal)
        refusal = refusal.unless_meant
    event = _back_to_builder(terms, status, refusal)
    if isinstance(event, ev.Refuse) or not _may_try_another_way(status):
        return event
    if isinstance(refusal, Disputed):
        return _rewrite(terms, status, refusal.reason) or event
    if refusal.reason.code is not Code.DECLINED and second_opinion.is_due(terms, status):
        return ev.Consult(reason=event.reason, output=event.output)
    if _has_failed_only_the_criterion(status, refusal):
        tried = counted(status.attempts.used, "attempt")
        message = f"No fix passed the test in {tried}, so it may expect the wrong thing."
        return _rewrite(terms, status, reason(Code.ACCEPTANCE_FAILED, message)) or event
    return event


def _back_to_builder(terms: Terms, status: Status, refusal: Refusal) -> ev.Refuse | ev.Fail:
    output = terms.project.store_output(refusal.output)
    if refusal.final:
        return ev.Fail(reason=refusal.reason, output=output)
    event = after_refusal(
        status,
        refusal.reason,
        max_attempts=terms.max_attempts,
        free_rebuilds=limits.REBUILDS if terms.policy.landing.overlap == "draft" else 0,
    )
    return replace(event, output=output)


def _may_try_another_way(status: Status) -> bool:
    """Whether the refused work is an agent's fix for a report, so a new test or agent may help."""
    is_building = status.definition.reproduction and status.state is not State.REGISTERED
    return bool(is_building) and not status.decision.is_owners_work


def _has_failed_only_the_criterion(status: Status, refusal: Refusal) -> bool:
    codes = list(status.attempts.codes)
    if not (status.latest and status.latest.maker is Maker.SECOND_AGENT):
        codes.append(refusal.reason.code)
    return set(codes) == {Code.ACCEPTANCE_FAILED}


def _rewrite(terms: Terms, status: Status, objection: Reason) -> ev.Unfreeze | None:
    """Return the event that has the test written again, or None if it may not be."""
    if status.definition.is_test_a_persons or status.attempts.rewrites >= limits.REWRITES:
        return None
    fixes = []
    if not status.decision.revision:  # Otherwise they don't yet do what the owner asked.
        for fix in kept_fixes(terms, status):
            if not (fix.refusal and fix.refusal.code is Code.OUT_OF_BOUNDS):
                fixes.append(fix.work)
    return ev.Unfreeze(reason=objection, is_rewrite=True, fixes=tuple(fixes))


def _send_test_back(terms: Terms, status: Status, fault: TestAtFault) -> ev.Event:
    """Return the test to whoever can mend it. The fix is kept, and its attempt is given back."""
    why, output = fault.reason, terms.project.store_output(fault.output)
    if not status.definition.reproduction:
        advice = "Correct it, and freeze it again with `cyclegate register --replace`."
    elif status.definition.is_test_a_persons:
        advice = (
            f"Correct it with `cyclegate revise {status.id} --patch FILE`, or have the agent write "
            f"it again with `cyclegate retry {status.id} --new-test`."
        )
    elif _has_gone_back_too_often(terms, status.attempts, why):
        advice = f"Its writer hasn't mended it. Run `cyclegate retry {status.id} --new-test`."
    else:
        return ev.Unfreeze(reason=why, output=output, fixes=_fixes_in_hand(terms, status))
    is_new_work = status.latest and not status.latest.was_verified
    has_used_attempt = is_new_work and status.state is not State.REGISTERED
    return ev.Fail(
        reason=reason(why.code, f"{why.message} {advice}", why.paths),
        output=output,
        refund=bool(has_used_attempt and status.attempts.used),
    )


def _has_gone_back_too_often(terms: Terms, attempts: Attempts, why: Reason) -> bool:
    """Whether the test has used up its returns to its writer. Conflicts have their own limit."""
    if why.code is Code.CONFLICT:
        return attempts.conflicting_tests >= limits.REBUILDS
    return len(attempts.returned_tests) >= terms.max_attempts


def _fixes_in_hand(terms: Terms, status: Status) -> tuple[ev.Work, ...]:
    """Return the fix that is being checked, and those that wait behind it."""
    current = status.candidates.carried if status.state is State.REGISTERED else status.latest
    first = [terms.without_edits_to_tests(current.work)] if current else []
    return (*first, *status.candidates.shelved)

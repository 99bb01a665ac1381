"""Has a second agent fix the same report, without seeing the first fix.

It runs once for a cycle: just before the first draft, or when the first agent has failed. Its fix
is then checked like any other. A second opinion that can't be had never holds a draft back.
"""

from msgspec.structs import replace

from cyclegate.engine import building, steps
from cyclegate.engine.context import CycleContext
from cyclegate.engine.evaluation import evaluate
from cyclegate.engine.terms import Terms
from cyclegate.errors import SetupError
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.status import Status
from cyclegate.trust.reasons import Code, Delay, Reason, Refusal, reason
from cyclegate.trust.verdicts import Verdict


def is_due(terms: Terms, status: Status) -> bool:
    backlog = terms.policy.backlog
    if not (backlog and backlog.second_opinion and status.definition.reproduction):
        return False
    return status.candidates.opinion is None and status.decision.last_draft is None


def beside_first_fix(context: CycleContext) -> ev.Opinion:
    """Get the other fix for the review, and see whether it passes the frozen test."""
    opinion = _ask(context)
    if opinion.work is None:
        return opinion
    return replace(opinion, reason=_objection(context, opinion.work))


def in_place_of_first_fix(context: CycleContext) -> ev.Opinion:
    """Get the other fix for the usual checks. If there is none, raise the first agent's refusal."""
    opinion, status = _ask(context), context.status
    if opinion.work:
        return opinion
    context.journal.append(opinion)
    assert status.refusal
    output = context.project.read_output(status.failing_output)
    last = status.refusal
    raise Refusal(last.code, last.message, last.paths, final=True, output=output)


def _ask(context: CycleContext) -> ev.Opinion:
    backlog = context.terms.policy.backlog
    name = (backlog and backlog.second_opinion) or ""
    try:
        work = building.build_apart(context, name)
    except (Refusal, Delay) as error:
        return ev.Opinion(agent=name, reason=error.reason)
    except SetupError as error:
        return ev.Opinion(agent=name, reason=reason(Code.SETUP_ERROR, error.message))
    if work.tree == work.start:
        return ev.Opinion(agent=name, reason=reason(Code.NO_CHANGE, "It changed nothing."))
    return ev.Opinion(agent=name, work=work)


def _objection(context: CycleContext, work: ev.Work) -> Reason | None:
    terms = context.terms
    try:
        steps.require_in_bounds(terms, work)
    except Refusal as refusal:
        return refusal.reason
    assert terms.criterion
    tree = terms.with_test_side(work.tree, terms.start)
    [checked] = evaluate(context.base(work), tree, [terms.criterion], "second opinion")
    if checked.result.verdict is Verdict.PASS:
        return None
    return reason(Code.ACCEPTANCE_FAILED, f"The criterion {checked.result.ending}.")

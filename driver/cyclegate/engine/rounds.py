"""The steps of an optimiser's rounds.

A round takes the ordinary steps, but sees the last kept round as its base. So its bounds, its
checks and their blame all concern its own change. What would refuse an attempt drops the round.

The best of many noisy results looks better than it is. So ``conclude`` hands the kept work to the
ordinary steps as one change, to be measured again on the real base.
"""

from collections.abc import Callable
from functools import partial

from cyclegate.config import limits
from cyclegate.engine import broken_setup, judging, steps
from cyclegate.engine.context import Carryover, CycleContext
from cyclegate.engine.findings import NeedsRuling
from cyclegate.engine.judging import Place
from cyclegate.engine.terms import Terms
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.values import replace
from cyclegate.text import counted, listed, well_formed
from cyclegate.trust.reasons import Code, Delay, Held, Refusal

_NO_GAIN = (Code.ACCEPTANCE_FAILED, Code.NO_CHANGE)


def build(context: CycleContext, carryover: Carryover) -> ev.Event:
    """Build on top of the last kept round. If a budget has run out, end with what is kept."""
    try:
        return _in_round(context, partial(steps.build, carryover=carryover))
    except Delay as delay:
        # A provider's usage limit is waited out, with a back-off. The owner's own limits aren't.
        is_spent = delay.reason.code is Code.BUDGET and not delay.back_off
        if not (is_spent and context.status.rounds.kept):
            raise
        return conclude(context, f"A budget ended them early: {_first_sentence(delay)}")


def bound(context: CycleContext) -> ev.Event:
    return _in_round(context, steps.bound)


def judge(context: CycleContext, carryover: Carryover) -> ev.Event:
    """Run the criterion and the gates in a clean checkout, and keep the round if they pass.

    Reviewing agents wait for the end, since their findings need the owner.
    """
    carryover.release()

    def keep(on_kept: CycleContext) -> ev.Event:
        results = judging.judge(on_kept.under_test(), on_kept.work.tree, Place.CHECKOUT).results
        gain = next((result.gain for result in results if result.gain), None)
        kept = ev.Work(context.terms.start, on_kept.work.tree, fixed=())
        return replace(_round_event(context), kept=kept, gain=gain)

    return _in_round(context, keep)


def conclude(context: CycleContext, why: str | None = None) -> ev.Event:
    """End the rounds, and pass on what they kept. Raises Refusal if that is nothing."""
    rounds, registration = context.status.rounds, context.status.registration
    why = why or rounds.why_over(registration)
    last = rounds.finished[-1].reason
    assert why
    if rounds.kept:
        return ev.Conclude(work=rounds.kept, why=why)
    assert last
    if registration.every and last.code in _NO_GAIN:
        return ev.Conclude(work=ev.Work(context.terms.start, context.terms.start), why=why)
    tried = counted(len(rounds.finished), "round")
    message = f"It ran {tried}, and kept none. In the last: {last.message}"
    output = context.project.read_output(rounds.finished[-1].output)
    raise Refusal(last.code, message, last.paths, final=True, output=output)


def _in_round(context: CycleContext, step: Callable[[CycleContext], ev.Event]) -> ev.Event:
    """Take a step on top of the last kept round, and drop the round if its work doesn't pass."""
    try:
        terms = _on_kept(context.terms, context.status.rounds.kept)
    except Refusal:  # The next step reports the conflict.
        return conclude(context, f"They ended early, because {context.status.branch} changed.")
    try:
        on_kept = replace(context, terms=terms)
        with broken_setup.blaming_the_work(on_kept):
            return step(on_kept)
    except Refusal as refusal:
        return replace(_dropped(context, refusal), is_final=refusal.final, gain=refusal.gain)
    except NeedsRuling as needed:
        found = counted(len(needed.findings), "finding")
        unruled = Refusal(Code.GATE_FAILED, f"The checks had {found}, with no ruling.")
        return _dropped(context, unruled)
    except Held as held:
        if held.reason.code is Code.BASE_FAILING:  # Every later round would fail in the same way.
            raise
        return _dropped(context, held.refusal)


def _on_kept(terms: Terms, kept: ev.Work | None) -> Terms:
    """Return the terms with the kept rounds as their base. Raises Refusal on a conflict."""
    if kept is None:
        return terms
    tree = terms.rebased(kept).tree
    base = trees.commit(terms.git, tree, [terms.base], "The rounds that were kept\n")
    return replace(terms, base=base, start=tree)


def _dropped(context: CycleContext, refusal: Refusal) -> ev.Round:
    output = context.project.store_output(refusal.output)
    return replace(_round_event(context), reason=refusal.reason, output=output)


def _round_event(context: CycleContext) -> ev.Round:
    """Return the event for the current round, with what it tried and no outcome yet."""
    status = context.journal.status
    summary = None
    if status.latest:
        work = status.latest.work
        paths = [change.path for change in context.terms.changes(work)]
        own_summary = work.statement and work.statement.summary
        summary = own_summary or (f"It changed {listed(paths)}." if paths else None)
    shortened = summary and well_formed(summary)[: limits.FEEDBACK_ROUND_LENGTH]
    return ev.Round(number=status.round, summary=shortened)


def _first_sentence(delay: Delay) -> str:
    """Return a delay's first sentence, without the advice on how to end the wait."""
    return f"{delay.reason.message.partition('. ')[0].rstrip('.')}."

"""The *line*: drafts whose second run was made on top of each other, in the order of the inbox.

A change needs two runs of the suite: one on the work, and one on the tree that lands. If the second
were made on the draft alone, the first landing would outdate every other draft. So it is made on
the tree that the branch will have if the owner approves the line in order. That is a guess, and the
draft itself contains nothing of it. If the guess is wrong, the run is made again before landing.

Bad work could try to use this in three ways:

- It passes only on top of another draft. But a run stands for its own tree alone, and the log
  refuses to land any other: see ``Evidence.has_passed_alone``.
- It fails in line, and hopes for better luck alone. It gets that run, because the other draft may
  be at fault, but both reviews then name the clash.
- It changes the policy for those behind it. Nothing is checked in line under another policy.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cyclegate.engine import baselines, records, test_side
from cyclegate.engine.context import CycleContext
from cyclegate.engine.findings import NeedsRuling
from cyclegate.engine.judging import Place
from cyclegate.engine.project import Project, cycle_of
from cyclegate.engine.terms import Terms
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.errors import CyclegateError
from cyclegate.git import history, trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Delay, Refusal

_IN_LINE = (State.VERIFIED, State.DRAFTED, State.APPROVED)


class _Failed(NamedTuple):
    is_duplicate: bool
    """Whether the drafts ahead already do its job. Otherwise a check fails on top of them."""


def drafts(project: Project, branch: str) -> list[Status]:
    """Return the drafts that can land in turn on a branch without another run."""
    tip = project.target(branch)
    by_base: dict[Oid | None, Status] = {}
    candidates = project.log.ledger.unfinished()
    for status in sorted(candidates, key=lambda each: (not each.approval, each.seq)):
        run = status.evidence.second_run
        if run and status.state in _IN_LINE and status.lands_on == branch:
            by_base.setdefault(run.base_tree, status)
    if not (tip and by_base):
        return []
    line, tree = [], trees.tree_of(project.git, tip)
    while next_in_line := by_base.pop(tree, None):
        line.append(next_in_line)
        tree = _tree_after(next_in_line)
    return line


def _tree_after(status: Status) -> Oid:
    assert status.evidence.second_run
    return status.evidence.second_run.checked_tree


def earlier_run(context: CycleContext, staged: Oid) -> ev.Verify | None:
    """Return the cycle's last second run, if it had this very tree, base and policy."""
    last = context.status.evidence.second_run
    base_tree = trees.tree_of(context.terms.git, context.terms.base)
    now = (staged, base_tree, context.project.policy_commit)
    if last is None or (last.checked_tree, last.base_tree, last.policy) != now:
        return None
    return ev.Verify(
        tree=staged,
        results=last.results,
        sandbox=last.sandbox,
        baseline=last.baseline,
        base_tree=base_tree,
        is_reused=True,
    )


def second_run(context: CycleContext, staged: Oid) -> ev.Verify | ev.Interference | None:
    """Make the second run at the end of the line. Unless it passes, the caller makes it alone."""
    under = {step.id for step in context.project.log.read().steps_under(context.status)}
    ahead = _drafts_ahead(context, under)
    outcome = _run_behind(context, staged, ahead) if ahead else None
    if not isinstance(outcome, _Failed):
        return outcome
    # Find the shortest part of the line on which it fails, by halving. It needs its own steps.
    passes = max((place for place, each in enumerate(ahead) if each.id in under), default=0)
    fails = len(ahead)
    while fails - passes > 1:
        middle = (passes + fails) // 2
        if _run_behind(context, staged, ahead[:middle]) == outcome:
            fails = middle
        else:
            passes = middle
    causes = [ahead[fails - 1].id]
    if causes[0] in under:  # The cause is ahead of that step, where it can't be tried.
        causes = [each.id for each in ahead[:fails] if each.id not in under]
    return ev.Interference(cycles=tuple(causes), is_duplicate=outcome.is_duplicate)


def _drafts_ahead(context: CycleContext, under: set[str]) -> list[Status]:
    """Return the line, or nothing if this cycle is to be checked alone."""
    project, status = context.project, context.status
    # A committed record names its base, which doesn't exist until the drafts ahead have landed.
    if status.approval or context.terms.policy.records.commit or project.remote(status.branch):
        return []
    ahead = drafts(project, status.branch)
    if not under < {each.id for each in ahead}:  # The line must have its steps, and more.
        return []
    if any(cycle_of(each.definition).acceptance.sealed for each in (*ahead, status)):
        return []
    return ahead if history.has_all(project.git, [_tree_after(each) for each in ahead]) else []


def _run_behind(
    context: CycleContext, staged: Oid, ahead: Sequence[Status]
) -> ev.Verify | _Failed | None:
    """Check the work as if these drafts had landed. None means that nothing was learnt."""
    project, base_tree = context.project, _tree_after(ahead[-1])
    parent = project.tip(context.status.branch)
    base = trees.commit(project.git, base_tree, [parent], "The drafts that are ahead\n")
    try:
        terms = context.terms.moved_to(base)
        if terms.policy != context.terms.policy:
            return None
        return _run_on(context, staged, terms, tuple(each.id for each in ahead))
    except (Refusal, Delay, NeedsRuling, CyclegateError):  # A conflict, or a fault of the machine.
        return None


def _run_on(
    context: CycleContext, staged: Oid, terms: Terms, ahead: tuple[str, ...]
) -> ev.Verify | _Failed:
    # The baseline comes before the merge, as two fixes of one bug may well conflict. For work that
    # is marked as verified, it raises a mismatch only if the criterion passes.
    unmerged = _under_test(context, terms, context.work)
    try:
        baseline = baselines.after_work(replace(unmerged, was_verified=True))
    except Refusal as refusal:
        must_fail = terms.cycle.acceptance.before == "fail"
        if must_fail and refusal.reason.code is Code.BASELINE_MISMATCH:
            return _Failed(is_duplicate=True)
        raise
    work = terms.rebased(context.work)
    if work.tree == work.start:
        return _Failed(is_duplicate=True)
    tested, status = _under_test(context, terms, work), context.status
    tree, _ = records.apply_all(terms, tested.base.factory, work, status.decision)
    try:
        results = test_side.second_run(tested, tree, Place.UNTRIED, status.evidence.tests)
    except Refusal:
        return _Failed(is_duplicate=False)
    return ev.Verify(
        tree=staged,
        results=results,
        sandbox=tested.base.factory.sandbox.level,
        baseline=baseline,
        base_tree=trees.tree_of(terms.git, terms.base),
        in_line=ev.InLine(tree=tree, ahead=ahead),
    )


def _under_test(context: CycleContext, terms: Terms, work: ev.Work) -> WorkUnderTest:
    """Nobody is blamed for a failure in line, so it needs no more evidence than for new work."""
    base, rulings = replace(context, terms=terms).base(work), context.status.decision.rulings
    return replace(
        context.under_test(),
        terms=terms,
        base=base,
        work=work,
        rulings=terms.rulings(rulings),
        was_verified=False,
        is_hold_overruled=True,
    )

"""The *line*: drafts whose second run was made on top of each other, in the order of the inbox.

A change needs two runs of the suite: one on the work, and one on the tree that lands. If the second
were made on the draft alone, the first landing would outdate every other draft. So it is made on
the tree that the branch will have if the owner approves the line in order. That is a guess, and the
draft itself contains nothing of it. If the guess is wrong, the run is made again before landing.

Bad work could try to use this in four ways:

- It passes only on top of another draft. But a run stands for its own tree alone, and the log
  refuses to land any other: see ``Evidence.has_passed_alone``.
- It fails in line, and hopes for better luck alone. It gets that run, because the other draft may
  be at fault, but both reviews then name the clash.
- It changes the policy for those behind it. Nothing is checked in line under another policy.
- It runs in the checks of those behind it. So a cycle whose own commands get secrets or the network
  is checked alone, and the line ends before a draft that only a fetched log vouches for.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cyclegate.engine import baselines, provenance, records, stacks, test_side
from cyclegate.engine.context import CycleContext
from cyclegate.engine.evaluation import evaluate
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
from cyclegate.lifecycle.values import replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Delay, Refusal
from cyclegate.trust.verdicts import Verdict

_IN_LINE = (State.VERIFIED, State.DRAFTED, State.APPROVED)


class Failed(NamedTuple):
    """A second run that didn't pass on top of other drafts."""

    ahead: Sequence[Status]
    is_duplicate: bool
    """Whether the drafts ahead already do its job. Otherwise a check fails on top of them."""


def drafts(project: Project, branch: str) -> list[Status]:
    """Return the drafts that can land in turn on a branch without another run."""
    tip = project.target(branch)
    by_base: dict[Oid | None, Status] = {}
    candidates, foreign = project.log.ledger.unfinished(), provenance.read(project).foreign
    for status in sorted(candidates, key=lambda each: (not each.approval, each.seq)):
        run = status.evidence.second_run
        is_waiting = status.state in _IN_LINE and status.lands_on == branch
        if run and is_waiting and status.id not in foreign:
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


def reusable_run(context: CycleContext, staged: Oid) -> ev.Verify | None:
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


def second_run(context: CycleContext, staged: Oid) -> ev.Verify | Failed | None:
    """Make the second run at the end of the line. Unless it passes, the caller makes it alone."""
    ahead = _drafts_ahead(context)
    return _run_behind(context, staged, ahead) if ahead else None


def find_cause(context: CycleContext, staged: Oid, failed: Failed) -> ev.Interference:
    """Name the draft that stops work which passes alone, by halving the line."""
    ahead, under = failed.ahead, _steps_under(context)
    passes = max((place for place, each in enumerate(ahead) if each.id in under), default=0)
    fails = len(ahead)
    while fails - passes > 1:
        middle = (passes + fails) // 2
        outcome = _run_behind(context, staged, ahead[:middle])
        if isinstance(outcome, Failed) and outcome.is_duplicate == failed.is_duplicate:
            fails = middle
        else:
            passes = middle
    causes = [ahead[fails - 1].id]
    if causes[0] in under:  # The cause is ahead of that step, where it can't be tried.
        causes = [each.id for each in ahead[:fails] if each.id not in under]
    return ev.Interference(cycles=tuple(causes), is_duplicate=failed.is_duplicate)


def _steps_under(context: CycleContext) -> set[str]:
    """Return the steps that the cycle is built on, and that aren't on its branch."""
    under = {step.id for step in context.project.log.ledger.steps_under(context.status)}
    # One that has landed on a branch of its own is finished, so the ledger doesn't list it.
    if step := stacks.footing_of(context.project, context.status).step:
        under.add(step)
    return under


def _drafts_ahead(context: CycleContext) -> list[Status]:
    """Return the line, or nothing if this cycle is to be checked alone."""
    project, status, cycle = context.project, context.status, context.terms.cycle
    # A committed record names its base, which doesn't exist until the drafts ahead have landed.
    if status.approval or context.terms.policy.records.commit or project.remote(status.branch):
        return []
    if any(command.network or command.pass_env for command in (cycle.acceptance, *cycle.records)):
        return []
    project.log.read()
    ahead = drafts(project, status.branch)
    if not _steps_under(context) < {each.id for each in ahead}:  # It needs its steps, and more.
        return []
    if any(cycle_of(each.definition).acceptance.sealed for each in (*ahead, status)):
        return []
    return ahead if history.has_all(project.git, [_tree_after(each) for each in ahead]) else []


def _run_behind(
    context: CycleContext, staged: Oid, ahead: Sequence[Status]
) -> ev.Verify | Failed | None:
    """Check the work as if these drafts had landed. None means that nothing was learnt."""
    project = context.project
    parent = project.tip(context.status.branch)
    base = trees.commit(project.git, _tree_after(ahead[-1]), [parent], "The drafts ahead\n")
    with suppress(Delay, NeedsRuling, CyclegateError):
        if project.rules(base).policy != context.terms.policy:
            return None
        # There is a conflict, or the baseline isn't met. A duplicate can cause either.
        with suppress(Refusal):
            return _run_on(context, staged, context.terms.moved_to(base), ahead)
        if _is_already_met(context, base):
            return Failed(ahead, is_duplicate=True)
    return None


def _run_on(
    context: CycleContext, staged: Oid, terms: Terms, ahead: Sequence[Status]
) -> ev.Verify | Failed:
    work = terms.rebased(context.work)
    if work.tree == work.start:
        return Failed(ahead, is_duplicate=True)
    tested, status = _under_test(context, terms, work), context.status
    baseline = baselines.after_work(tested)
    tree, _ = records.apply_all(terms, tested.base.factory, work, status.decision)
    try:
        results = test_side.second_run(tested, tree, Place.UNTRIED, status.evidence.tests)
    except Refusal:
        return Failed(ahead, is_duplicate=False)
    return ev.Verify(
        tree=staged,
        results=results,
        sandbox=tested.base.factory.sandbox.level,
        baseline=baseline,
        base_tree=terms.base_tree,
        in_line=ev.InLine(tree=tree, ahead=tuple(each.id for each in ahead)),
    )


def _is_already_met(context: CycleContext, base: Oid) -> bool:
    """Whether the criterion passes on a base without the work.

    Its files replace the base's, with no merge, because two tests of one bug often conflict.
    """
    terms, acceptance = context.terms, context.terms.cycle.acceptance
    if terms.criterion is None or acceptance.before != "fail":
        return False
    paths = [*terms.definition.frozen_paths, *acceptance.written]
    start = trees.edit(terms.git, base, trees.entries(terms.git, context.under_test().start, paths))
    there = replace(context, terms=replace(terms, base=base, start=start)).base(context.work)
    [checked] = evaluate(there.without_work, start, [terms.criterion], "baseline")
    return checked.result.verdict is Verdict.PASS


def _under_test(context: CycleContext, terms: Terms, work: ev.Work) -> WorkUnderTest:
    """Return the work to check in line. It counts as new, since a failure there refuses nothing."""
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

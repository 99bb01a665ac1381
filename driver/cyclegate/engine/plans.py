"""Runs the owner's test of a whole plan, on the branch with all of its steps.

It decides only whether the plan is shown as complete. Each step still lands by its own checks.
"""

from contextlib import suppress

from cyclegate.config.commands import CRITERION
from cyclegate.config.fields import Runs
from cyclegate.engine import provenance, waiting
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.evaluation import Base, evaluate
from cyclegate.engine.project import Project
from cyclegate.engine.terms import Terms
from cyclegate.errors import CyclegateError
from cyclegate.git import trees, union
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.locks import Busy
from cyclegate.text import listed, well_formed
from cyclegate.trust.changes import Oid
from cyclegate.trust.verdicts import Result, Verdict
from cyclegate.workspace.workspace import WorkspaceFactory, task


class _Conflict(Exception):
    """The steps can't all be merged onto the branch."""


def workspaces(project: Project, branch: str, output_name: str) -> WorkspaceFactory:
    """Return a factory of workspaces on a branch's tip, for commands that belong to no cycle."""
    tip = project.tip(branch)
    settings = project.rules(tip).policy.workspace
    return WorkspaceFactory(project.repo, settings, output_name, tip, attempt=0, branch=branch)


def run_accept(factory: WorkspaceFactory, plan: ev.Plan, tree: Oid) -> Checked:
    """Run the plan's test on a tree, with its files as the owner had them."""
    assert plan.accept
    tree = trees.edit(factory.repo.git, tree, {file.path: file.entry for file in plan.files})
    check = Check(task(CRITERION, plan.accept, Runs()))
    [checked] = evaluate(Base.of(factory), tree, [check], "whole plan")
    return checked


def try_plan(project: Project, name: str, *, again: bool) -> None:
    """Log the result of a plan's test, if every step has a draft.

    A result on the same tree is kept, unless it isn't a pass and the owner asks for it ``again``.
    """
    with suppress(Busy), project.driving(f"plan {name}"):
        ledger = project.log.read()
        plan, last = ledger.plans[name].plan, ledger.plans[name].trial
        steps = ledger.drafted_steps(plan)
        if not steps or not _is_owners(project, plan, steps):
            return
        if last and again and last.result.verdict is not Verdict.PASS:
            last = None
        tree: Oid | None
        try:
            tree, result = _try_steps(project, plan, steps, last)
        except (_Conflict, CyclegateError) as error:
            tree, cause = None, well_formed(str(error)).rstrip(".")
            result = Result(name=CRITERION, verdict=Verdict.ERROR, exit=0, seconds=0, cause=cause)
        digests = tuple(step.decision.last_digest for step in steps)
        project.log.append("", ev.TryPlan(plan=name, digests=digests, tree=tree, result=result))


def _try_steps(
    project: Project, plan: ev.Plan, steps: list[Status], last: ev.TryPlan | None
) -> tuple[Oid, Result]:
    """Return the test's result, and the tree on which it was decided.

    It must also pass with the branch's own tests, so that edits to tests which the owner hasn't
    approved never help it.
    """
    factory = workspaces(project, steps[0].branch, plan.steps[-1])
    tree = _with_steps(project, factory.base, steps)
    if last and last.tree == tree:
        return tree, last.result
    terms = replace(Terms.of(project, steps[0]), base=factory.base)
    code_alone = terms.with_test_side(tree, factory.base)
    result = run_accept(factory, plan, tree).result
    if result.verdict is not Verdict.PASS or code_alone == tree:
        return tree, result
    strict = run_accept(factory, plan, code_alone).result
    if strict.verdict is Verdict.PASS:
        return tree, result
    edited = listed(sorted(trees.changed_paths(project.git, code_alone, tree)))
    cause = well_formed(f"it passes only with the steps' edits to {edited}, which haven't landed")
    return code_alone, replace(strict, cause=cause)


def _is_owners(project: Project, plan: ev.Plan, steps: list[Status]) -> bool:
    """Whether this clone may run the plan's command. A fetched log could hold any command."""
    if any(provenance.is_foreign(project, step.id) for step in steps):
        return False
    return any(step.registration.plan == plan for step in steps)


def _with_steps(project: Project, tip: Oid, steps: list[Status]) -> Oid:
    git, patterns = project.git, project.rules(tip).policy.landing.union
    tree = trees.tree_of(git, tip)
    for step in steps:
        assert step.draft
        if not waiting.has_landed(project, step.id, step.branch):
            base = trees.tree_of(git, step.draft.base)
            tree, conflicts = union.merge(git, base, step.draft.tree, tree, patterns)
            if conflicts:
                raise _Conflict(f"{step.id} conflicts with the rest, in {listed(conflicts)}")
    return tree

"""Reproduces a bug report: an agent writes the criterion's test before any fix exists.

The test is built like any other work, and then ``freeze`` replaces the usual checks. From then on
it is part of the tree that builds start from, so it is the difference between a cycle's ``base``
and its ``start``.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from cyclegate.config import commands
from cyclegate.engine import fixers, judging
from cyclegate.engine.checking import Checked, run_check
from cyclegate.engine.context import CycleContext
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.text import listed, well_formed
from cyclegate.trust import reproductions
from cyclegate.trust.bounds import Violation, out_of_bounds
from cyclegate.trust.changes import FILE, PROGRAM, Oid, decode_path
from cyclegate.trust.junit import Listing
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.verdicts import Verdict, meets_baseline
from cyclegate.workspace.outputs import tail


class Conflict(Refusal):
    """The frozen test doesn't merge with a new base, and has to be written again."""


def within_tests(context: CycleContext) -> CycleContext:
    """Return the context in which the only allowed paths are those where tests may be written."""
    cycle = context.cycle
    return replace(context, cycle=cycle.model_copy(update={"allow": cycle.acceptance.tests}))


def freeze(context: CycleContext) -> ev.Event:
    """Check that the work only adds tests, and that they fail. Make them the criterion's files."""
    context = within_tests(context)
    context.factory().outputs.blame(None)
    if not context.work_changes:
        raise Refusal(Code.NO_CHANGE, " ".join(["No test was written.", *context.work.notes]))
    if found := context.work_violations() or list(_changes_to_old_tests(context)):
        raise out_of_bounds("The reproducing test is", found)
    context = fixers.apply(context)  # Once the test is frozen, nothing can format it.
    paths = tuple(change.path for change in context.work_changes)
    checked = _failing_run(context, paths)
    statement = context.work.statement
    reproduction = ev.Reproduction(
        paths=paths,
        output=trees.write_blob(context.git, tail(checked.output).encode()),
        summary=statement.summary if statement else None,
    )
    return ev.Reproduce(reproduction=reproduction, start=context.work.tree, result=checked.result)


def on_new_base(context: CycleContext) -> Oid:
    """Return the context's base with the frozen test. Raises Conflict if they don't merge."""
    git, status = context.git, context.status
    assert status.base and status.start and status.reproduction
    old, new = (trees.tree_of(git, commit) for commit in (status.base, context.base))
    tree, conflicts = trees.merge(git, old, status.start, new)
    moved = {change.path for change in context.changes(new, tree)} - {*status.reproduction.paths}
    if conflicts or moved:
        raise Conflict(Code.CONFLICT, f"The reproducing test conflicts with {status.branch}.")
    return tree


def _changes_to_old_tests(context: CycleContext) -> Iterator[Violation]:
    for path, old, new in context.work_changes:
        if new is None:
            yield Violation(path, "it may delete nothing")
        elif new.mode not in ([old.mode] if old else [FILE, PROGRAM]):
            yield Violation(path, "it may only add plain files")
        elif well_formed(path) != path:
            yield Violation(path, "the name isn't UTF-8")
        elif old and not (new.mode in (FILE, PROGRAM) and _only_adds(context, old.oid, new.oid)):
            yield Violation(path, "it may add tests, but not change those that exist")


def _only_adds(context: CycleContext, old: Oid, new: Oid) -> bool:
    return reproductions.only_adds(*map(decode_path, trees.read_blobs(context.git, [old, new])))


def _failing_run(context: CycleContext, paths: Sequence[str]) -> Checked:
    """Run the new test on the base. Raises Refusal unless it is the new test that fails."""
    files = reproductions.runnable(paths)
    checked = _run(context, files, context.work.tree)
    result, after = checked.result, checked.listing
    context.factory().outputs.blame(checked.output)
    if not meets_baseline(result.verdict, "fail") or checked.modified:
        raise _mismatch(f"it {result.ending}", paths)
    existing = [c.path for c in context.work_changes if c.old and c.path in files]
    runs_all = commands.FILES not in commands.written(context.cycle.acceptance.run)
    before = _run(context, existing, context.start) if existing or runs_all else None
    older = (before and before.listing) or Listing()
    if after and (silenced := reproductions.silenced(older, after)):
        why = f"it makes {listed([case.label for case in silenced])} skip"
        raise out_of_bounds("The reproducing test is", [Violation(path, why) for path in paths])
    if after and not reproductions.has_new_failure(older, after):
        raise _mismatch("no new test failed", paths)
    if not after and before and before.result.verdict is not Verdict.PASS:
        raise _mismatch("the command also fails without it. Put it in a new file", paths)
    context.factory().outputs.blame(None)
    return checked


def _run(context: CycleContext, files: Sequence[str], tree: Oid) -> Checked:
    task = judging.criterion(context).task
    task = structs.replace(task, command=commands.with_files(task.command, files))
    with context.factory(0).open(tree, "baseline") as workspace:
        return run_check(workspace, task)


def _mismatch(problem: str, paths: Sequence[str]) -> Refusal:
    message = f"The reproducing test must fail without a fix, but {problem}."
    return Refusal(Code.BASELINE_MISMATCH, message, paths)

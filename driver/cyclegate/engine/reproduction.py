"""Reproduces a bug report: an agent writes the criterion's test before any fix exists.

The test is built like any other work, and then ``freeze`` replaces the usual checks. From then on
it is part of the tree that builds start from, so it is the difference between a cycle's ``base``
and its ``start``.
"""

from collections.abc import Iterator, Sequence

from msgspec import structs

from cyclegate.config import commands
from cyclegate.engine import fixers
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.context import CycleContext
from cyclegate.engine.evaluation import Base, evaluate
from cyclegate.engine.terms import Terms
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.text import listed, well_formed
from cyclegate.trust import reproductions
from cyclegate.trust.bounds import Violation, out_of_bounds
from cyclegate.trust.changes import FILE, PROGRAM, Oid, decode_path
from cyclegate.trust.junit import Listing
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.verdicts import Verdict, meets_baseline


def freeze(context: CycleContext) -> ev.Event:
    """Check that the work only adds tests, and that they fail. Make them the criterion's files."""
    terms, work = context.terms, context.work
    if not terms.changes(work):
        output = context.project.read_output(work.output)
        message = " ".join(["No test was written.", *work.notes])
        raise Refusal(Code.NO_CHANGE, message, output=output)
    if found := terms.violations(work) or list(_changes_to_old_tests(terms, work)):
        raise out_of_bounds("The reproducing test is", found)
    # Once the test is frozen, nothing can format it.
    work = fixers.apply(terms, context.base(work).factory, work)
    checked = _failing_run(terms, context.base(work), work)
    reproduction = ev.Reproduction(
        paths=tuple(change.path for change in terms.changes(work)),
        output=trees.write_blob(terms.git, checked.last_lines.encode()),
        summary=work.statement.summary if work.statement else None,
    )
    return ev.Reproduce(reproduction=reproduction, start=work.tree, result=checked.result)


def _changes_to_old_tests(terms: Terms, work: ev.Work) -> Iterator[Violation]:
    for path, old, new in terms.changes(work):
        if new is None:
            yield Violation(path, "it may delete nothing")
        elif new.mode not in ([old.mode] if old else [FILE, PROGRAM]):
            yield Violation(path, "it may only add plain files")
        elif well_formed(path) != path:
            yield Violation(path, "the name isn't UTF-8")
        elif old and not (new.mode in (FILE, PROGRAM) and _only_adds(terms, old.oid, new.oid)):
            yield Violation(path, "it may add tests, but not change those that exist")


def _only_adds(terms: Terms, old: Oid, new: Oid) -> bool:
    return reproductions.only_adds(*map(decode_path, trees.read_blobs(terms.git, [old, new])))


def _failing_run(terms: Terms, base: Base, work: ev.Work) -> Checked:
    """Run the new test on the base. Raises Refusal unless it is the new test that fails."""
    paths = [change.path for change in terms.changes(work)]
    files = reproductions.runnable(paths)
    checked = _run(terms, base, files, work.tree)
    result, after = checked.result, checked.listing
    if not meets_baseline(result.verdict, "fail") or checked.modified:
        raise _mismatch(f"it {result.ending}", paths, checked)
    existing = [c.path for c in terms.changes(work) if c.old and c.path in files]
    runs_all = commands.FILES not in commands.written(terms.cycle.acceptance.run)
    before = _run(terms, base, existing, terms.start) if existing or runs_all else None
    older = (before and before.listing) or Listing()
    if after and (silenced := reproductions.silenced(older, after)):
        why = f"it makes {listed([case.label for case in silenced])} skip"
        raise out_of_bounds("The reproducing test is", [Violation(path, why) for path in paths])
    if after and not reproductions.has_new_failure(older, after):
        raise _mismatch("no new test failed", paths, checked)
    if not after and before and before.result.verdict is not Verdict.PASS:
        raise _mismatch("the command also fails without it. Put it in a new file", paths, checked)
    return checked


def _run(terms: Terms, base: Base, files: Sequence[str], tree: Oid) -> Checked:
    task = terms.criterion.task
    task = structs.replace(task, command=commands.with_files(task.command, files))
    [checked] = evaluate(base.without_work, tree, [Check(task)], "baseline")
    return checked


def _mismatch(problem: str, paths: Sequence[str], checked: Checked) -> Refusal:
    message = f"The reproducing test must fail without a fix, but {problem}."
    return Refusal(Code.BASELINE_MISMATCH, message, paths, output=checked.last_lines)

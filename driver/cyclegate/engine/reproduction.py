"""Reproduces a bug report: an agent writes the criterion's test before any fix exists.

The test is built like any other work, and then ``freeze`` replaces the usual checks. From then on
it is part of the tree that builds start from, so it is the difference between a cycle's ``base``
and its ``start``.
"""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from cyclegate.config import commands
from cyclegate.engine import fixers
from cyclegate.engine.checking import Checked
from cyclegate.engine.context import CycleContext
from cyclegate.engine.evaluation import Base, evaluate, run_without_work
from cyclegate.engine.terms import Terms
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.text import well_formed
from cyclegate.trust import reproductions
from cyclegate.trust.bounds import Violation, out_of_bounds
from cyclegate.trust.changes import SUBMODULE, Change, is_test
from cyclegate.trust.junit import Case, Listing
from cyclegate.trust.reasons import Code, Refusal, reason
from cyclegate.trust.test_failures import HowItFailed, Manner, how_they_failed
from cyclegate.trust.verdicts import Verdict, meets_baseline


class _Trial(NamedTuple):
    """The test command's runs on some files, with the new test and without it."""

    files: tuple[str, ...]
    after: Checked
    before: Checked | None
    """None if there was nothing to run."""

    @property
    def old_tests(self) -> Listing:
        return (self.before and self.before.listing) or Listing()

    @property
    def failing(self) -> list[Case]:
        return reproductions.newly_failing(self.old_tests, self.after.listing or Listing())

    @property
    def problem(self) -> str | None:
        """Why these runs don't show that the new test fails."""
        result = self.after.result
        if not meets_baseline(result.verdict, "fail") or self.after.modified:
            return f"it {result.ending}"
        if self.after.listing:
            return None if self.failing else "no test newly fails"
        if self.before and self.before.result.verdict is not Verdict.PASS:
            return (
                "the command also fails without it, and lists no tests. "
                "Unless the command itself is broken, put the test in a new file"
            )
        return None


def freeze(context: CycleContext) -> ev.Event:
    """Check that the work is a test that fails for a good reason, and make it the criterion."""
    terms, work, attempts = context.terms, context.work, context.status.attempts
    _require_in_bounds(terms, work)
    # Once the test is frozen, nothing can format it.
    work = fixers.apply(terms, context.base(work).factory, work)
    base, paths = context.base(work), tuple(change.path for change in terms.changes(work))
    trial = _failing_trial(terms, base, work)
    output, how = trial.after.last_lines, _how_it_failed(terms, work, trial.failing)
    if how.manner is Manner.NEVER_RAN:
        message = f"The reproducing test {how}. Mend that, so that the bug is what fails it."
        raise Refusal(Code.BASELINE_MISMATCH, message, paths, output=output)
    may_go_back = len(attempts.doubted_trees) < terms.max_attempts
    if how.manner.is_doubtful and may_go_back and work.tree not in attempts.doubted_trees:
        message = (
            f"The reproducing test {how}, and such a test is usually wrong. Correct it or, if you "
            "are sure that this is the reported problem, hand in exactly the same test again."
        )
        why = reason(Code.BASELINE_MISMATCH, message, paths)
        return ev.Doubt(reason=why, output=context.project.store_output(output), tree=work.tree)
    _require_repeatable(terms, base, work, trial, how)
    listing = trial.after.listing
    reproduction = ev.Reproduction(
        paths=paths,
        output=trees.write_blob(terms.git, output.encode()),
        summary=work.statement.summary if work.statement else None,
        files=trial.files,
        selection=reproductions.select(trial.old_tests, listing) if listing else None,
        failure=how,
    )
    return ev.Reproduce(reproduction=reproduction, start=work.tree, result=trial.after.result)


def _require_in_bounds(terms: Terms, work: ev.Work) -> None:
    if not terms.changes(work):
        output = terms.project.read_output(work.output)
        message = " ".join(["No test was written.", *work.notes])
        raise Refusal(Code.NO_CHANGE, message, output=output)
    found = terms.violations(work)
    for path, _, new in terms.changes(work):
        if well_formed(path) != path:
            found.append(Violation(path, "the name isn't UTF-8"))
        elif new and new.mode == SUBMODULE:
            found.append(Violation(path, "a submodule"))
    if found:
        raise out_of_bounds("The reproducing test is", found)


def _failing_trial(terms: Terms, base: Base, work: ev.Work) -> _Trial:
    """Find the files on which the test command newly fails. Raises Refusal if there are none."""
    changes = terms.changes(work)
    files = reproductions.runnable([change.path for change in changes if change.new])
    trial = _try(terms, base, work, files)
    takes_files = commands.takes_files(terms.cycle.acceptance.run)
    if trial.problem and files and takes_files and _may_affect_other_tests(changes, trial):
        whole = _try(terms, base, work, [])
        trial = trial if whole.problem else whole
    if trial.problem:
        message = f"The reproducing test must fail without a fix, but {trial.problem}."
        paths = [change.path for change in changes]
        raise Refusal(Code.BASELINE_MISMATCH, message, paths, output=trial.after.last_lines)
    return trial


def _may_affect_other_tests(changes: Sequence[Change], trial: _Trial) -> bool:
    """Whether the work may be a new row of data, or new expected output, for tests elsewhere."""
    result = trial.after.result
    has_no_test = result.verdict is not Verdict.PASS and not result.tests
    has_no_test |= result.verdict is Verdict.UNSCORABLE  # tap lists a snapshot as a skipped file.
    return has_no_test or any(change.path not in trial.files for change in changes)


def _try(terms: Terms, base: Base, work: ev.Work, files: Sequence[str]) -> _Trial:
    """Run the test command on these files. With none, it runs every test."""
    [after] = evaluate(base.without_work, work.tree, [terms.test_command(files)], "baseline")
    existing = _with_old_tests(terms, files)
    runs_all = not files or not commands.takes_files(terms.cycle.acceptance.run)
    before = None
    if existing or runs_all:
        before = run_without_work(base, terms.test_command(existing), terms.start)
    return _Trial(tuple(files), after, before)


def _with_old_tests(terms: Terms, files: Sequence[str]) -> list[str]:
    """Return the files for which the test command has something to run without the new test."""
    if not commands.takes_folders(terms.cycle.acceptance.run):
        return list(trees.entries(terms.git, terms.start, files))
    folders = trees.listings(terms.git, terms.start, map(posixpath.dirname, files))
    return [path for path in files if any(map(is_test, folders[posixpath.dirname(path)]))]


def _how_it_failed(terms: Terms, work: ev.Work, failing: Sequence[Case]) -> HowItFailed:
    report = f"{terms.cycle.title}\n{terms.cycle.goal}"
    own = trees.changed_paths(terms.git, work.start, work.tree)
    paths = trees.all_paths(terms.git, work.tree) if failing else []
    return how_they_failed(failing, report, paths, lambda p: p in own or terms.is_test_side(p))


def _require_repeatable(
    terms: Terms, base: Base, work: ev.Work, trial: _Trial, how: HowItFailed
) -> None:
    """Run the test again. If it fails only now and then, any fix could pass it by luck."""
    check = terms.test_command(trial.files)
    [checked] = evaluate(base.without_work, work.tree, [check], "baseline again")
    again = trial._replace(after=checked)
    if again.problem:
        difference = again.problem
    elif {case.identity for case in again.failing} != {case.identity for case in trial.failing}:
        difference = "other tests failed"
    elif _how_it_failed(terms, work, again.failing) != how:
        difference = "it failed in another way"
    else:
        return
    message = f"The reproducing test must fail twice in the same way, but next time {difference}."
    paths = [change.path for change in terms.changes(work)]
    raise Refusal(Code.BASELINE_MISMATCH, message, paths, output=checked.last_lines)

"""Decides what a failed check means: a refusal, a wait, or a pass that the policy excuses.

The rules are in ``trust.blame``, ``trust.same_failure`` and ``trust.flakes``. This module makes the
further runs that they need as evidence, in this order:

1. The base runs, and again if it fails.
2. Tests that fail alike on both sides are set aside, and the gate must pass without them.
3. If the base explains the failure, the work is held until the base is fixed.
4. If the failure may be a flake, a series of runs excuses it or refuses the work.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from cyclegate.config.commands import CRITERION
from cyclegate.engine import known_failures
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.evaluation import evaluate, gates_before, run_without_work
from cyclegate.engine.runs import Key
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.git import trees
from cyclegate.state_files import StateFile
from cyclegate.text import listed
from cyclegate.trust import blame, flakes
from cyclegate.trust.blame import Fault, Run
from cyclegate.trust.flakes import WHOLE_CHECK, Failures, Rules, Series, Side
from cyclegate.trust.junit import Mark
from cyclegate.trust.reasons import Code, Held, Refusal, loggable
from cyclegate.trust.reports import require_junit
from cyclegate.trust.same_failure import Likeness
from cyclegate.trust.verdicts import Result, Verdict


def run_of(checked: Checked, *, junit: bool = False) -> Run:
    """Reduce a finished check to the facts that decide blame."""
    report = checked.report
    result = require_junit(checked.result, report) if junit else checked.result
    if report is None:
        return Run(result)
    if report.listing is None:
        findings = frozenset(f"{each.item} {each.text}".strip() for each in report.findings)
        return Run(result, findings, gives_verdict=True)
    marks = {name: case.mark for name, case in blame.cases_by_id(report.listing).items()}
    failed = frozenset(name for name, mark in marks.items() if mark >= Mark.FAILED)
    passed = frozenset(name for name, mark in marks.items() if mark is Mark.PASSED)
    has_gaps = checked.incomplete or checked.modified or Mark.UNLOADED in marks.values()
    return Run(result, failed, passed, is_complete=not (has_gaps or report.listing.crashed))


def resolve(
    tested: WorkUnderTest,
    check: Check,
    first: Checked,
    run_again: Callable[[Check], Checked],
    refusal: Callable[[Result, Checked], Refusal],
) -> Checked:
    """Return a run of the check that didn't fail, or whose failure the policy excuses.

    ``run_again`` runs the check, or a variant of it, with the work in a new checkout.

    Raises:
        Refusal: The work is at fault. ``refusal`` makes it.
        Held: It may not be.
    """
    return _Inquiry(tested, check, check, run_again, refusal).resolve(first)


def tolerate(tested: WorkUnderTest, check: Check, checked: Checked) -> Checked:
    """Turn a failure into a pass if the policy tolerates every test that failed. Nothing reruns."""
    if not (check.tolerant and run_of(checked).failed):
        return checked
    check = replace(check, reruns=0)
    checks = [replace(each, reruns=0) for each in tested.checks]
    with (
        closing(evaluate(tested.base, tested.work.tree, checks, "rerun")) as runs,
        suppress(Refusal, Held),
    ):
        refusal = Refusal(Code.GATE_FAILED, "")
        return resolve(tested, check, checked, partial(runs.again, check), lambda *_: refusal)
    return checked


class _DoubtKey(Key, frozen=True, kw_only=True):
    cycle: str
    candidate: int
    check: str


class _Doubt(StateFile, frozen=True):
    """Carries a failure that held the work over to later ticks, so that one pass isn't enough."""

    is_open: bool = False


class _Inquiry(Struct):
    """The runs that decide one check's failure."""

    tested: WorkUnderTest
    gate: Check
    """The check as the policy or the cycle has it."""
    check: Check
    """What is being judged: the same, or its variant without the known failures."""
    run_again: Callable[[Check], Checked]
    refusal: Callable[[Result, Checked], Refusal]
    _work: list[Checked] = field(default_factory=list)
    """The runs of the whole check with the work."""
    _base: list[Checked] = field(default_factory=list)
    _base_runs: int = 0

    def resolve(self, first: Checked) -> Checked:
        self._work.append(first)
        run, tested = self._run_of(first), self.tested
        if run.passes:
            is_in_doubt = tested.was_verified and tested.base.runs.kept(self._key, _Doubt).is_open
            return self._weigh_flake([frozenset([WHOLE_CHECK])]) if is_in_doubt else first
        base = self._explanation()
        if base and (passed := self._without_known_failures(first, base)):
            return passed
        fault = blame.fault_of(run, base, was_verified=tested.was_verified)
        if base and fault is not Fault.WORK:
            raise self._base_failing(self._why_held(fault, base))
        if tested.was_verified and run.result.verdict is Verdict.ERROR:
            self._hold_if_it_cannot_finish()
        if tested.was_verified or run.was_killed:
            return self._weigh_flake(base=base)
        if self._may_rerun(run, base):
            changes = trees.changes(tested.base.git, tested.base.commit, tested.work.tree)
            return self._weigh_flake(base=base, touched=blame.touched_tests(run, changes))
        raise self._refused()

    def _run_of(self, checked: Checked) -> Run:
        return run_of(checked, junit=self.check.junit)

    def _may_rerun(self, run: Run, base: Run | None) -> bool:
        return bool(self.check.reruns) and blame.may_rerun(run, base)

    # The base

    def _explanation(self) -> Run | None:
        """Return the run that shows whether the base could have caused the failure.

        The criterion is meant to fail on the base, so for it, only a gate that fails there is
        evidence. New work doesn't get that benefit, because its purpose may be to fix the gate.
        """
        tested = self.tested
        if self.check.task.name != CRITERION:
            base = self._repeatable_on_base()
            has_just_passed = tested.first_run and not tested.was_verified
            if has_just_passed and tested.work.ignored and not base.failed:
                return None  # It passed on this base with ignored files, which are now gone.
            return base
        for gate in tested.gates if tested.was_verified else ():
            run = _Inquiry(tested, gate, gate, self.run_again, self.refusal)._repeatable_on_base()
            if not run.passes:
                return run
        return None

    def _repeatable_on_base(self) -> Run:
        base = self.tested.base
        first = run_without_work(base, self.check, base.commit)
        if not self._run_of(first).passes and self._earlier_gates:
            first = self._run_on_base(self.check)  # It may have lacked the files that they leave.
        self._base.append(first)
        if self._run_of(first).passes:
            return self._run_of(first)
        self._base.append(self._run_on_base(self.check))
        return blame.repeatable(*map(self._run_of, self._base))

    @property
    def _earlier_gates(self) -> list[Check]:
        gates = {gate.task.name: gate for gate in self.tested.gates}
        gate = gates[self.gate.task.name]
        return [] if gate.parallel else gates_before(gate, self.tested.gates)

    def _run_on_base(self, check: Check) -> Checked:
        """Make a further run on the base. A later step of the cycle reuses the same runs."""
        self._base_runs += 1
        base, earlier = self.tested.base, tuple(gate.task for gate in self._earlier_gates)
        label = f"base, run {self._base_runs + 1}"
        return run_without_work(base, replace(check, earlier=earlier), base.commit, label)

    # Known failures

    def _without_known_failures(self, first: Checked, base: Run) -> Checked | None:
        """Return a pass if the failures are tolerated, or None if none of them can be."""
        tested, run = self.tested, self._run_of(first)
        known = blame.known_failures(run, base)
        if not known or self.check != self.gate or self.check.task.name == CRITERION:
            return None
        if not known_failures.is_tolerant(tested.base.git, tested.work.tree, self.check):
            return None
        others = run.failed - known
        if others and not (tested.was_verified or self._may_rerun(run, base)):
            return None
        try:
            self._require_same_failures(first, known)
            if run.result.exit == 0 and not others:  # So the runner has no other objection.
                rest = replace(run.result, verdict=Verdict.PASS, cause="")
                return known_failures.tolerated(first, known, rest)
            variant, checked = self._leave_out(first, known)
        except Held:
            if others:
                return None  # The work may be at fault for those, whatever the base does.
            raise
        inquiry = _Inquiry(tested, self.gate, variant, self.run_again, self._noting(known))
        if others:  # These failures still count, even if the new run doesn't have them.
            inquiry._work.append(checked)
            checked = _without_cases(first, known)
        return known_failures.tolerated(first, known, inquiry.resolve(checked).result)

    def _require_same_failures(self, first: Checked, known: frozenset[str]) -> None:
        found = known_failures.compare(first, self._base, sorted(known))
        branch = self.tested.terms.branch
        different = [test for test in found if found[test] is Likeness.DIFFERENT]
        if different and not self.tested.was_verified:
            raise self._refused(f"{listed(different)} failed on {branch} too, but in another way.")
        if unlike := [test for test in found if found[test] is not Likeness.SAME]:
            raise self._base_failing(
                f"{listed(unlike)} failed on {branch} too, but the reports don't show that it was "
                "in the same way."
            )

    def _leave_out(self, first: Checked, known: frozenset[str]) -> tuple[Check, Checked]:
        """Run the gate without its known failures, to show that all else it enforces holds."""
        tested = self.tested
        variants = known_failures.without(
            tested.base.factory, tested.work.tree, self.check, first, known
        )
        others = (run_of(first).passed | run_of(first).failed) - known
        for variant in variants:
            checked = self.run_again(variant)
            run = run_of(checked)
            # If it now runs more tests, it had stopped at a failure, and the base's list has gaps.
            had_stopped = len(run.passed | run.failed) > len(others)
            if checked.listing and known.isdisjoint(run.failed) and not had_stopped:
                return variant, checked
        raise self._base_failing(
            f"{listed(sorted(known))} failed on {tested.terms.branch} too. That isn't tolerated, "
            "because the runner couldn't be run without it to show that nothing else is wrong."
        )

    def _noting(self, known: frozenset[str]) -> Callable[[Result, Checked], Refusal]:
        note = f"That is with its known failures left out: {listed(sorted(known))}."

        def refusal(result: Result, checked: Checked) -> Refusal:
            return self.refusal(replace(result, notes=(*result.notes, note)), checked)

        return refusal

    # Flakes

    @property
    def _key(self) -> _DoubtKey:
        factory = self.tested.base.factory
        name = self.check.task.name
        return _DoubtKey(cycle=factory.cycle_id, candidate=factory.candidates, check=name)

    def _hold_if_it_cannot_finish(self) -> None:
        self._work.append(self.run_again(self.check))
        if self._work[-1].result.verdict is Verdict.ERROR and not self.tested.is_hold_overruled:
            self.tested.base.runs.keep(self._key, _Doubt(is_open=True))
            why = (
                "The check couldn't finish, which is no evidence against the work. "
                "A later run checks it again."
            )
            raise _hold(self.tested, Code.SETUP_ERROR, why, self._refused())

    def _weigh_flake(
        self,
        earlier: Sequence[Failures] = (),
        *,
        base: Run | None = None,
        touched: Failures = frozenset(),
    ) -> Checked:
        """Run a series, and return its last run if that excuses the failure."""
        has_base = self.check.task.name != CRITERION
        steady = base.failed if base and has_base and not base.gives_verdict else frozenset()

        def failures(checked: Checked) -> Failures:
            return self._run_of(checked).failures - steady

        def rerun(side: Side, tests: Failures | None) -> Failures | None:
            if tests:
                return self._rerun_alone(side, tests)
            if side is Side.BASE:
                return failures(_without_output(self._run_on_base(self.check)))
            self._work.append(self.run_again(self.check))
            return failures(self._work[-1])

        so_far = Series([*earlier, *map(failures, self._work)], [*map(failures, self._base)])
        is_excused, series = flakes.decide(
            so_far, rerun, Rules(self.check.reruns, touched, has_base)
        )
        on_work, on_base = series.tallies(series.failed)
        tally = f"failed in {on_work} runs with the work"
        if has_base:
            tally += f", and {on_base} without"
        if not is_excused:
            raise self._refused(f"It {tally}.")
        last = self._work[-1]
        if not self._run_of(last).passes:
            assert base
            raise self._base_failing(self._why_held(Fault.BASE, base))
        self.tested.base.runs.discard(self._key)
        names = sorted(test or self.check.task.name for test in series.failed)
        cause = f"flaky: {listed(names)} {tally}"
        return replace(last, result=replace(last.result, cause=cause, flaky=loggable(names)))

    def _rerun_alone(self, side: Side, tests: Failures) -> Failures | None:
        tested = self.tested
        if self.check != self.gate:
            return None  # One option can't both leave out some tests and pick others.
        variant = known_failures.only(
            tested.base.factory, tested.work.tree, self.check, self._last_failure, tests
        )
        if variant is None:
            return None
        checked = self.run_again(variant) if side is Side.WORK else self._run_on_base(variant)
        run = run_of(_without_output(checked))
        return run.failed & tests if tests <= run.failed | run.passed else None

    # The outcome

    @property
    def _last_failure(self) -> Checked:
        return next(each for each in reversed(self._work) if not self._run_of(each).passes)

    def _refused(self, *notes: str) -> Refusal:
        result = self._run_of(self._last_failure).result
        return self.refusal(replace(result, notes=(*result.notes, *notes)), self._last_failure)

    def _base_failing(self, why: str) -> Refusal | Held:
        if self.tested.is_hold_overruled:
            return self._refused()
        why += f" It goes on when {self.tested.terms.branch} is fixed."
        return _hold(self.tested, Code.BASE_FAILING, why, self._refused())

    def _why_held(self, fault: Fault, base: Run) -> str:
        tested = self.tested
        name, branch = base.result.name, tested.terms.branch
        if fault is Fault.BOTH_FAIL:
            known = (
                "Its reports can't be compared" if base.failed else "Only its exit code is known"
            )
            return (
                f"Without the work, on {branch}, the gate {name} {base.result.ending}. "
                f"{known}, so the work may or may not be at fault too."
            )
        why = f"The gate {name} also fails on {branch}, in {listed(sorted(base.failed))}."
        is_single = known_failures.is_tolerant(tested.base.git, tested.work.tree, self.check)
        if self.check.tolerant and not is_single:
            why += " Known failures aren't tolerated, because its command isn't a single runner."
        return why


def _without_output(checked: Checked) -> Checked:
    """Delete a run's output. A cycle keeps few, and a series would push out the failure's."""
    checked.output.unlink(missing_ok=True)
    return checked


def _without_cases(checked: Checked, tests: frozenset[str]) -> Checked:
    """Return a run as if it hadn't included these tests."""
    report = checked.report
    assert report and report.listing
    cases = blame.cases_by_id(report.listing)
    rest = [replace(c, mark=Mark.SKIPPED) if test in tests else c for test, c in cases.items()]
    listing = replace(report.listing, cases=tuple(rest))
    return replace(checked, report=replace(report, listing=listing))


def with_earlier_flakes(first_run: Sequence[Result], result: Result) -> Result:
    """Add a gate's flaky run in the workspace to its result on the staged tree, for the review."""
    for earlier in first_run:
        if earlier.name == result.name and earlier.flaky and not result.flaky:
            note = f"In the workspace, it was {earlier.cause}."
            return replace(result, flaky=earlier.flaky, notes=(*result.notes, note))
    return result


@contextmanager
def holding_verified_work(tested: WorkUnderTest) -> Iterator[None]:
    """Hold verified work instead of refusing it, if a record or a control fails on a new base.

    The base has the files that a record adds to and the code that a control edits.
    """
    try:
        yield
    except Refusal as refused:
        codes = (Code.BUILD_FAILED, Code.CONTROL_FAILED, Code.TIMEOUT)
        if not tested.was_verified or refused.reason.code not in codes:
            raise
        why = f"The same work passed before, so it goes on when {tested.terms.branch} is fixed."
        raise _hold(tested, Code.BASE_FAILING, why, refused) from None


def _hold(tested: WorkUnderTest, code: Code, why: str, refused: Refusal) -> Held:
    """Return the wait that replaces a refusal."""
    advice = f"The work is kept. To build again instead, run `cyclegate retry {tested.terms.id}`."
    return Held(code, f"{refused.reason.message} {why} {advice}", refused)

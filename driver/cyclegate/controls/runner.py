"""Runs controls: changes a copy of a tree, runs a check on it, and compares the verdict.

A check that always fails would seem to catch every change, so each check must first pass on an
unchanged copy. An ``error`` verdict never meets an expectation.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config.expectations import Expectation
from cyclegate.config.fields import Runs
from cyclegate.controls.probes import Probe, ProbeResult, run_probe
from cyclegate.engine.blaming import run_of
from cyclegate.engine.checking import Check
from cyclegate.engine.evaluation import Base, gates_before
from cyclegate.engine.known_failures import is_tolerant
from cyclegate.git import diffs, trees
from cyclegate.git.command import Git
from cyclegate.git.diffs import EditError
from cyclegate.sandbox.runner import in_background, result_of
from cyclegate.text import listed, well_formed
from cyclegate.trust.blame import has_only_known_failures
from cyclegate.trust.changes import Oid
from cyclegate.trust.control_results import ControlResult, Kind
from cyclegate.trust.rulings import Ruling, keyed
from cyclegate.trust.verdicts import Verdict
from cyclegate.workspace.workspace import Task, task


class Case(Struct, frozen=True, kw_only=True):
    """An expectation that is ready to run, or the error that stopped its edit from applying."""

    name: str
    kind: Kind
    check: Check
    tree: Oid
    change: Task | None = None
    expect: Verdict | None = None
    matches: str | None = None
    edit_error: EditError | None = None
    supplied: bool = False
    """Whether the work wrote it, rather than the owner."""


class CaseResult(NamedTuple):
    outcome: ControlResult
    output: str


def check_of(expectation: Expectation, checks: Mapping[str, Check], default: str | None) -> Check:
    """Return the check that an expectation runs. Raises LookupError if it names none."""
    name = expectation.check or default
    if expectation.run:
        check = Check(task("its command", expectation.run, Runs()))
    elif name and name in checks:
        check = checks[name]
    else:
        problem = f"no gate that runs a command is called {name!r}" if name else "it has no check"
        choice = f", or as `check` one of {listed([*checks])}" if checks else ""
        raise LookupError(f"{expectation.name}: {problem}. Give it a command as `run`{choice}.")
    timeout = expectation.timeout or check.task.timeout
    return replace(check, task=replace(check.task, timeout=timeout))


def prepare(git: Git, expectation: Expectation, check: Check, tree: Oid, patches: Oid) -> Case:
    """Apply an expectation's edit to ``tree``. Patch files are read from the tree ``patches``."""
    case = Case(
        name=expectation.name,
        kind=Kind(expectation.kind),
        check=check,
        tree=tree,
        expect=Verdict(expectation.expect) if expectation.expect else None,
        matches=expectation.matches,
    )
    if command := expectation.change:
        return replace(
            case, change=Task(name="change", command=command, timeout=check.task.timeout)
        )
    try:
        if (changed := _apply_edit(git, expectation, tree, patches)) == tree:
            raise EditError("it changes nothing")
    except EditError as edit_error:
        return replace(case, edit_error=edit_error)
    return replace(case, tree=changed)


def _apply_edit(git: Git, each: Expectation, tree: Oid, patches: Oid) -> Oid:
    if each.patch is None:
        assert each.path and each.find and each.replace is not None
        return diffs.replaced(git, tree, each.path, each.find, each.replace)
    patch = each.patch.encode() if "\n" in each.patch else _read_patch(git, patches, each.patch)
    # A diff written in a TOML string may lack the final newline that git requires.
    return diffs.patched(git, tree, patch.removesuffix(b"\n") + b"\n")


def _read_patch(git: Git, tree: Oid, path: str) -> bytes:
    if not trees.entries(git, tree, [path]) or (patch := trees.read(git, tree, path)) is None:
        raise EditError("its patch is neither a diff nor a file in the tree", f"patch = {path}")
    return patch


@dataclass
class Runner:
    """Runs cases against one tree, and remembers which checks pass on it unchanged."""

    base: Base
    tree: Oid
    parallel: bool = False
    """Whether all checks may run in parallel, and not only those marked ``parallel``."""
    rulings: Mapping[str, Ruling] = field(default_factory=dict)
    work: Oid = ""
    """The work's tree. If a finding quotes no sentence, its ruling holds for this tree only."""
    on_unchanged_failure: Callable[[Check, ProbeResult], bool] = lambda check, result: False
    """Called when a check doesn't pass on the unchanged copy. It may raise, or excuse that."""
    order: Sequence[Check] = ()
    """The checks in the order in which they run. A gate may need what an earlier one leaves."""
    _earlier: dict[str, tuple[Task, ...]] = field(default_factory=dict)
    """For each gate that has failed alone on the unchanged copy, the gates to run first."""
    _unchanged: dict[object, ProbeResult] = field(default_factory=dict)

    def run(self, cases: Sequence[Case]) -> list[CaseResult]:
        self.check_unchanged(case.check for case in cases if not case.edit_error)
        errors = [self._precondition_error(case) for case in cases]
        ready = [case for case, why in zip(cases, errors, strict=True) if not why]
        results = iter(self.probe([_probe_for(case) for case in ready]))
        return [
            _case_result(case, why or next(results))
            for case, why in zip(cases, errors, strict=True)
        ]

    def check_unchanged(self, checks: Iterable[Check], *, again: bool = False) -> None:
        """Run checks on the unchanged copy: each command once, with its longest timeout."""
        by_time = sorted(checks, key=lambda check: check.task.timeout)
        longest = {_unchanged_key(check): check for check in by_time}
        new = {key: check for key, check in longest.items() if again or key not in self._unchanged}
        probes = [Probe(label="unchanged", tree=self.tree, check=check) for check in new.values()]
        for (key, check), result in zip(new.items(), self._dispatch(probes), strict=True):
            self._unchanged[key] = self._compare_failures(check, result, result)
            if self._unchanged[key].verdict.clear:
                continue
            if earlier := self._untried_earlier_gates(check):
                self._earlier[check.task.name] = earlier
                self.check_unchanged([check], again=True)
            elif self.on_unchanged_failure(check, result):
                self._unchanged[key] = ProbeResult(verdict=Verdict.PASS, cause="flaky")

    def _untried_earlier_gates(self, check: Check) -> tuple[Task, ...]:
        """Return the gates whose files a check may need, if it has only been run without them."""
        name = check.task.name
        for gate in self.order:
            if gate.task.name == name and not gate.parallel and name not in self._earlier:
                return tuple(each.task for each in gates_before(gate, self.order))
        return ()

    def probe(self, probes: Sequence[Probe]) -> list[ProbeResult]:
        checks = [probe.check for probe in probes]
        results = list(zip(checks, self._dispatch(probes), strict=True))
        failed = [check for check, each in results if not each.verdict.clear]
        if alone := [check for check in failed if self._untried_earlier_gates(check)]:
            self.check_unchanged(alone)
            if any(check.task.name in self._earlier for check in alone):
                return self.probe(probes)  # They may have failed for lack of those gates' files.
        # If setup now fails on the unchanged copy too, the change wasn't the cause.
        self.check_unchanged([check for check, each in results if each.setup_failed], again=True)
        return [self._ignore_known_failures(check, each) for check, each in results]

    def _ignore_known_failures(self, check: Check, result: ProbeResult) -> ProbeResult:
        """Discount the tests that fail on the unchanged copy too: they didn't notice the change."""
        if not (check.tolerant and result.failed and run_of(result.failed).failed):
            return result
        self.check_unchanged([check])
        return self._compare_failures(check, result, self._unchanged[_unchanged_key(check)])

    def _compare_failures(
        self, check: Check, result: ProbeResult, unchanged: ProbeResult
    ) -> ProbeResult:
        """Turn a failure into a pass if the check tolerates every test that failed."""
        if not (result.failed and unchanged.failed):
            return result
        run = run_of(result.failed)
        is_known = run.passed and has_only_known_failures(run, run_of(unchanged.failed))
        if is_known and is_tolerant(self.base.git, self.tree, check):
            return replace(result, verdict=Verdict.PASS, cause="only known failures")
        return result

    def _precondition_error(self, case: Case) -> ProbeResult | None:
        """Return an error result if the case can't be run meaningfully, and otherwise None."""
        if case.edit_error:
            return ProbeResult(
                verdict=Verdict.ERROR, cause=str(case.edit_error), output=case.edit_error.detail
            )
        unchanged = self._unchanged[_unchanged_key(case.check)]
        if unchanged.verdict.clear:
            return None
        cause = f"{case.check.task.name} doesn't pass without the change: {unchanged.cause}"
        return replace(unchanged, verdict=Verdict.ERROR, cause=cause)

    def _dispatch(self, probes: Sequence[Probe]) -> list[ProbeResult]:
        """Run the serial probes here, then the parallel ones. Return the results in order."""
        if not probes:
            return []
        results: dict[int, ProbeResult] = {}
        for in_parallel, jobs in ((False, 1), (True, self.base.jobs)):
            group = {}
            for number, probe in enumerate(probes):
                if (self.parallel or probe.check.parallel) == in_parallel:
                    ruled = probe.check.task.with_rulings(self.rulings)
                    earlier = self._earlier.get(ruled.name, ())
                    check = replace(probe.check, task=ruled, parallel=in_parallel, earlier=earlier)
                    group[number] = replace(probe, check=check)
            with in_background(partial(run_probe, self.base), [*group.values()], jobs) as futures:
                results |= zip(group, map(result_of, futures), strict=True)
        with self._transcript.open("a", encoding="utf-8", errors="replace") as file:
            for n, probe in enumerate(probes):
                file.write(f"-- {probe.label}: {probe.check.task.name} {results[n].ending}\n")
                file.write(f"{results[n].output}\n")
        return [self._apply_rulings(probe.check, results[n]) for n, probe in enumerate(probes)]

    @cached_property
    def _transcript(self) -> Path:
        """The one output file that has the end of every probe's output, for ``logs``."""
        attempt = self.base.factory.attempt
        return self.base.factory.outputs.new(
            f"attempt {attempt}, controls" if attempt else "controls"
        )

    def _apply_rulings(self, check: Check, result: ProbeResult) -> ProbeResult:
        """Turn the result into a pass if the owner has ruled all of its findings benign."""
        if result.verdict is not Verdict.NEEDS_ADJUDICATION:
            return result
        findings = keyed(result.findings, check.task.name, self.work)
        rulings = (self.rulings.get(finding.key) for finding in findings)
        if all(each and each.ruling == "benign" for each in rulings):
            return replace(result, verdict=Verdict.PASS, cause="its findings are ruled benign")
        return result


def _unchanged_key(check: Check) -> object:
    """Return what must be equal for two checks to share one run on the unchanged copy."""
    task = check.task
    return task.command, task.network, task.pass_env, task.head, check.tolerant


def _probe_for(case: Case) -> Probe:
    return Probe(
        label=f"{case.kind} {case.name}",
        tree=case.tree,
        change=case.change,
        check=case.check,
        matches=case.matches,
    )


def _case_result(case: Case, result: ProbeResult) -> CaseResult:
    expected = (case.expect,) if case.expect else case.kind.expects
    ended = f"{case.check.task.name} {result.ending}"
    if result.verdict is Verdict.ERROR:
        cause = str(result)
    elif result.verdict not in expected:
        cause = f"{ended}, but the expected verdict is {expected[0]}"
        if case.kind is Kind.BLIND_SPOT:
            cause += "; if the gap is closed, make this a control and update the docs"
    elif not result.matched:
        cause = f"{ended}, but its output doesn't match {case.matches!r}"
    else:
        cause = ""
    outcome = ControlResult(
        name=case.name,
        kind=case.kind,
        check=case.check.task.name,
        verdict=result.verdict,
        met=not cause,
        cause=well_formed(cause),
        supplied=case.supplied,
    )
    return CaseResult(outcome, result.output)

"""The expectation runner: change a copy of a tree, run a check, expect a verdict.

A check that fails anyway would catch every change, so it is first seen to pass on the copy
unchanged. An ``error`` meets no expectation.

One check on one copy of a tree. Every run that the controls make goes through here.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.config.expectations import Expectation
from cyclegate.config.fields import Runs
from cyclegate.engine.checking import (
    Check,
    Copy,
    RemoteRunner,
    Spoiled,
    Undelivered,
    is_found,
    run_copy,
)
from cyclegate.errors import SetupError
from cyclegate.git import diffs, trees
from cyclegate.git.command import Git
from cyclegate.git.diffs import EditError
from cyclegate.sandbox.runner import in_background
from cyclegate.text import listed, well_formed
from cyclegate.trust.changes import Oid
from cyclegate.trust.control_results import Kind, Outcome
from cyclegate.trust.rulings import Ruling, keyed
from cyclegate.trust.verdicts import Finding, Verdict
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import Task, WorkspaceFactory, task


class Probe(Copy, frozen=True, kw_only=True):
    matches: str | None = None
    """A regular expression to look for in the check's output."""


class Probed(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    cause: str
    output: str = ""
    """The end of it."""
    findings: tuple[Finding, ...] = ()
    matched: bool = True
    timed_out: bool = False
    unready: bool = False
    """Whether the copy couldn't be made ready: the machine's fault, or else the change's."""

    def __str__(self) -> str:
        return f"{self.verdict} ({self.cause})"


def run_probes(
    factory: WorkspaceFactory,
    probes: Sequence[Probe],
    jobs: int,
    workers: RemoteRunner | None = None,
) -> list[Probed]:
    with in_background(partial(run_probe, factory, workers=workers), probes, jobs) as futures:
        return [future.result() for future in futures]


def run_probe(
    factory: WorkspaceFactory, probe: Probe, workers: RemoteRunner | None = None
) -> Probed:
    try:
        checked = run_copy(factory, workers, probe)
    except Spoiled as spoiled:
        return Probed(verdict=Verdict.ERROR, cause=spoiled.cause, output=spoiled.output)
    except Undelivered:
        raise
    except SetupError as error:
        return Probed(verdict=Verdict.ERROR, cause=error.message, unready=True)
    output = tail(checked.output, limits.OUTPUT_BYTES)
    # Only so many outputs are kept for a cycle, and these would push out the build's.
    checked.output.unlink(missing_ok=True)
    result = checked.result
    return Probed(
        verdict=result.verdict,
        cause=result.cause or f"exit {result.exit}",
        output=output[-limits.FEEDBACK_OUTPUT_BYTES :],
        findings=checked.findings,
        matched=not probe.matches or is_found(probe.matches, output),
        timed_out=result.timed_out,
    )


class Case(Struct, frozen=True, kw_only=True):
    """An expectation, made ready to run."""

    name: str
    kind: Kind
    check: Check
    tree: Oid
    change: Task | None = None
    expect: Verdict | None = None
    matches: str | None = None
    misfit: EditError | None = None
    supplied: bool = False


class Tried(NamedTuple):
    outcome: Outcome
    output: str


def check_of(expectation: Expectation, checks: Mapping[str, Check], default: str | None) -> Check:
    """Raises LookupError, with the fix, if it means none of these."""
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
    """A patch that is named by its path is read from the tree ``patches``."""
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
        if (changed := _edited(git, expectation, tree, patches)) == tree:
            raise EditError("it changes nothing")
    except EditError as misfit:
        return replace(case, misfit=misfit)
    return replace(case, tree=changed)


def _edited(git: Git, each: Expectation, tree: Oid, patches: Oid) -> Oid:
    if each.patch is None:
        assert each.path and each.find and each.replace is not None
        return diffs.replaced(git, tree, each.path, each.find, each.replace)
    patch = each.patch.encode() if "\n" in each.patch else _patch_file(git, patches, each.patch)
    # A diff that is typed into a TOML string may lack the line end that git requires.
    return diffs.patched(git, tree, patch.removesuffix(b"\n") + b"\n")


def _patch_file(git: Git, tree: Oid, path: str) -> bytes:
    if not trees.entries(git, tree, [path]) or (patch := trees.read(git, tree, path)) is None:
        raise EditError("its patch is neither a diff nor a file in the tree", f"patch = {path}")
    return patch


@dataclass
class Runner:
    factory: WorkspaceFactory
    tree: Oid
    jobs: int = 1
    parallel: bool = False
    """Whether every check may run beside another, and not only those that say so."""
    workers: RemoteRunner | None = None
    """They get the checks that may run beside another."""
    rulings: Mapping[str, Ruling] = field(default_factory=dict)
    work: Oid = ""
    """What a ruling on a finding with no sentence is tied to."""
    on_unsound: Callable[[Check, Probed], None] = lambda check, probed: None
    """Hears of a check that doesn't pass on the unchanged copy, and may raise."""
    _unchanged: dict[object, Probed] = field(default_factory=dict)

    def run(self, cases: Sequence[Case]) -> list[Tried]:
        self.prove(case.check for case in cases if not case.misfit)
        barred = [self._barred(case) for case in cases]
        ready = [case for case, why in zip(cases, barred, strict=True) if not why]
        answers = iter(self.probe([(case.check, _probe(case)) for case in ready]))
        return [_tried(case, why or next(answers)) for case, why in zip(cases, barred, strict=True)]

    def prove(self, checks: Iterable[Check], *, again: bool = False) -> None:
        """Run these on the unchanged copy: once for each command, with the longest of its times."""
        by_time = sorted(checks, key=lambda check: check.task.timeout)
        new = {
            _key(check): check for check in by_time if again or _key(check) not in self._unchanged
        }
        runs = [(c, Probe(label="unchanged", tree=self.tree, check=c.task)) for c in new.values()]
        for (key, check), probed in zip(new.items(), self._dispatch(runs), strict=True):
            self._unchanged[key] = probed
            if not probed.verdict.clear:
                self.on_unsound(check, probed)

    def probe(self, runs: Sequence[tuple[Check, Probe]]) -> list[Probed]:
        answers = self._dispatch(runs)
        # If the unchanged copy can't be made ready any more either, it wasn't the change's doing.
        unready = [
            check for (check, _), probed in zip(runs, answers, strict=True) if probed.unready
        ]
        self.prove(unready, again=True)
        return answers

    def _barred(self, case: Case) -> Probed | None:
        if case.misfit:
            return Probed(verdict=Verdict.ERROR, cause=str(case.misfit), output=case.misfit.detail)
        unchanged = self._unchanged[_key(case.check)]
        if unchanged.verdict.clear:
            return None
        cause = f"{case.check.task.name} doesn't pass without the change: {unchanged.cause}"
        return replace(unchanged, verdict=Verdict.ERROR, cause=cause)

    def _dispatch(self, runs: Sequence[tuple[Check, Probe]]) -> list[Probed]:
        apart = [self.parallel or check.parallel for check, _ in runs]
        answers: dict[int, Probed] = {}
        for free, jobs, workers in ((False, 1, None), (True, self.jobs, self.workers)):
            group = {n: self._told(probe) for n, (_, probe) in enumerate(runs) if apart[n] == free}
            probed = run_probes(self.factory, [*group.values()], jobs, workers)
            answers |= zip(group, probed, strict=True)
        return [self._ruled(check, answers[n]) for n, (check, _) in enumerate(runs)]

    def _told(self, probe: Probe) -> Probe:
        return replace(probe, check=probe.check.told(self.rulings))

    def _ruled(self, check: Check, probed: Probed) -> Probed:
        """Findings that the owner has ruled benign catch nothing."""
        if probed.verdict is not Verdict.NEEDS_ADJUDICATION:
            return probed
        given = (
            self.rulings.get(f.key) for f in keyed(probed.findings, check.task.name, self.work)
        )
        if all(each and each.ruling == "benign" for each in given):
            return replace(probed, verdict=Verdict.PASS, cause="its findings are ruled benign")
        return probed


def _key(check: Check) -> object:
    return check.task.command, check.task.network, check.task.pass_env


def _probe(case: Case) -> Probe:
    return Probe(
        label=f"{case.kind} {case.name}",
        tree=case.tree,
        change=case.change,
        check=case.check.task,
        matches=case.matches,
    )


def _tried(case: Case, probed: Probed) -> Tried:
    expected = (case.expect,) if case.expect else case.kind.expects
    gave = f"{case.check.task.name} gave {probed}"
    if probed.verdict is Verdict.ERROR:
        cause = str(probed)
    elif probed.verdict not in expected:
        cause = f"{gave}, and must give {expected[0]}"
        if case.kind is Kind.BLIND_SPOT:
            cause += "; if the gap is closed, make this a control and mend the docs"
    else:
        cause = "" if probed.matched else f"{gave}, but its output doesn't match {case.matches!r}"
    outcome = Outcome(
        name=case.name,
        kind=case.kind,
        check=case.check.task.name,
        verdict=probed.verdict,
        met=not cause,
        cause=well_formed(cause),
        supplied=case.supplied,
    )
    return Tried(outcome, probed.output)

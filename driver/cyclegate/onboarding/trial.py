"""Tries a new policy on the latest commit, for ``init``. Nothing is logged or committed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from cyclegate.agents.sessions import require_present
from cyclegate.config import commands
from cyclegate.config.policy import Policy
from cyclegate.engine.checking import Check, Checked, gates_of
from cyclegate.engine.evaluation import Base, evaluate
from cyclegate.engine.known_failures import can_tolerate
from cyclegate.errors import CyclegateError, SetupError
from cyclegate.git import trees
from cyclegate.git.repository import Repository
from cyclegate.lifecycle.progress import Progress
from cyclegate.onboarding.blind_spots import NO_TEST_LIST
from cyclegate.onboarding.differences import UNEXPLAINED, explain_difference, tests_marked
from cyclegate.onboarding.failure_counts import FailureCount, find_failure_count
from cyclegate.text import counted, listed, without_colours
from cyclegate.trust.changes import Oid
from cyclegate.trust.junit import Mark
from cyclegate.trust.verdicts import Verdict
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import Task, Workspace, WorkspaceFactory

_NAME = "_init"
"""Used in place of a cycle's id. No real cycle can have this one."""
_LINES_SHOWN = 12
_NOT_FOUND = 127


class Problem(NamedTuple):
    """Something that would stop a cycle, with what to change."""

    message: str
    output: str = ""


class GateTrial(NamedTuple):
    """How a gate did on the latest commit."""

    name: str
    fault: str = ""
    """Why no work could pass it, as a clause. Empty if work can."""
    advice: str = ""
    output: str = ""
    tests: int | None = None
    """How many tests it listed, or None if it gave no list."""
    known_failures: tuple[str, ...] = ()
    failure_count: FailureCount | None = None
    """How it says that no test failed, if it passed without a list."""

    @property
    def problem(self) -> Problem:
        return Problem(f"The gate {self.name} can't pass: {self.fault}. {self.advice}", self.output)

    def __str__(self) -> str:
        if self.fault:
            return self.fault
        if self.tests is None:
            return "it passes"
        if not self.known_failures:
            return f"it passes, with {counted(self.tests, 'test')}"
        failing = f"{len(self.known_failures):,} of {counted(self.tests, 'test')} already fail"
        return f"{failing}, which won't stop a fix: {listed(self.known_failures, 3)}"


class Tried(NamedTuple):
    """What a trial showed."""

    gates: tuple[GateTrial, ...] = ()
    """Empty if there was no workspace to run them in."""
    problems: tuple[Problem, ...] = ()
    runs_single_tests: bool | None = None

    @property
    def notes(self) -> Iterator[str]:
        if self.runs_single_tests is False:
            yield "Single test files couldn't be run, so [backlog] runs all of the tests."
        if not self.problems and self.gates and all(each.tests is None for each in self.gates):
            yield NO_TEST_LIST


def factory(repo: Repository, policy: Policy, tip: Oid, progress: Progress) -> WorkspaceFactory:
    return WorkspaceFactory(repo, policy.workspace, _NAME, tip, 0, progress)


def try_policy(
    factory: WorkspaceFactory,
    policy: Policy,
    optional: Sequence[str],
    run_files: str,
    samples: Sequence[str],
) -> Tried:
    """Run a policy's gates on the factory's base, and look for its agents' programs.

    Args:
        factory: Opens the workspaces.
        policy: The policy to try.
        optional: The gates whose failure is no problem, since they can be commented out.
        run_files: A command for single tests.
        samples: Test files to try that command on. With none, it isn't tried.
    """
    try:
        with _Trial(factory, policy) as trial:
            gates = tuple(trial.gates(optional))
            problems = [each.problem for each in gates if each.fault and each.name not in optional]
            is_single = None
            if samples and not problems:
                is_single = trial.runs_single_tests(run_files, samples)
            return Tried(gates, (*problems, *trial.agent_problems()), is_single)
    except _NoWorkspace as failure:
        return Tried(problems=(failure.problem,))
    except CyclegateError as error:
        return Tried(problems=(Problem(error.message),))


class _NoWorkspace(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class _Trial:
    """Runs checks in a workspace that it keeps open for as long as they leave it unchanged."""

    def __init__(self, factory: WorkspaceFactory, policy: Policy) -> None:
        self._factory, self._policy = factory, policy
        self._stack = ExitStack()
        self._opened: Workspace | None = None

    def __enter__(self) -> "_Trial":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def workspace(self) -> Workspace:
        """Return a workspace that no check has changed. Raises _NoWorkspace if there is none."""
        if self._opened:
            return self._opened
        factory = self._factory
        before = factory.outputs.files()
        try:
            tree = trees.tree_of(factory.repo.git, factory.base)
            self._opened = self._stack.enter_context(factory.open(tree, "trial"))
        except CyclegateError as error:
            ran = [path for path in factory.outputs.files() if path not in before]
            message = error.message.partition(" See `")[0]  # There is no cycle whose logs to see.
            if not ran:
                raise _NoWorkspace(Problem(message)) from None
            message += " Correct that command, or install what it needs."
            raise _NoWorkspace(Problem(message, _last_lines(tail(ran[-1])))) from None
        return self._opened

    def gates(self, optional: Sequence[str]) -> Iterator[GateTrial]:
        """Run each gate. The cause of a failure is looked for only if the gate isn't optional."""
        for gate in gates_of(self._policy):
            try:
                self.workspace().require_program(gate.task)
                checked = self._run(gate.task)
            except SetupError as error:
                program = commands.program(gate.task.command)
                is_missing = error.message.startswith(f"{program} is missing")
                fault = f"{program} isn't installed" if is_missing else "it couldn't run"
                yield GateTrial(gate.task.name, fault, error.message)
                continue
            tried = _judge(self._factory, gate, checked)
            if tried.fault and not tried.advice and tried.name not in optional:
                advice = explain_difference(self._factory, gate, checked)
                tried = tried._replace(advice=advice or UNEXPLAINED)
            yield tried

    def runs_single_tests(self, command: str, samples: Sequence[str]) -> bool:
        """Return whether a command with ``{files}`` runs the tests in any of these files."""
        timeout = max(gate.task.timeout for gate in gates_of(self._policy))
        for path in samples:
            filled = commands.with_files(command, [path])
            try:
                checked = self._run(Task(name=f"only {path}", command=filled, timeout=timeout))
            except SetupError:
                return False
            passes = checked.result.verdict is Verdict.PASS
            if checked.listing and (passes or _known_failures(checked)):
                return True
        return False

    def agent_problems(self) -> Iterator[Problem]:
        for name, agent in self._policy.agents.items():
            try:
                require_present(self.workspace(), name, agent)
            except CyclegateError as error:
                yield Problem(error.message)

    def _run(self, task: Task) -> Checked:
        base, check = Base.of(self._factory), Check(replace(task, lists_tests=True))
        [checked] = evaluate(base, base.commit, [check], "trial", workspace=self.workspace())
        if checked.modified:  # The next check would be blamed for that.
            self._stack.close()
            self._opened = None
        return checked


def _judge(factory: WorkspaceFactory, gate: Check, checked: Checked) -> GateTrial:
    result, output = checked.result, _last_lines(tail(checked.output))
    tried = GateTrial(gate.task.name, output=output)
    if result.verdict is Verdict.PASS and not checked.incomplete:
        return tried._replace(tests=result.tests)
    if failures := _known_failures(checked):
        if can_tolerate(factory.repo.git, factory.base, gate, checked):
            return tried._replace(tests=result.tests, known_failures=failures)
        advice = "Fix that first: this command can't be told to leave a test out."
        fault = f"{listed(failures, 3)} already failed"
        return tried._replace(fault=fault, advice=advice, tests=result.tests)
    if checked.modified:
        advice = "Make it leave tracked files alone."
        return tried._replace(fault=f"it changes {listed(checked.modified, 3)}", advice=advice)
    if result.timed_out:
        return tried._replace(fault=f"it {result.cause}", advice="Give it a longer `timeout`.")
    if result.exit == _NOT_FOUND:
        return tried._replace(fault="a program that it runs isn't installed", advice="Install it.")
    if result.exit:
        return tried._replace(fault=f"it fails on the latest commit, with exit {result.exit}")
    if gate.junit:
        advice = "Make it run the project's tests, or remove its `junit = true`."
        cause = checked.incomplete if checked.listing else "there is none"
        fault = f"its list of tests isn't usable: {cause or 'none of them passes'}"
        return tried._replace(fault=fault, advice=advice)
    if checked.listing:
        return tried
    return tried._replace(failure_count=find_failure_count(tail(checked.output)))


def _known_failures(checked: Checked) -> tuple[str, ...]:
    """Return the tests that fail, if the run is otherwise sound enough to tolerate them."""
    if not checked.listing or checked.incomplete or checked.modified or checked.listing.crashed:
        return ()
    if tests_marked(checked, Mark.UNLOADED) or not tests_marked(checked, Mark.PASSED):
        return ()
    return tuple(sorted(tests_marked(checked, Mark.FAILED)))


def _last_lines(output: str) -> str:
    plain = without_colours(output)
    return "\n".join(plain.strip().splitlines()[-_LINES_SHOWN:])

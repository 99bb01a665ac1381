"""``cyclegate doctor``: checks the set-up, in an order where each check relies on earlier ones.

It starts with the quick checks in ``diagnoses``. Then it runs the gates in scratch workspaces: on
the tip, where they must pass, and with the source deliberately broken, where they must fail.
"""

import os
import posixpath
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from cyclegate.agents.sessions import require_present
from cyclegate.config import commands
from cyclegate.config.cycle import Acceptance, Build, Record
from cyclegate.config.layout import Layout
from cyclegate.config.patterns import matches_any
from cyclegate.config.policy import Policy
from cyclegate.engine.checking import Check, Checked, gates_of
from cyclegate.engine.evaluation import Base, evaluate
from cyclegate.engine.project import Project, cycle_of
from cyclegate.errors import CyclegateError, Refused, SetupError
from cyclegate.git import trees
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.onboarding import blind_spots, diagnoses
from cyclegate.onboarding.diagnoses import Diagnosis, ok, problem, warning
from cyclegate.onboarding.differences import UNEXPLAINED, explain_difference, tests_marked
from cyclegate.onboarding.facts import checks_nothing
from cyclegate.onboarding.proof import Passing, prove
from cyclegate.onboarding.survey import Survey
from cyclegate.onboarding.templates import placeholder_gate
from cyclegate.review import upstream
from cyclegate.text import counted, listed
from cyclegate.trust.changes import Oid
from cyclegate.trust.junit import Mark
from cyclegate.trust.verdicts import Verdict
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import Workspace, WorkspaceFactory, task

_LINES_SHOWN = 15
_NAME = "_doctor"
"""Used in place of a cycle's id. No real cycle can have this one."""


def examine(folder: Path, progress: Progress) -> Iterator[Diagnosis]:
    """Yield each diagnosis in turn. This logs nothing, and changes none of the owner's files."""
    topic = "git"
    try:
        yield diagnoses.check_git(folder)
        topic = "repository"
        project = Project.find(folder)
        tip, diagnosis = diagnoses.check_head(project)
        yield diagnosis
        branches = filter(None, [project.repo.current_branch()])
        yield from (warning("repository", text) for text in upstream.behind(project, branches))
        yield from _continue_on_error("repository", diagnoses.check_missing_content(project, tip))
        yield from _continue_on_error("log", diagnoses.check_log(project))
        yield diagnoses.check_identity(project)
        topic = "state"
        yield diagnoses.check_state_folder(project.repo)
        topic = "policy"
        yield from diagnoses.check_policy(project, tip)
        topic = "sandbox"
        policy = project.rules(tip).policy
        yield diagnoses.check_sandbox(project.repo, policy)
        yield from diagnoses.check_shares(project, tip)
        yield from blind_spots.check_tokens(project, policy)
        yield from diagnoses.check_ceilings(project, tip)
        yield from diagnoses.protected(project, tip)
        survey = Survey(project.repo)
        yield from _check_gate_paths(survey, policy)
        yield from _continue_on_error("diff", blind_spots.check_diffs(survey, policy))
        yield from _continue_on_error("hooks", blind_spots.check_hooks(survey, policy))
        yield from _continue_on_error("workspace", _try_gates(project, tip, progress))
    except CyclegateError as error:
        yield problem(topic, error)


def _check_gate_paths(survey: Survey, policy: Policy) -> Iterator[Diagnosis]:
    """A typo in ``paths`` is valid, and would keep the gate from ever running."""
    for gate in policy.gates:
        if unmatched := [pattern for pattern in gate.paths if not survey.matching(pattern)]:
            yield warning(
                "policy",
                f"No file matches {listed(unmatched)}, in the paths of the gate {gate.name}. "
                "Patterns start at the repository's root, so write '**/*.py' for any folder.",
            )


def _continue_on_error(topic: str, check: Iterator[Diagnosis]) -> Iterator[Diagnosis]:
    """Run a check, and report its error as a problem so that the later checks still run."""
    try:
        yield from check
    except CyclegateError as error:
        yield problem(topic, error)


def _try_gates(project: Project, tip: Oid, progress: Progress) -> Iterator[Diagnosis]:
    """Run the gates on the tip, and then run those that passed on broken source."""
    layout, policy = project.rules(tip)
    factory = WorkspaceFactory(project.repo, policy.workspace, _NAME, tip, 0, progress)
    gates = gates_of(policy)
    passing = []
    with ExitStack() as stack:
        stack.callback(progress.stopped, _NAME)
        workspace = _open_workspace(stack, factory, trees.tree_of(project.git, tip))
        if isinstance(workspace, Diagnosis):
            yield workspace
            return
        prepared = ", and `setup` succeeds" if policy.workspace.setup else ""
        yield ok("workspace", f"A workspace can be created{prepared}.")
        yield from _check_programs(project, tip, workspace)
        for gate in gates:
            try:
                checked = _run_gate(workspace, gate, layout)
            except CyclegateError as error:
                yield problem("gate", error)
                continue
            yield (diagnosis := _diagnose_gate(factory, gate, checked))
            if diagnosis.level != "problem":
                passing.append(Passing(gate, checked))
                yield from _check_skipped(factory, gate, checked)
            elif checked.modified:
                break  # This gate changed the workspace, and the next would be blamed for it.
    if len(passing) == len(gates) and not any(each.checked.listing for each in passing):
        yield warning("list", blind_spots.NO_TEST_LIST)
    if passing:
        try:
            yield from prove(project, factory, passing, all_passed=len(passing) == len(gates))
        finally:
            progress.stopped(_NAME)


def _open_workspace(
    stack: ExitStack, factory: WorkspaceFactory, tree: Oid
) -> Workspace | Diagnosis:
    before = factory.outputs.files()
    try:
        return stack.enter_context(factory.open(tree, "tip"))
    except SetupError as error:
        if not (ran := [path for path in factory.outputs.files() if path not in before]):
            raise
        # Drop the advice to see a cycle's logs, as there is no cycle.
        cause = error.message.partition(" See `")[0]
        advice = "Fix `setup` in the policy, or install what it needs."
        return problem("workspace", SetupError(f"{cause} {advice}"), _last_lines(tail(ran[-1])))


def _last_lines(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-_LINES_SHOWN:])


def _check_programs(project: Project, tip: Oid, workspace: Workspace) -> Iterator[Diagnosis]:
    """Check that the sandbox has the programs of the agents and the open cycles. None is run."""
    policy = project.rules(tip).policy
    for name in policy.agents:
        yield _check_agent(policy, name, workspace)
    for status in diagnoses.open_cycles(project):
        if status.branch == project.repo.current_branch():
            yield _check_cycle(status, workspace)


def _check_agent(policy: Policy, name: str, workspace: Workspace) -> Diagnosis:
    agent = policy.agents[name]
    try:
        require_present(workspace, name, agent)
    except SetupError as error:
        return problem("agent", error)
    if unset := [variable for variable in agent.pass_env if variable not in os.environ]:
        message = f"{name} needs {listed(unset)} from the environment, which isn't set here."
        return warning("agent", f"{message} Set it wherever `cyclegate run` is started.")
    return ok("agent", f"The program for {name} is available in the sandbox. It wasn't run.")


def _check_cycle(status: Status, workspace: Workspace) -> Diagnosis:
    cycle, frozen = cycle_of(status.definition), (each.path for each in status.registration.files)
    supplied = (*cycle.allow, *cycle.acceptance.written, *frozen)
    parts: list[tuple[str, Acceptance | Build | Record | None]] = [
        ("the criterion", cycle.acceptance),
        ("the build", cycle.build),
        *(("a record", record) for record in cycle.records),
    ]
    for part, runs in parts:
        if runs is None or runs.run is None:
            continue
        program = commands.program(runs.run) or ""
        if "/" in program and matches_any(supplied, posixpath.normpath(program)):
            continue  # The cycle may supply this program itself.
        try:
            workspace.require_program(task(f"{part} of {status.id}", runs.run, runs))
        except SetupError as error:
            return problem("cycle", error)
    return ok("cycle", f"Every program that {status.id} runs is available.")


def _run_gate(workspace: Workspace, gate: Check, layout: Layout) -> Checked:
    name, command = gate.task.name, gate.task.command
    if command == placeholder_gate(layout):
        raise Refused(
            f"{name} has no command yet. Put your test command in its `run`, in {layout.policy}."
        )
    if checks_nothing(command):
        raise Refused(
            f"{name} runs `{commands.written(command)}`, which checks nothing. "
            "Give it your test command."
        )
    workspace.require_program(gate.task)
    base = Base.of(workspace.factory)
    [checked] = evaluate(base, workspace.tree, [gate], workspace.phase, workspace=workspace)
    return checked


def _diagnose_gate(factory: WorkspaceFactory, gate: Check, checked: Checked) -> Diagnosis:
    name, result, output = gate.task.name, checked.result, tail(checked.output)
    if result.verdict is Verdict.PASS:
        if gate.junit and not checked.listing:
            message = f"{name} has `junit = true`, but lists no tests."
            advice = "Have it write a report to $CYCLEGATE_REPORT."
            return problem("gate", Refused(f"{message} {advice}"))
        return ok("gate", f"{name} passes on the latest commit, in {result.seconds:.1f} s.")
    message = " ".join([f"{name} doesn't pass on the latest commit: {result}.", *result.notes])
    if result.verdict in (Verdict.NOT_APPLICABLE, Verdict.NEEDS_ADJUDICATION):
        return warning("gate", f"{message} Check that this is what you expect.")
    error = SetupError if result.verdict is Verdict.ERROR else Refused
    if result.timed_out:
        advice = "Give it a longer `timeout`."
    elif not (advice := explain_difference(factory, gate, checked)):
        if known := _check_tolerated(gate, checked):
            return known
        advice = factory.missing_share_advice(output).strip() or UNEXPLAINED
    return problem("gate", error(f"{message} {advice}"), _last_lines(output))


def _check_skipped(factory: WorkspaceFactory, gate: Check, checked: Checked) -> Iterator[Diagnosis]:
    """Report the tests that a passing gate skips. It is a problem if only the sandbox does so."""
    if not (names := sorted(tests_marked(checked, Mark.SKIPPED))):
        return
    message = f"{gate.task.name} skips {counted(len(names), 'test')}: {listed(names, 3)}."
    if cause := explain_difference(factory, gate, checked):
        yield problem("skipped", Refused(f"{message} {cause}"))
    else:
        advice = "If they run in your checkout, install what they need in `setup` or `compile`."
        yield warning("skipped", f"{message} Work that breaks only those would pass. {advice}")


def _check_tolerated(gate: Check, checked: Checked) -> Diagnosis | None:
    """Warn about a gate's failing tests if cycles would tolerate them, or else return None."""
    failing = sorted(tests_marked(checked, Mark.FAILED))
    is_usable = gate.tolerant and not checked.incomplete and not checked.modified
    has_run = tests_marked(checked, Mark.PASSED) and not tests_marked(checked, Mark.UNLOADED)
    if not (failing and is_usable and has_run) or commands.is_chain(gate.task.command):
        return None
    return warning(
        "failing",
        f"{gate.task.name} tolerates {counted(len(failing), 'failing test')} on the latest commit: "
        f"{listed(failing, 3)}. Work that breaks only those would pass. {UNEXPLAINED}",
    )

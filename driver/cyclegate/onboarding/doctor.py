"""``cyclegate doctor``: checks the set-up, in an order where each check relies on earlier ones.

It starts with the quick checks in ``diagnoses``. Then it runs the gates in scratch workspaces: on
the tip, where they must pass, and with the source deliberately broken, where they must fail.
"""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from cyclegate.agents.sessions import require_present
from cyclegate.config import commands
from cyclegate.config.cycle import Acceptance, Build, Record
from cyclegate.config.layout import Layout
from cyclegate.config.patterns import matches_any
from cyclegate.config.policy import Policy
from cyclegate.engine.checking import Check, gates_of, run_check
from cyclegate.engine.context import off_limits
from cyclegate.engine.project import Project, cycle_of
from cyclegate.errors import CyclegateError, Refused, SetupError
from cyclegate.git import trees
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.onboarding import diagnoses
from cyclegate.onboarding.diagnoses import Diagnosis, ok, problem, warning
from cyclegate.onboarding.init import unset_gate
from cyclegate.onboarding.protected import protected
from cyclegate.onboarding.recipes import is_idle
from cyclegate.text import counted, listed
from cyclegate.trust.changes import FILE, PROGRAM, Entry, Oid, is_test
from cyclegate.trust.verdicts import Result, Verdict
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.shares import is_manifest
from cyclegate.workspace.workspace import Workspace, WorkspaceFactory, task

BROKEN = b"BROKEN by cyclegate doctor )]} <<< this parses in no language\nexit 1\n"
SHOWN_LINES = 15


_NAME = "_doctor"
"""Used in place of a cycle's id. No real cycle can have this one."""

_CODE = re.compile(
    r"\.(py|pyx|[cm]?[jt]sx?|vue|svelte|rs|go|c|h|cc|cpp|cxx|hpp|m|java|kt|scala|clj|cs|fs|swift"
    r"|rb|php|pl|pm|lua|sh|bash|zig|nim|hs|ml|exs?|erl|dart|jl|r|f90|sql|tf)$",
    re.IGNORECASE,
)
_SETTINGS = re.compile(
    r"(^|/)(\.|(setup|noxfile)\.py$|build\.rs$|[^/]*\.(config|conf)\.\w+$)|(^|/)(GNU)?[Mm]akefile$"
)


def examine(folder: Path, progress: Progress) -> Iterator[Diagnosis]:
    """Yield each diagnosis in turn. This logs nothing, and changes none of the owner's files."""
    topic = "git"
    try:
        yield diagnoses.git(folder)
        topic = "repository"
        project = Project.find(folder)
        tip, diagnosis = diagnoses.target(project)
        yield diagnosis
        yield from _continue_on_error("repository", lambda: diagnoses.gaps(project, tip))
        yield from _continue_on_error("log", lambda: [diagnoses.log(project)])
        yield diagnoses.identity(project)
        topic = "state"
        yield diagnoses.state(project.repo)
        topic = "policy"
        yield from diagnoses.committed(project, tip)
        topic = "sandbox"
        yield diagnoses.sandbox(project.repo, project.rules(tip).policy)
        yield from _under_the_policy(project, tip, progress)
    except CyclegateError as error:
        yield problem(topic, error)


def _under_the_policy(project: Project, tip: Oid, progress: Progress) -> Iterator[Diagnosis]:
    yield from diagnoses.shares(project, tip)
    yield from diagnoses.ceilings(project, tip)
    yield from protected(project, tip)
    yield from _continue_on_error("workspace", lambda: _try_gates(project, tip, progress))


def _continue_on_error(topic: str, check: Callable[[], Iterable[Diagnosis]]) -> Iterator[Diagnosis]:
    """Run a check, and report its error as a problem so that the later checks still run."""
    try:
        yield from check()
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
        workspace = _open(stack, factory, trees.tree_of(project.git, tip), "tip")
        if isinstance(workspace, Diagnosis):
            yield workspace
            return
        prepared = ", and `setup` succeeds" if policy.workspace.setup else ""
        yield ok("workspace", f"A workspace can be created{prepared}.")
        yield from _check_programs(project, tip, workspace)
        for gate in gates:
            yield (diagnosis := _on_the_tip(workspace, gate, layout))
            if diagnosis.level != "problem":
                passing.append(gate)
            elif workspace.working_copy.modified():
                break  # This gate changed the workspace, and the next would be blamed for it.
    if passing:
        yield from _on_broken_source(project, factory, passing, every=passing == gates)


def _open(
    stack: ExitStack, factory: WorkspaceFactory, tree: Oid, phase: str
) -> Workspace | Diagnosis:
    before = factory.outputs.files()
    try:
        return stack.enter_context(factory.open(tree, phase))
    except SetupError as error:
        if not (ran := [path for path in factory.outputs.files() if path not in before]):
            raise
        # Drop the advice to see a cycle's logs, as there is no cycle.
        cause = error.message.partition(" See `")[0]
        advice = "Fix `setup` in the policy, or install what it needs."
        return problem("workspace", SetupError(f"{cause} {advice}"), _last_lines(tail(ran[-1])))


def _last_lines(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-SHOWN_LINES:])


def _check_programs(project: Project, tip: Oid, workspace: Workspace) -> Iterator[Diagnosis]:
    """Check that the sandbox has the programs of the agents and the open cycles, without running
    them.
    """
    policy = project.rules(tip).policy
    for name in policy.agents:
        yield _agent(policy, name, workspace)
    try:
        statuses = project.log.ledger.unfinished()
    except CyclegateError:  # An earlier check has reported the damaged log.
        return
    for status in statuses:
        if status.branch == project.repo.current_branch():
            yield _cycle(status, workspace)


def _agent(policy: Policy, name: str, workspace: Workspace) -> Diagnosis:
    agent = policy.agents[name]
    try:
        require_present(workspace, name, agent)
    except SetupError as error:
        return problem("agent", error)
    if unset := [variable for variable in agent.pass_env if variable not in os.environ]:
        message = f"{name} needs {listed(unset)} from the environment, which isn't set here."
        return warning("agent", f"{message} Set it wherever `cyclegate run` is started.")
    return ok("agent", f"The program for {name} is available in the sandbox. It wasn't run.")


def _cycle(status: Status, workspace: Workspace) -> Diagnosis:
    cycle, frozen = cycle_of(status), (each.path for each in status.registration.files)
    supplied = (*cycle.allow, *cycle.acceptance.written, *frozen)
    parts: list[tuple[str, Acceptance | Build | Record | None]] = [
        ("the criterion", cycle.acceptance),
        ("the build", cycle.build),
    ]
    for part, runs in (*parts, *(("a record", record) for record in cycle.records)):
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


def _on_the_tip(workspace: Workspace, gate: Check, layout: Layout) -> Diagnosis:
    name, command = gate.task.name, gate.task.command
    if command == unset_gate(layout):
        message = (
            f"{name} has no command yet. Put your test command in its `run`, in {layout.policy}."
        )
        return problem("gate", Refused(message))
    if is_idle(command):
        message = f"{name} runs `{commands.written(command)}`, which checks nothing."
        return problem("gate", Refused(f"{message} Give it your test command."))
    try:
        workspace.require_program(gate.task)
        checked = run_check(workspace, gate.task)
    except SetupError as error:
        return problem("gate", error)
    result, output = checked.result, tail(checked.output)
    if result.verdict is Verdict.PASS:
        if gate.junit and not (checked.report and checked.report.tests is not None):
            message = f"{name} has `junit = true`, but wrote no JUnit report."
            return problem("gate", Refused(f"{message} Have it write one to $CYCLEGATE_REPORT."))
        return ok("gate", f"{name} passes on the latest commit, in {result.seconds:.1f} s.")
    message = " ".join([f"{name} doesn't pass on the latest commit: {result}.", *result.notes])
    if result.verdict in (Verdict.NOT_APPLICABLE, Verdict.NEEDS_ADJUDICATION):
        return warning("gate", f"{message} Check that this is what you expect.")
    fault = SetupError if result.verdict is Verdict.ERROR else Refused
    advice = workspace.factory.unshared(output) or (
        " Give it a longer `timeout`."
        if result.timed_out
        else " If it passes in your checkout, commit what it needs, or give it that with `share`, "
        "`read`, `env` or `network`."
    )
    return problem("gate", fault(message + advice), _last_lines(output))


def _on_broken_source(
    project: Project, factory: WorkspaceFactory, gates: Sequence[Check], *, every: bool
) -> Iterator[Diagnosis]:
    tree, paths = _broken(project, factory.base)
    if not paths:
        yield warning("proof", "There is no source code yet, so the gates can't be shown to fail.")
        return
    results: list[Result] = []
    while waiting := gates[len(results) :]:
        with ExitStack() as stack:
            stack.callback(factory.progress.stopped, _NAME)
            workspace = _open(stack, factory, tree, "broken")
            if isinstance(workspace, Diagnosis):
                message = "`setup` fails on broken source, so the gates couldn't be shown to fail."
                yield warning("proof", f"{message} Give them `controls` of their own.")
                return
            for gate in waiting:
                checked = run_check(workspace, gate.task)
                results.append(checked.result)
                if checked.modified:
                    break  # Start a new workspace, or the next gate would fail whatever it reads.
    broken = f"{counted(len(paths), 'file')} deliberately broken ({listed(paths, 3)})"
    # A gate may rightly ignore the source, such as one for the docs, if another gate covers it.
    is_covered = not every or not all(result.verdict.clear for result in results)
    for gate, result in zip(gates, results, strict=True):
        yield _diagnose_broken_run(result, broken, may_miss=is_covered and not gate.junit)


def _broken(project: Project, tip: Oid) -> tuple[Oid, list[str]]:
    closed = off_limits(project, project.rules(tip), tip, set())
    files = diagnoses.files(project, tip)
    paths = to_break(
        path
        for path, entry in files.items()
        if entry.mode in (FILE, PROGRAM) and not closed.why(path) and not is_manifest(path)
    )
    blob = trees.write_blob(project.git, BROKEN)
    edits = {path: Entry(files[path].mode, blob) for path in paths}
    return trees.edit(project.git, tip, edits), paths


def to_break(paths: Iterable[str]) -> list[str]:
    """Choose the files to break: the source code or, if there is none, the other files.

    Tests and the test runner's settings are left intact. A gate that wrongly reads the owner's copy
    of the source would still fail on those, and so would look sound.
    """
    candidates = [path for path in paths if not (is_test(path) or _SETTINGS.search(path))]
    return [path for path in candidates if _CODE.search(path)] or candidates


def _diagnose_broken_run(result: Result, broken: str, *, may_miss: bool) -> Diagnosis:
    if result.verdict in (Verdict.FAIL, Verdict.UNSCORABLE):
        return ok("proof", f"{result.name} fails, as it should, with {broken}.")
    if not result.verdict.clear:
        message = f"{result.name} gives {result} with {broken}, which is inconclusive."
        return warning("proof", f"{message} Give it `controls` of its own.")
    message = (
        f"{result.name} still passes with {broken}. If it should test them, check that it doesn't "
        "hide an exit code, or read an installed copy or your checkout in place of the workspace."
    )
    return warning("proof", message) if may_miss else problem("proof", Refused(message))

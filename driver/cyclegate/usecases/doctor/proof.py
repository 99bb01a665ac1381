"""Running the gates in scratch workspaces: on the tip, and on the tip with its source broken."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from cyclegate.core import commands
from cyclegate.core.changes import FILE, PROGRAM, Entry, Oid
from cyclegate.core.dependencies import is_manifest
from cyclegate.core.errors import Refused, SetupError
from cyclegate.core.layout import Layout
from cyclegate.core.text import counted, listed
from cyclegate.core.verdicts import Result, Verdict
from cyclegate.effects.git import trees
from cyclegate.effects.outputs import tail
from cyclegate.usecases.doctor import programs, repository, sources
from cyclegate.usecases.doctor.diagnosis import Diagnosis, ok, problem, warning
from cyclegate.usecases.driving.course import off_limits
from cyclegate.usecases.init.ecosystems import is_idle
from cyclegate.usecases.init.writing import unset_gate
from cyclegate.usecases.progress import Progress
from cyclegate.usecases.project import Project
from cyclegate.usecases.running.checking import Check, gates_of, run_check
from cyclegate.usecases.running.workshop import Bench, Workshop

_NAME = "_doctor"
"""Stands in for a cycle's id, and can't be one."""
SHOWN_LINES = 15


def prove(project: Project, tip: Oid, progress: Progress) -> Iterator[Diagnosis]:
    layout, policy = project.rules(tip)
    workshop = Workshop(project.repo, policy.workspace, _NAME, tip, 0, progress)
    gates = gates_of(policy)
    passing = []
    with ExitStack() as stack:
        stack.callback(progress.stopped, _NAME)
        bench = _open(stack, workshop, trees.tree_of(project.git, tip), "tip")
        if isinstance(bench, Diagnosis):
            yield bench
            return
        prepared = ", and the set-up runs" if policy.workspace.setup else ""
        yield ok("workspace", f"The tip can be checked out{prepared}.")
        yield from programs.examine(project, tip, bench)
        for gate in gates:
            yield (diagnosis := _on_the_tip(bench, gate, layout))
            if diagnosis.level != "problem":
                passing.append(gate)
            elif bench.workspace.modified():
                break  # The next gate would be blamed for it.
    if passing:
        yield from _on_broken_source(project, workshop, passing, every=passing == gates)


def _open(stack: ExitStack, workshop: Workshop, tree: Oid, phase: str) -> Bench | Diagnosis:
    before = workshop.outputs.files()
    try:
        return stack.enter_context(workshop.open(tree, phase))
    except SetupError as error:
        if not (ran := [path for path in workshop.outputs.files() if path not in before]):
            raise
        # There is no cycle whose logs to see.
        cause = error.message.partition(" See `")[0]
        advice = "Mend `setup` in the policy, or install what it needs."
        return problem("workspace", SetupError(f"{cause} {advice}"), _ending(tail(ran[-1])))


def _ending(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-SHOWN_LINES:])


def _on_the_tip(bench: Bench, gate: Check, layout: Layout) -> Diagnosis:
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
        bench.require_program(gate.task)
        checked = run_check(bench, gate.task)
    except SetupError as error:
        return problem("gate", error)
    result, output = checked.result, tail(checked.output)
    if result.verdict is Verdict.PASS:
        if gate.junit and not (checked.report and checked.report.tests is not None):
            message = f"{name} has `junit = true`, and wrote no JUnit report."
            return problem("gate", Refused(f"{message} Have it write one to $CYCLEGATE_REPORT."))
        return ok("gate", f"{name} passes on the tip, in {result.seconds:.1f} s.")
    message = " ".join([f"{name} gives {result} on the tip.", *result.notes])
    if result.verdict in (Verdict.NOT_APPLICABLE, Verdict.NEEDS_ADJUDICATION):
        return warning("gate", f"{message} Check that this is what you expect.")
    fault = SetupError if result.verdict is Verdict.ERROR else Refused
    advice = bench.workshop.unshared(output) or (
        " Give it a longer `timeout`."
        if result.timed_out
        else " If it passes in your checkout, commit what it needs, or give it that with `share`, "
        "`read`, `env` or `network`."
    )
    return problem("gate", fault(message + advice), _ending(output))


def _on_broken_source(
    project: Project, workshop: Workshop, gates: Sequence[Check], *, every: bool
) -> Iterator[Diagnosis]:
    tree, paths = _broken(project, workshop.base)
    if not paths:
        yield warning("proof", "There is no source to break. Run this again when there is.")
        return
    results: list[Result] = []
    while waiting := gates[len(results) :]:
        with ExitStack() as stack:
            stack.callback(workshop.progress.stopped, _NAME)
            bench = _open(stack, workshop, tree, "broken")
            if isinstance(bench, Diagnosis):
                message = "The set-up stops on broken source, so the gates couldn't be tried on it."
                yield warning("proof", f"{message} Give them `controls` of their own.")
                return
            for gate in waiting:
                checked = run_check(bench, gate.task)
                results.append(checked.result)
                if checked.modified:
                    break  # In this workspace the next gate would fail too, whatever it reads.
    broken = f"{counted(len(paths), 'file')} broken ({listed(paths, 3)})"
    # Another gate may be the one that watches the source, and this one the docs, say.
    is_watched = not every or not all(result.verdict.clear for result in results)
    for gate, result in zip(gates, results, strict=True):
        yield _noticed(result, broken, may_miss=is_watched and not gate.junit)


def _broken(project: Project, tip: Oid) -> tuple[Oid, list[str]]:
    barred = off_limits(project, project.rules(tip), tip, set())
    files = repository.files(project, tip)
    paths = sources.to_break(
        path
        for path, entry in files.items()
        if entry.mode in (FILE, PROGRAM) and not barred.why(path) and not is_manifest(path)
    )
    blob = trees.write_blob(project.git, sources.BROKEN)
    edits = {path: Entry(files[path].mode, blob) for path in paths}
    return trees.edit(project.git, tip, edits), paths


def _noticed(result: Result, broken: str, *, may_miss: bool) -> Diagnosis:
    if result.verdict in (Verdict.FAIL, Verdict.UNSCORABLE):
        return ok("proof", f"{result.name} fails, as it should, with {broken}.")
    if not result.verdict.clear:
        message = f"{result.name} gives {result} with {broken}, which is no pass and no failure."
        return warning("proof", f"{message} Give it `controls` of its own.")
    message = (
        f"{result.name} still passes with {broken}. If it should test them, see that it doesn't "
        "hide an exit code, or read an installed copy or your checkout in place of the workspace."
    )
    return warning("proof", message) if may_miss else problem("proof", Refused(message))

"""Gets a cycle's work: from a build, from `submit`, or from an earlier base."""

import functools
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from cyclegate.config import commands, limits
from cyclegate.config.cycle import Cycle
from cyclegate.config.patterns import matches_any
from cyclegate.config.policy import Policy
from cyclegate.engine import capacity, interruptions, owners_edits, sealing
from cyclegate.engine.context import Carryover, CycleContext
from cyclegate.engine.feedback import feedback
from cyclegate.engine.project import Project
from cyclegate.engine.terms import Terms
from cyclegate.errors import SetupError
from cyclegate.files import remove
from cyclegate.git import checkout, trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.candidates import Carried
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.sandbox.environment import UNBUFFERED
from cyclegate.sandbox.job import Interrupted
from cyclegate.text import listed
from cyclegate.trust.blame import filled_the_disk
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Refusal, loggable, reason
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.snapshot import InvalidSnapshot
from cyclegate.workspace.working_copy import Snapshot
from cyclegate.workspace.workspace import Workspace, task


def carry(context: CycleContext, carryover: Carryover, carried: Carried) -> ev.Work:
    """Take existing work in place of a build. A new submission counts as an attempt."""
    if not carried.is_counted:
        _reserve_draft(context.terms, carryover)
        context.journal.append(ev.Attempt(number=context.status.attempts.used + 1))
    return context.terms.rebased(carried.work)


def forbidden_program(cycle: Cycle, policy: Policy) -> str | None:
    """Return why the policy's ``limits.programs`` forbids the cycle's build, or None."""
    allowed = policy.limits.programs
    if allowed is None or cycle.build is None or cycle.build.run is None:
        return None
    call = commands.plain_call(cycle.build.run)
    if call and call[0] in allowed:
        return None
    return (
        "build.run: the policy's limits.programs admits only a plain call of "
        f"{listed(allowed) or 'no program'}. Give a list, or a string with no shell metacharacter."
    )


def build(context: CycleContext, carryover: Carryover) -> ev.Work:
    """Count an attempt, run the build, and snapshot its work. The workspace is left open."""
    context = interruptions.recover(context)
    status, terms, plugins = context.status, context.terms, context.plugins
    _require_attempt(terms, status)
    if problem := forbidden_program(terms.cycle, terms.policy):
        raise Refusal(Code.BUILD_FAILED, problem, final=True)
    agent = terms.cycle.build and terms.cycle.build.agent
    _reserve_draft(terms, carryover)
    attempt = plugins.builder().admit(context, agent) if agent else None
    factory = replace(context.base().factory, attempt=status.runs_so_far + 1)
    first = owners_edits.starting_tree(terms, status.decision)
    workspace = carryover.resources.enter_context(sealing.open(terms, factory, first, "workspace"))
    for gate in terms.policy.gates:
        if gate.agent:  # Find a missing reviewer before a build is paid for.
            plugins.reviewer().require_ready(terms.policy, workspace, gate.agent)
    prepared = _prepare(workspace)
    insurance = interruptions.insure(context, workspace, first, prepared.tree)
    carryover.resources.enter_context(insurance)
    take = functools.partial(_take_work, terms.start, workspace, first, prepared)
    with _watching_the_checkout(workspace) as notes, _watching_the_disk(workspace):
        if attempt:
            work = plugins.builder().run_agent(context, workspace, attempt, notes, take)
        else:
            work = _run_script(context, workspace, notes, take)
    revision = status.decision.revision
    if revision and revision.note and owners_edits.revised_tree(terms, status.decision):
        _require_revised(terms, work, first, notes)
    carryover.workspace = workspace
    is_revised = revision is not None and _may_edit_tests(terms, revision, first, work)
    return replace(work, notes=loggable(notes), is_revised=is_revised)


def _may_edit_tests(terms: Terms, revision: ev.Revision, first: Oid, work: ev.Work) -> bool:
    """Whether a revision may edit tests. An automatic one may only keep the earlier edits."""
    if not revision.is_automatic:
        return True
    built = trees.changed_paths(terms.git, first, work.tree)
    return revision.work.is_revised and not any(map(terms.is_test_side, built))


def build_apart(context: CycleContext, agent: str) -> ev.Work:
    """Have another agent do the cycle's task from the start, in a workspace of its own."""
    terms = context.terms
    factory = replace(context.base().factory, attempt=1)
    with factory.open(terms.start, "second opinion") as workspace:
        prepared = _prepare(workspace)
        take = functools.partial(_take_work, terms.start, workspace, terms.start, prepared)
        return context.plugins.builder().give_opinion(context, workspace, agent, take)


def _prepare(workspace: Workspace) -> Snapshot:
    """Hand the workspace over to a build, and return what it holds before that."""
    # Files that the set-up made aren't part of the work, even if git doesn't ignore them.
    is_prepared = bool(workspace.factory.settings.preparations)
    prepared = _snapshot(workspace) if is_prepared else Snapshot(workspace.tree, ())
    workspace.working_copy.disown()
    return prepared


def _reserve_draft(terms: Terms, carryover: Carryover) -> None:
    cap = terms.policy.limits.open_drafts
    capacity.reserve_draft(terms.project, terms.id, cap, carryover.resources)


def _take_work(
    start: Oid, workspace: Workspace, first: Oid, prepared: Snapshot, secrets: Sequence[str]
) -> ev.Work:
    """Snapshot the workspace. ``first`` and ``prepared`` are what it held before the build."""
    after = _snapshot(workspace, secrets)
    ignored = loggable(path for path in after.ignored if path not in prepared.ignored)
    return ev.Work(start, sealing.work_in(workspace, first), ignored)


def _require_revised(terms: Terms, work: ev.Work, first: Oid, notes: list[str]) -> None:
    """Refuse a revision that left the draft as it was, which would pass every check."""
    message = work.statement.message if work.statement else None
    if work.tree == first and message in (None, terms.definition.agent_message):
        output = terms.project.read_output(work.output)
        sentences = ["The revision changed nothing.", *notes]
        raise Refusal(Code.NO_CHANGE, " ".join(sentences), output=output)


def _require_attempt(terms: Terms, status: Status) -> None:
    if status.attempts.used < terms.max_attempts:
        return
    last = status.refusal
    message = "No attempt remains, and the last one was interrupted."
    if last is None:
        raise Refusal(Code.BUILD_FAILED, message, final=True)
    output = terms.project.read_output(status.failing_output)
    raise Refusal(last.code, f"{last.message} {message}", last.paths, final=True, output=output)


def _run_script(
    context: CycleContext,
    workspace: Workspace,
    notes: list[str],
    take: Callable[[Sequence[str]], ev.Work],
) -> ev.Work:
    """Run the build script, and return its work."""
    settings = context.terms.cycle.build
    assert settings and settings.run
    build = task("build", settings.run, settings)
    workspace.require_program(build)
    text = feedback(context.terms, context.status).encode()
    context.journal.append(ev.Attempt(number=workspace.factory.attempt, round=context.status.round))
    secrets = workspace.factory.secrets(build.pass_env)
    try:
        ran = workspace.run(replace(build, env=UNBUFFERED, inputs={"CYCLEGATE_FEEDBACK": text}))
    except (KeyboardInterrupt, SystemExit, Interrupted):
        interruptions.keep_interrupted(context.journal, take, secrets)
        raise
    notes += ran.notes
    if ran.failed:
        interruptions.keep_unfinished(context.journal, lambda: take(secrets))
        code = Code.TIMEOUT if ran.outcome.timed_out else Code.BUILD_FAILED
        hint = uncommitted_build(context.project, context.terms.cycle)
        raise Refusal(
            code, f"The build failed ({ran.ending}). {hint}".strip(), output=tail(ran.output)
        )
    return take(secrets)


def uncommitted_files(project: Project, command: commands.Command) -> list[str]:
    """Return the files that a command names and that have uncommitted changes."""
    named = commands.words_as_paths(command)
    named = {path for path in named if os.path.isfile(checkout.on_disk(project.repo.root, path))}
    return sorted(named.intersection(checkout.differences(project.git))) if named else []


def uncommitted_build(project: Project, cycle: Cycle) -> str:
    """Return a warning if the build names files that it can't see, or else an empty string."""
    run = cycle.build.run if cycle.build else None
    named = uncommitted_files(project, run) if run else []
    if unseen := [path for path in named if not matches_any(cycle.acceptance.files, path)]:
        return f"The build sees only what is committed, so commit your copy of {listed(unseen)}."
    return ""


def _snapshot(workspace: Workspace, secrets: Sequence[str] = ()) -> Snapshot:
    try:
        return workspace.working_copy.snapshot(secrets)
    except InvalidSnapshot as error:
        raise Refusal(Code.OUT_OF_BOUNDS, error.message, error.paths) from None


@contextmanager
def _watching_the_checkout(workspace: Workspace) -> Iterator[list[str]]:
    """Yield a list for notes on the build. They are added to the refusal, if there is one.

    With no sandbox a build can write to the owner's checkout. So can the owner, at the same
    time, so a change there is reported and never reverted.
    """
    notes: list[str] = []
    git = workspace.factory.repo.git
    before = None if workspace.factory.sandbox.isolates else checkout.traces(git)

    def compare() -> None:
        if before is None:
            return
        differences = before.items() ^ checkout.traces(git).items()
        if changed := sorted({path for path, _ in differences}):
            notes.append(f"Your checkout changed during the unsandboxed build: {listed(changed)}.")

    try:
        yield notes
    except Refusal as refusal:
        compare()
        old = refusal.reason
        refusal.reason = reason(old.code, " ".join([old.message, *notes]), old.paths)
        raise
    compare()


@contextmanager
def _watching_the_disk(workspace: Workspace) -> Iterator[None]:
    """Raise Refusal in place of the error from a full disk, if the build's own files filled it."""
    state, view = workspace.factory.repo.state, workspace.working_copy.view
    before = shutil.disk_usage(state)
    try:
        yield
    except (SetupError, OSError):
        if shutil.disk_usage(state).free < limits.LOW_DISK_BYTES:
            remove(view.overlay.upper if view.overlay else view.files)
            if filled_the_disk(before.total, before.free, shutil.disk_usage(state).free):
                message = (
                    f"The build filled the disk of {state}, which had "
                    f"{before.free // limits.MB:,} MB free. Its files have been removed."
                )
                raise Refusal(Code.BUILD_FAILED, message) from None
        raise

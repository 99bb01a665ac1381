"""Gets a cycle's work: from a build, from `submit`, or from an earlier base."""

import functools
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from cyclegate.config import commands, limits
from cyclegate.config.cycle import Cycle
from cyclegate.config.patterns import matches_any
from cyclegate.config.policy import Policy
from cyclegate.engine import capacity, sealing
from cyclegate.engine.context import Carryover, CycleContext
from cyclegate.engine.feedback import feedback, starting_tree
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError, SetupError
from cyclegate.files import remove
from cyclegate.git import checkout
from cyclegate.lifecycle import events as ev
from cyclegate.text import listed
from cyclegate.trust.blame import filled_the_disk
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Refusal, loggable
from cyclegate.workspace.snapshot import InvalidSnapshot
from cyclegate.workspace.working_copy import Snapshot
from cyclegate.workspace.workspace import Workspace, task


def carry(context: CycleContext, carryover: Carryover, work: ev.Work) -> ev.Work:
    """Take existing work in place of a build. A new submission counts as an attempt."""
    if context.status.uncounted:
        _reserve_draft(context, carryover)
        context.journal.append(ev.Attempt(number=context.status.attempts + 1))
    return rebase(context, work)


def rebase(context: CycleContext, work: ev.Work) -> ev.Work:
    """Return the same change on the context's base. Raises Refusal if it conflicts."""
    tree, conflicts = context.merge(work)
    if conflicts:
        context.factory().outputs.blame(None)
        # Git renames one side when a file meets a folder: `path~commit`.
        paths = sorted(
            {path.rpartition("~")[0] if _is_renamed(path) else path for path in conflicts}
        )
        message = f"The work conflicts with {context.status.branch} in {listed(paths)}."
        raise Refusal(Code.CONFLICT, message, paths)
    return replace(work, start=context.start, tree=tree)


def _is_renamed(path: str) -> bool:
    return "~" in path and len(path.rpartition("~")[2]) in (40, 64)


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
    _require_attempt(context)
    if problem := forbidden_program(context.cycle, context.policy):
        raise Refusal(Code.BUILD_FAILED, problem, final=True)
    agent = context.cycle.build and context.cycle.build.agent
    plugins = context.plugins
    _reserve_draft(context, carryover)
    attempt = plugins.builder().admit(context, agent) if agent else None
    factory = context.factory(context.status.attempts + 1)
    first = starting_tree(context)
    workspace = carryover.resources.enter_context(
        sealing.open(context, factory, first, "workspace")
    )
    for gate in context.policy.gates:
        if gate.agent:  # Find a missing reviewer before a build is paid for.
            plugins.reviewer().require_ready(context, workspace, gate.agent)
    # Files that the set-up made aren't part of the work, even if git doesn't ignore them.
    is_prepared = bool(factory.settings.preparations)
    prepared = _snapshot(workspace) if is_prepared else Snapshot(workspace.tree, ())
    workspace.working_copy.disown()
    take = functools.partial(_take_work, context, workspace, first, prepared)
    with _watching_the_checkout(context, workspace) as notes, _watching_the_disk(workspace):
        if attempt:
            work = plugins.builder().run_agent(context, workspace, attempt, notes, take)
        else:
            work = _run_script(context, workspace, notes, take)
    if first != context.start and context.status.revision and context.status.revision.note:
        _require_revised(context, work, first, notes)
    carryover.workspace = workspace
    return replace(work, notes=loggable(notes))


def _reserve_draft(context: CycleContext, carryover: Carryover) -> None:
    cap = context.policy.limits.open_drafts
    capacity.reserve_draft(context.project, context.id, cap, carryover.resources)


def _take_work(
    context: CycleContext,
    workspace: Workspace,
    first: Oid,
    prepared: Snapshot,
    secrets: Sequence[str],
) -> ev.Work:
    """Snapshot the workspace. ``first`` and ``prepared`` are what it held before the build."""
    after = _snapshot(workspace, secrets)
    ignored = loggable(path for path in after.ignored if path not in prepared.ignored)
    return ev.Work(context.start, sealing.work_in(context, workspace, first), ignored)


def _require_revised(context: CycleContext, work: ev.Work, first: Oid, notes: list[str]) -> None:
    """Refuse a revision that left the draft as it was, which would pass every check."""
    message = work.statement.message if work.statement else None
    if work.tree == first and message in (None, context.status.agent_message):
        raise Refusal(Code.NO_CHANGE, " ".join(["The revision changed nothing.", *notes]))


def _require_attempt(context: CycleContext) -> None:
    if context.status.attempts < context.max_attempts:
        return
    last = context.status.refusal
    message = "No attempt remains, and the last one was interrupted."
    if last is None:
        raise Refusal(Code.BUILD_FAILED, message, final=True)
    raise Refusal(last.code, f"{last.message} {message}", last.paths, final=True)


def _run_script(
    context: CycleContext,
    workspace: Workspace,
    notes: list[str],
    take: Callable[[Sequence[str]], ev.Work],
) -> ev.Work:
    """Run the build script, and return its work."""
    settings = context.cycle.build
    assert settings and settings.run
    build = task("build", settings.run, settings)
    workspace.require_program(build)
    text = feedback(context).encode()
    context.journal.append(ev.Attempt(number=workspace.factory.attempt, round=context.status.round))
    secrets = workspace.factory.secrets(build.pass_env)
    try:
        ran = workspace.run(replace(build, inputs={"CYCLEGATE_FEEDBACK": text}))
    except (KeyboardInterrupt, SystemExit):
        keep_interrupted(context, take, secrets)
        raise
    notes += ran.notes
    workspace.factory.outputs.blame(ran.output if ran.failed else None)
    if ran.failed:
        keep_unfinished(context, lambda: take(secrets))
        code = Code.TIMEOUT if ran.outcome.timed_out else Code.BUILD_FAILED
        hint = uncommitted_build(context.project, context.cycle)
        raise Refusal(code, f"The build failed ({ran.ending}). {hint}".strip())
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


def keep_unfinished(context: CycleContext, take: Callable[[], ev.Work]) -> None:
    """Log what a build had done when it was cut short, unless it can't be committed."""
    with suppress(Refusal):
        work = take()
        if work.tree != work.start or work.statement:
            context.journal.append(ev.Keep(work=work))


def keep_interrupted(
    context: CycleContext, take: Callable[[Sequence[str]], ev.Work], secrets: Sequence[str]
) -> None:
    """Log what a build had done when a signal stopped the driver. No error hides the signal."""
    with suppress(CyclegateError, OSError):
        keep_unfinished(context, lambda: take(secrets))


def _snapshot(workspace: Workspace, secrets: Sequence[str] = ()) -> Snapshot:
    try:
        return workspace.working_copy.snapshot(secrets)
    except InvalidSnapshot as error:
        raise Refusal(Code.OUT_OF_BOUNDS, error.message, error.paths) from None


@contextmanager
def _watching_the_checkout(context: CycleContext, workspace: Workspace) -> Iterator[list[str]]:
    """Yield a list for notes on the build. They are added to the refusal, if there is one.

    With no sandbox a build can write to the owner's checkout. So can the owner, at the same
    time, so a change there is reported and never reverted.
    """
    notes: list[str] = []
    before = None if workspace.factory.sandbox.isolates else checkout.traces(context.git)

    def compare() -> None:
        if before is None:
            return
        differences = before.items() ^ checkout.traces(context.git).items()
        if changed := sorted({path for path, _ in differences}):
            notes.append(f"Your checkout changed during the unsandboxed build: {listed(changed)}.")

    try:
        yield notes
    except Refusal as refusal:
        compare()
        code, message, paths = refusal.reason.code, refusal.reason.message, refusal.reason.paths
        raise Refusal(code, " ".join([message, *notes]), paths, final=refusal.final) from None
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
                workspace.factory.outputs.blame(None)
                message = (
                    f"The build filled the disk of {state}, which had "
                    f"{before.free // limits.MB:,} MB free. Its files have been removed."
                )
                raise Refusal(Code.BUILD_FAILED, message) from None
        raise

"""Getting the work: from a build, from ``submit``, or from an earlier base."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from cyclegate.core import commands
from cyclegate.core import events as ev
from cyclegate.core.reasons import Code, Refusal, loggable
from cyclegate.core.schema.cycle import Cycle
from cyclegate.core.schema.policy import Policy
from cyclegate.core.text import listed
from cyclegate.effects.git import checkout, trees
from cyclegate.effects.workspace.fitness import Unfit
from cyclegate.effects.workspace.workspace import Snapshot
from cyclegate.usecases.agents import budgeting
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.driving.feedback import feedback
from cyclegate.usecases.running.tasks import Task, task
from cyclegate.usecases.running.workshop import Bench


def carry(course: Course, work: ev.Work) -> ev.Work:
    """The same change, on this base."""
    if course.status.uncounted:
        budgeting.take_place(course)
        course.append(ev.Attempt(number=course.status.attempts + 1))
    tree, conflicts = trees.merge(course.git, work.start, work.tree, course.start)
    if conflicts:
        course.workshop().outputs.blame(None)
        # Git renames one side when a file meets a folder: `path~commit`.
        paths = sorted(
            {path.rpartition("~")[0] if _is_renamed(path) else path for path in conflicts}
        )
        message = f"The work conflicts with {course.status.branch} in {listed(paths)}."
        raise Refusal(Code.CONFLICT, message, paths)
    return replace(work, start=course.start, tree=tree)


def _is_renamed(path: str) -> bool:
    return "~" in path and len(path.rpartition("~")[2]) in (40, 64)


def forbidden_program(cycle: Cycle, policy: Policy) -> str | None:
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


def build(course: Course) -> ev.Work:
    """Count an attempt, run it, and take what it left."""
    _require_attempt(course)
    if problem := forbidden_program(course.cycle, course.policy):
        raise Refusal(Code.BUILD_FAILED, problem, final=True)
    agent = course.cycle.build and course.cycle.build.agent
    reviewers = [gate.agent for gate in course.policy.gates if gate.agent]
    if agent or reviewers:  # No other cycle pays for loading these.
        from cyclegate.usecases.agents import delegating, sessions
    budgeting.take_place(course)
    attempt = delegating.admit(course, agent) if agent else None
    workshop = course.workshop(course.status.attempts + 1)
    bench = course.held.enter_context(workshop.open(course.start, "workspace"))
    for reviewer in reviewers:
        sessions.require_ready(course, bench, reviewer)  # Before a build is paid for.
    # What the set-up made isn't the work, even where git doesn't ignore it.
    prepared = _snapshot(bench) if workshop.settings.setup else Snapshot(course.start, ())
    take = functools.partial(_take, course, bench, prepared)
    with _watching_the_checkout(course, bench) as notes:
        if attempt:
            work = delegating.run_agent(course, bench, attempt, notes, take)
        else:
            work = take(_run_script(course, bench, notes))
    course.bench = bench
    return replace(work, notes=loggable(notes))


def _take(course: Course, bench: Bench, prepared: Snapshot, secrets: Sequence[str]) -> ev.Work:
    left = _snapshot(bench, secrets)
    tree = left.tree
    if prepared.tree != course.start:
        edits = {change.path: change.new for change in course.changes(prepared.tree, left.tree)}
        tree = trees.edit(course.git, course.start, edits)
    ignored = loggable(path for path in left.ignored if path not in prepared.ignored)
    return ev.Work(course.start, tree, ignored)


def _require_attempt(course: Course) -> None:
    if course.status.attempts < course.max_attempts:
        return
    last = course.status.refusal
    message = "No attempt remains, and the last one was interrupted."
    if last is None:
        raise Refusal(Code.BUILD_FAILED, message, final=True)
    raise Refusal(last.code, f"{last.message} {message}", last.paths, final=True)


def script(cycle: Cycle) -> Task | None:
    return task("build", cycle.build.run, cycle.build) if cycle.build and cycle.build.run else None


def _run_script(course: Course, bench: Bench, notes: list[str]) -> Sequence[str]:
    """Gives the secrets that the build was lent."""
    build = script(course.cycle)
    assert build
    bench.require_program(build)
    told = feedback(course).encode()
    course.append(ev.Attempt(number=bench.workshop.attempt))
    ran = bench.run(replace(build, inputs={"CYCLEGATE_FEEDBACK": told}))
    notes += ran.notes
    bench.workshop.outputs.blame(ran.output if ran.failed else None)
    if ran.failed:
        code = Code.TIMEOUT if ran.outcome.timed_out else Code.BUILD_FAILED
        raise Refusal(code, f"The build failed ({ran.ending}).")
    return bench.workshop.secrets(build.pass_env)


def _snapshot(bench: Bench, secrets: Sequence[str] = ()) -> Snapshot:
    try:
        return bench.workspace.snapshot(secrets)
    except Unfit as error:
        raise Refusal(Code.OUT_OF_BOUNDS, error.message, error.paths) from None


@contextmanager
def _watching_the_checkout(course: Course, bench: Bench) -> Iterator[list[str]]:
    """Gives a list for notes on the build, which go into the refusal if there is one.

    With no sandbox a build can write to the owner's checkout. So can the owner, at the same
    time, so a change there is reported and never reverted.
    """
    notes: list[str] = []
    before = None if bench.workshop.sandbox.isolates else checkout.traces(course.git)

    def compare() -> None:
        if before is not None:
            changed = sorted(
                {path for path, _ in before.items() ^ checkout.traces(course.git).items()}
            )
            if changed:
                notes.append(
                    f"Your checkout changed during the unsandboxed build: {listed(changed)}."
                )

    try:
        yield notes
    except Refusal as refusal:
        compare()
        code, message, paths = refusal.reason.code, refusal.reason.message, refusal.reason.paths
        raise Refusal(code, " ".join([message, *notes]), paths, final=refusal.final) from None
    compare()

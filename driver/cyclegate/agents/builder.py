"""Runs an agent as a cycle's build: to make the change, or to reproduce a bug report.

The files that it leaves are the work. What it says can stop a cycle, but never helps one to pass.
"""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from cyclegate.agents import budget, prompts, sessions
from cyclegate.agents.running import AgentRun, paid_run
from cyclegate.config import limits
from cyclegate.config.patterns import matches_any
from cyclegate.config.presets import PRESETS
from cyclegate.engine import building, feedback, judging, sealing
from cyclegate.engine.checking import run_check
from cyclegate.engine.context import CycleContext
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.spending import Stopped
from cyclegate.trust.changes import FILE, PROGRAM, Oid
from cyclegate.trust.reasons import Code, Delay, Refusal
from cyclegate.trust.statements import declining
from cyclegate.trust.verdicts import Verdict
from cyclegate.workspace.workspace import Workspace, task


def admit(context: CycleContext, name: str) -> ev.Attempt:
    """Return the attempt to log. Raises Delay if the autonomy ceiling or the budget forbids it."""
    assert context.cycle.build
    if problems := sessions.problems(context.cycle, context.policy):
        raise Delay(Code.SETUP_ERROR, problems[0])
    ceiling = sessions.forecast(context.project, context.policy, name, context.cycle)
    if not ceiling.permits:
        raise Delay(Code.CEILING, ceiling.sentence)
    budget.require_room(budget.Payer.cycle(context), name, task(name, (), context.cycle.build))
    override = ceiling.override if ceiling.is_exceeded else None
    status = context.status
    return ev.Attempt(number=status.attempts + 1, override=override, round=status.round)


def run_agent(
    context: CycleContext,
    workspace: Workspace,
    attempt: ev.Attempt,
    notes: list[str],
    take: Callable[[Sequence[str]], ev.Work],
) -> ev.Work:
    """Run the agent in the workspace, and return its work.

    ``take`` snapshots the workspace, and refuses work that contains any of the given secrets.
    Raises Delay if the provider stopped the run and the attempt should be refunded.
    """
    build, outputs = context.cycle.build, workspace.factory.outputs
    assert build and build.agent
    sessions.require_ready(context, workspace, build.agent)
    reproduces = context.status.is_reproducing
    request = replace(
        task(f"agent {build.agent}{', reproducing' * reproduces}", (), build),
        stdin=(prompts.reproduce_prompt if reproduces else prompts.build_prompt)(context).encode(),
        env={"CYCLEGATE_ROLE": "reproduce" if reproduces else "build"},
        inputs={"CYCLEGATE_FEEDBACK": feedback.feedback(context).encode()},
    )
    files = _editable_files(context, build.agent, workspace.tree)
    payer, log_attempt = budget.Payer.cycle(context), partial(context.journal.append, attempt)
    keep = partial(building.keep_interrupted, context, take)
    with paid_run(payer, workspace, build.agent, request, files, log_attempt, keep) as run:
        notes += run.notes
        if run.ran.outcome.timed_out:
            outputs.blame(run.ran.output)
            building.keep_unfinished(context, lambda: take(run.secrets))
            is_capped = run.ran.task.timeout < build.timeout
            cause = ", the rest of limits.time_per_cycle" if is_capped else ""
            raise Refusal(Code.TIMEOUT, f"The agent {run.name} {run.ran.ending}{cause}.")
        statement = run.statement

        def take_work() -> ev.Work:
            return replace(take(run.secrets), statement=statement)

        if statement and statement.outcome:
            outputs.blame(None)
            building.keep_unfinished(context, take_work)
            raise Refusal(Code.DECLINED, declining(statement), final=True)
        try:
            work = take_work()
        except Refusal:
            outputs.blame(None)
            raise
        has_changed = sealing.visible(context, work.tree) != workspace.tree
        run.stopped = _when_stopped(run, has_changed)
        is_refundable = _is_refundable(context, run.stopped)
    if is_refundable and not (has_changed and _meets_criterion(context, workspace)):
        building.keep_unfinished(context, lambda: work)
        raise run.delay(context.id)
    outputs.blame(run.ran.output if run.ran.failed and not has_changed else None)
    if run.ran.failed:
        notes.append(f"The agent ended with {run.ran.ending}.")
        if not has_changed and context.status.registration.every:
            # For a recurring cycle, an empty change would be mistaken for "nothing to do".
            raise Refusal(Code.BUILD_FAILED, "The work changed nothing.")
    return work


def _when_stopped(run: AgentRun, has_changed: bool) -> Stopped | None:
    """Return when the provider stopped the run, or None if there is no good evidence of that."""
    report = run.report
    if report.obstacle is None:
        return None
    if has_changed or report.model_answered:
        return None if report.is_guess else Stopped.MIDWAY
    return Stopped.APPARENTLY if report.is_guess else Stopped.AT_ONCE


def _is_refundable(context: CycleContext, stopped: Stopped | None) -> bool:
    """Return whether the attempt is refunded. On doubtful evidence, only a few per cycle are."""
    doubtful = (Stopped.MIDWAY, Stopped.APPARENTLY)
    if stopped not in doubtful:
        return stopped is Stopped.AT_ONCE
    refunds = sum(spend.stopped in doubtful for spend in context.status.spending)
    return refunds < limits.DOUBTFUL_REFUNDS


def _meets_criterion(context: CycleContext, workspace: Workspace) -> bool:
    """Return whether interrupted work already meets the criterion, and so is worth checking."""
    acceptance = context.cycle.acceptance
    if acceptance.before == "pass":
        return False  # Half a refactoring would pass too.
    if context.status.is_reproducing:
        return False  # There is no criterion yet.
    if acceptance.sealed:
        return False  # This workspace lacks the criterion's files.
    return run_check(workspace, judging.criterion(context).task).result.verdict is Verdict.PASS


def _editable_files(context: CycleContext, name: str, tree: Oid) -> list[str]:
    """Return the files that the agent may edit, if its program needs them as arguments."""
    preset = context.policy.agents[name].preset
    if not preset or not PRESETS[preset].takes_files:
        return []
    off_limits = context.off_limits()
    return [
        path
        for path, _, entry in context.changes(trees.empty_tree(context.git), tree)
        if entry
        and entry.mode in (FILE, PROGRAM)
        and matches_any(context.cycle.allow, path)
        and not off_limits.why(path)
    ]

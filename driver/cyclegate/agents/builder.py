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
from cyclegate.engine import attachments, feedback, interruptions, sealing
from cyclegate.engine.context import CycleContext
from cyclegate.engine.evaluation import Base, evaluate
from cyclegate.engine.terms import Terms
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.spending import Stopped
from cyclegate.lifecycle.status import Status
from cyclegate.trust.changes import FILE, PROGRAM, Oid
from cyclegate.trust.reasons import Code, Delay, Disputed, Refusal
from cyclegate.trust.statements import Decline, Statement, declining, without_report
from cyclegate.trust.verdicts import Verdict
from cyclegate.workspace.credentials import permitted_paths
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import Workspace, task


def admit(context: CycleContext, name: str) -> ev.Attempt:
    """Return the attempt to log. Raises Delay if the autonomy ceiling or the budget forbids it."""
    assert context.terms.cycle.build
    if problems := sessions.problems(context.terms.cycle, context.terms.policy):
        raise Delay(Code.SETUP_ERROR, problems[0])
    ceiling = sessions.forecast(context.project, context.terms.policy, name, context.terms.cycle)
    if not ceiling.permits:
        raise Delay(Code.CEILING, ceiling.sentence)
    budget.require_room(
        budget.Payer.cycle(context), name, task(name, (), context.terms.cycle.build)
    )
    override = ceiling.override if ceiling.is_exceeded else None
    status = context.status
    return ev.Attempt(number=status.attempts.used + 1, override=override, round=status.round)


def secrets(context: CycleContext, name: str) -> Sequence[str]:
    """Return the secrets that the agent is given, in variables and in its login."""
    if not (agent := context.terms.policy.agents.get(name)):
        return ()
    factory = context.base().factory
    login = sessions.read_login(permitted_paths(factory.settings, agent.login))
    return (*login.secrets, *factory.secrets(agent.pass_env))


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
    terms, status, journal = context.terms, context.status, context.journal
    build = terms.cycle.build
    assert build and build.agent
    sessions.require_ready(terms.policy, workspace, build.agent)
    if status.definition.is_reproducing:
        role, label = "reproduce", f"agent {build.agent}, reproducing"
        prompt = prompts.reproduce_prompt(terms, status)
    else:
        role, label = "build", f"agent {build.agent}"
        prompt = prompts.build_prompt(terms, status)
    request = replace(
        task(label, (), build),
        stdin=prompt.encode(),
        env={"CYCLEGATE_ROLE": role},
        inputs={"CYCLEGATE_FEEDBACK": feedback.feedback(terms, status).encode()},
        folders=attachments.for_task(terms.project, terms.id),
    )
    files = _editable_files(terms, build.agent, workspace.tree)
    payer, log_attempt = budget.Payer.cycle(context), partial(journal.append, attempt)
    keep = partial(interruptions.keep_interrupted, journal, take)
    with paid_run(payer, workspace, build.agent, request, files, log_attempt, keep) as run:
        notes += run.notes
        if run.ran.outcome.timed_out:
            interruptions.keep_unfinished(journal, lambda: take(run.secrets))
            is_capped = run.ran.task.timeout < build.timeout
            cause = ", the rest of limits.time_per_cycle" if is_capped else ""
            message = f"The agent {run.name} {run.ran.ending}{cause}."
            raise Refusal(Code.TIMEOUT, message, output=tail(run.ran.output))
        statement = _statement_of(run, terms)

        def take_work() -> ev.Work:
            return replace(take(run.secrets), statement=statement)

        if statement and statement.outcome:
            interruptions.keep_unfinished(journal, take_work)
            kind = Disputed if statement.outcome is Decline.TEST_IS_WRONG else Refusal
            raise kind(Code.DECLINED, declining(statement), final=True)
        work = take_work()
        has_changed = sealing.visible(terms, work.tree) != workspace.tree
        run.stopped = _when_stopped(run, has_changed)
        is_refundable = _is_refundable(status, run.stopped)
    if is_refundable and not (has_changed and _meets_criterion(terms, workspace, work)):
        interruptions.keep_unfinished(journal, lambda: work)
        raise run.delay(context.id)
    if run.ran.failed:
        notes.append(f"The agent ended with {run.ran.ending}.")
    if has_changed or not run.ran.failed:
        return work
    output = tail(run.ran.output)
    if status.registration.every and not status.round:
        # For a recurring cycle, an empty change would be mistaken for "nothing to do".
        raise Refusal(Code.BUILD_FAILED, "The work changed nothing.", output=output)
    return replace(work, output=context.project.store_output(output))


def give_opinion(
    context: CycleContext, workspace: Workspace, name: str, take: Callable[[Sequence[str]], ev.Work]
) -> ev.Work:
    """Run a second agent on the builder's task. Raises Delay or Refusal if it gives no fix."""
    terms = context.terms
    assert terms.cycle.build
    admit(context, name)
    sessions.require_ready(terms.policy, workspace, name)
    request = replace(
        task(f"agent {name}", (), terms.cycle.build),
        stdin=prompts.second_opinion_prompt(terms, context.status).encode(),
        env={"CYCLEGATE_ROLE": "build"},
        inputs={"CYCLEGATE_FEEDBACK": b""},
        folders=attachments.for_task(terms.project, terms.id),
    )
    files = _editable_files(terms, name, workspace.tree)
    with paid_run(budget.Payer.cycle(context), workspace, name, request, files) as run:
        if run.ran.outcome.timed_out:
            raise Refusal(Code.TIMEOUT, f"The agent {name} {run.ran.ending}.")
        statement = _statement_of(run, terms)
        if statement and statement.outcome:
            raise Refusal(Code.DECLINED, declining(statement))
        work = replace(take(run.secrets), statement=statement)
        if run.report.obstacle and not run.report.is_guess:
            run.mark_stopped()
            raise run.delay(context.id)
    return work


def _statement_of(run: AgentRun, terms: Terms) -> Statement | None:
    """Return what the agent said, with a commit message that copies nothing from a bug report."""
    statement = run.statement
    if statement and terms.definition.registration.reproduces:
        return without_report(statement, terms.cycle.goal, terms.cycle.title)
    return statement


def _when_stopped(run: AgentRun, has_changed: bool) -> Stopped | None:
    """Return when the provider stopped the run, or None if there is no good evidence of that."""
    report = run.report
    if report.obstacle is None:
        return None
    if has_changed or report.model_answered:
        return None if report.is_guess else Stopped.MIDWAY
    return Stopped.APPARENTLY if report.is_guess else Stopped.AT_ONCE


def _is_refundable(status: Status, stopped: Stopped | None) -> bool:
    """Return whether the attempt is refunded. On doubtful evidence, only a few per cycle are."""
    doubtful = (Stopped.MIDWAY, Stopped.APPARENTLY)
    if stopped not in doubtful:
        return stopped is Stopped.AT_ONCE
    refunds = sum(spend.stopped in doubtful for spend in status.spending)
    return refunds < limits.DOUBTFUL_REFUNDS


def _meets_criterion(terms: Terms, workspace: Workspace, work: ev.Work) -> bool:
    """Return whether interrupted work already meets the criterion, and so is worth checking."""
    acceptance = terms.cycle.acceptance
    if acceptance.before == "pass":
        return False  # Half a refactoring would pass too.
    if terms.definition.is_reproducing or terms.criterion is None:
        return False  # There is no criterion.
    if acceptance.sealed:
        return False  # This workspace lacks the criterion's files.
    base = Base.of(workspace.factory)
    [checked] = evaluate(base, work.tree, [terms.criterion], workspace.phase, workspace=workspace)
    return checked.result.verdict is Verdict.PASS


def _editable_files(terms: Terms, name: str, tree: Oid) -> list[str]:
    """Return the files that the agent may edit, if its program needs them as arguments."""
    preset = terms.policy.agents[name].preset
    if not preset or not PRESETS[preset].takes_files:
        return []
    off_limits, files = terms.off_limits(), []
    for path, _, entry in trees.changes(terms.git, trees.empty_tree(terms.git), tree):
        is_file = entry and entry.mode in (FILE, PROGRAM)
        if is_file and matches_any(terms.allow, path) and not off_limits.why(path):
            files.append(path)
    return files

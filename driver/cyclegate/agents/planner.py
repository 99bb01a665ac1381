"""Runs an agent as a planner. It can read the code, and only its answer is kept."""

from collections.abc import Sequence

from cyclegate.agents import budget, sessions
from cyclegate.agents.answers import json_objects
from cyclegate.agents.running import AgentRun, paid_run
from cyclegate.config import limits
from cyclegate.config.cycle import Build
from cyclegate.config.policy import Backlog
from cyclegate.engine.feedback import paragraphs
from cyclegate.errors import Refused, SetupError
from cyclegate.lifecycle.values import replace
from cyclegate.text import fenced, listed, safe_output
from cyclegate.trust.plans import InvalidPlan, Step, parse_steps
from cyclegate.trust.reasons import Code, Delay
from cyclegate.trust.statements import declining
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import WorkspaceFactory, task

_HOW_TO_PLAN = f"""\
The current folder has the code, and is read-only. Split the job into at most {limits.PLAN_STEPS}
steps. Each becomes one commit that a person reads in a few minutes, and must leave every test
passing. Another agent does each step, so its goal must say all that it needs to know, with the
name of every function, option or file that it is to add.

- A "change" alters behaviour. It starts with a new test, which must fail without it.
- A "refactor" keeps behaviour as it is. It gets no test, and may not change what any test expects.

If a step needs another's code, or edits the same lines, give that step's id as its "on". Steps
without one are built and approved separately."""

_HOW_TO_ANSWER = """\
End your reply with one JSON object, and write nothing after it. "allow" and "on" are optional:

{"steps": [{"id": "a-short-name", "title": "the commit's subject", "goal": "what to do, and why",
"kind": "change", "allow": ["the/paths/that/it/changes/**"], "on": "an-earlier-id"}]}

Nobody can answer a question now. If only the owner can decide what is right, reply instead with
{"outcome": "needs-decision", "summary": "your question"}."""


def plan(
    payer: budget.Payer, factory: WorkspaceFactory, name: str, goal: str, accept: str | None
) -> list[Step]:
    """Have the ``[backlog]`` agent split a goal into steps. It may correct an invalid answer.

    Raises Refused if it gives no valid plan, and SetupError if it can't run.
    """
    backlog, problem = payer.policy.backlog, ""
    assert backlog
    for attempt in range(1, payer.policy.limits.attempts + 1):
        prompt = _prompt(backlog, goal, accept, problem)
        run = _run(payer, replace(factory, attempt=attempt), backlog.agent, prompt, problem)
        if run.statement and run.statement.outcome:
            message = f"Nothing was planned. {declining(run.statement)}"
            raise Refused(message, code=Code.DECLINED)
        try:
            steps = parse_steps(name, _steps_in(run))
            _require_no_secret(steps, run)
        except InvalidPlan as error:
            problem = run.mask(str(error))
        else:
            return steps
    ending = f" It ended with {run.ran.ending}.\n{_output_of(run)}" if run.ran.failed else ""
    raise Refused(
        f"Nothing was planned, because the agent gave no valid plan. {problem}{ending}",
        code=Code.BUILD_FAILED,
    )


def _prompt(backlog: Backlog, goal: str, accept: str | None, problem: str) -> str:
    return paragraphs(
        "# Plan a job",
        fenced(goal),
        _HOW_TO_PLAN,
        f"Besides tests, the steps may change only: {listed(backlog.allow, limits.REASON_PATHS)}",
        f"With all the steps, this must pass:\n{fenced(accept)}" if accept else "",
        _HOW_TO_ANSWER,
        f"Your last plan was refused. {problem}" if problem else "",
    )


def _run(
    payer: budget.Payer, factory: WorkspaceFactory, agent: str, prompt: str, problem: str
) -> AgentRun:
    request = replace(
        task(f"agent {agent}, planning", (), Build(agent=agent)),
        stdin=prompt.encode(),
        env={"CYCLEGATE_ROLE": "plan"},
        inputs={"CYCLEGATE_FEEDBACK": problem.encode()},
        read_only=True,
    )
    try:
        budget.require_room(payer, agent, request)
        with factory.open(factory.base, "plan") as workspace:
            sessions.require_ready(payer.policy, workspace, agent)
            with paid_run(payer, workspace, agent, request) as run:
                if run.report.obstacle and _steps_in(run) is None:
                    run.mark_stopped()
                    raise SetupError(
                        f"Nothing was planned: the agent {agent} got no answer from its model. "
                        f"Check the login and network in agents.{agent}, or try again later.\n"
                        + _output_of(run)
                    )
    except Delay as delay:
        message = f"Nothing was planned. {delay.reason.message}"
        raise Refused(message, code=delay.reason.code) from None
    return run


def _output_of(run: AgentRun) -> str:
    return run.mask(safe_output(tail(run.ran.output))).strip()


def _steps_in(run: AgentRun) -> object:
    """Find the steps in the agent's report, or else in the JSON that ends its reply."""
    *_, closing = json_objects(run.report.answer[-limits.MB :]) or [{}]
    return run.report.statement.get("steps") or closing.get("steps")


def _require_no_secret(steps: Sequence[Step], run: AgentRun) -> None:
    """A step's words go into the log, and into commit messages."""
    for step in steps:
        words = " ".join([step.id, step.title, step.goal, *step.allow, *step.other_keys])
        if run.mask(words) != words:
            raise InvalidPlan("A step contains a key or a token.")

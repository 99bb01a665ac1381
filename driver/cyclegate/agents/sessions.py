"""Runs an agent as a builder, reviewer or judge: its command line, login, budget and cost."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from cyclegate.agents import autonomy, budget
from cyclegate.agents.accounts import Account, Ending, Obstacle, account
from cyclegate.agents.logins import private_home, read_login
from cyclegate.agents.payers import Payer
from cyclegate.config import limits
from cyclegate.config.commands import Command
from cyclegate.config.cycle import Cycle
from cyclegate.config.policy import Agent, Policy
from cyclegate.config.presets import PRESETS
from cyclegate.engine.context import CycleContext
from cyclegate.engine.project import Project
from cyclegate.errors import SetupError
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import Superseded
from cyclegate.lifecycle.spending import Allowance, Review, Spend, Stopped
from cyclegate.sandbox.runner import choose
from cyclegate.text import listed
from cyclegate.trust.reasons import Code, Delay
from cyclegate.trust.statements import Statement, statement
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import Ran, Task, Workspace


def agent_command(
    agent: Agent,
    *,
    reviews: bool = False,
    contained: bool = True,
    usd: float | None = None,
    files: Sequence[str] = (),
) -> Command:
    """Return the agent's own ``run`` command, or build one from its preset."""
    if agent.run:
        return agent.run
    assert agent.preset
    preset = PRESETS[agent.preset]
    role = preset.review if reviews else preset.build
    place = preset.contained if contained else preset.uncontained
    return (
        *f"{preset.call} {role} {place}".split(),
        *(("--model", agent.model) if agent.model else ()),
        *((preset.usd_flag, _decimal(usd)) if preset.usd_flag and usd else ()),
        *agent.args,
        *(f"./{path}" for path in files if preset.takes_files),
    )


def variables(agent: Agent, allowance: Allowance | None = None) -> dict[str, str]:
    """Return the environment variables for a run, including its spending limits."""
    found = {**(PRESETS[agent.preset].env if agent.preset else {}), **agent.env}
    if allowance and allowance.usd is not None:
        found["CYCLEGATE_MAX_USD"] = _decimal(allowance.usd)
    if allowance and allowance.tokens is not None:
        found["CYCLEGATE_MAX_TOKENS"] = str(allowance.tokens)
    return found


def _decimal(amount: float) -> str:
    return f"{amount:.6f}".rstrip("0").rstrip(".")


def problems(cycle: Cycle, policy: Policy) -> list[str]:
    """Return the errors in a cycle's choice of agent, for which ``register`` refuses it.

    ``Ceiling.misdeclared`` reports the ones that depend on the sandbox.
    """
    name = cycle.build and cycle.build.agent
    if not name or name in policy.agents:
        return []
    known = f", or use {listed(list(policy.agents))}" if policy.agents else ""
    return [f"build.agent: the policy has no agent {name!r}. Add [agents.{name}] to it{known}."]


def forecast(
    project: Project, policy: Policy, agent_name: str, cycle: Cycle | None = None
) -> autonomy.Ceiling:
    """Return the autonomy ceiling here. Raises SetupError if the policy's sandbox doesn't work."""
    sandbox = choose(policy.workspace.sandbox, project.repo.state / "sandbox")
    containment = autonomy.Containment(sandbox.level, sandbox.isolates, sandbox.shuts_network)
    return autonomy.ceiling(policy, agent_name, containment, cycle)


def require_room(context: CycleContext, name: str, request: Task) -> None:
    budget.require_room(Payer.cycle(context), _budget_request(context.policy, name, request))


def _budget_request(policy: Policy, name: str, request: Task) -> budget.Request:
    usd = policy.agents[name].usd_per_run
    return budget.Request(name, request.timeout, usd, reviews=request.read_only)


def require_present(workspace: Workspace, name: str, agent: Agent) -> None:
    """Raises SetupError if the agent's program or its login is missing."""
    command, env = agent_command(agent), variables(agent)
    workspace.require_program(
        Task(name=f"the agent {name}", command=command, timeout=0, pass_env=agent.pass_env, env=env)
    )
    read_login(agent.login)


def require_ready(context: CycleContext, workspace: Workspace, name: str) -> None:
    """Raise SetupError if the agent is missing, or would open a browser to ask for a login."""
    agent = context.policy.agents[name]
    require_present(workspace, name, agent)
    secrets = workspace.factory.secrets(agent.pass_env)
    given = (agent.model, agent.args, agent.env, agent.login, secrets)
    if agent.preset and PRESETS[agent.preset].opens_browser and not any(given):
        raise SetupError(
            f"The agent {name} has neither a model nor a key. "
            f"Set agents.{name}.model, and export a key that agents.{name}.pass_env names."
        )


@dataclass
class Session:
    """One run of an agent. The caller may set ``stopped`` and ``review``, which are logged."""

    name: str
    ran: Ran
    account: Account
    secrets: Sequence[str]
    stopped: Stopped | None = None
    review: Review | None = None

    def masked(self, text: str) -> str:
        # Ignore case: a secret used in a host name is reported in lower case.
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = re.sub(re.escape(secret), "[secret]", text, flags=re.IGNORECASE)
        return text

    @property
    def notes(self) -> list[str]:
        tools = [self.masked(tool)[:80] for tool in dict.fromkeys(self.account.denied)]
        denied = [f"The agent was denied permission for {listed(tools)}."] if tools else []
        return [*denied, *map(self.masked, self.ran.notes)]

    @property
    def statement(self) -> Statement | None:
        said = self.account.said.items()
        return statement({key: self.masked(text) for key, text in said if isinstance(text, str)})

    def delay(self, cycle_id: str) -> Delay:
        """Return the Delay that explains why the provider stopped this run."""
        key = f"agents.{self.name}"
        code, verdict, advice = {
            Obstacle.USAGE_LIMIT: (Code.BUDGET, "has met a usage limit", "Later runs try again."),
            Obstacle.LOGIN: (
                Code.SETUP_ERROR,
                "couldn't log in",
                f"Check the key in {key}.pass_env, or renew {key}.login by running the agent once.",
            ),
        }.get(
            self.account.obstacle or Obstacle.NO_MODEL,
            (
                Code.SETUP_ERROR,
                "got no answer from a model",
                f"Check {key} and its network.",
            ),
        )
        words = [f"The agent {self.name} {verdict}.", *self.notes, advice]
        return Delay(code, " ".join([*words, f"See `cyclegate logs {cycle_id}`."]), back_off=True)


def session(
    context: CycleContext,
    workspace: Workspace,
    name: str,
    request: Task,
    *,
    files: Sequence[str] = (),
    attempt: ev.Attempt | None = None,
) -> AbstractContextManager[Session]:
    """Run an agent for a cycle. ``attempt`` is logged once nothing can stop it from starting."""
    on_start = partial(context.journal.append, attempt) if attempt else None
    return paid_run(Payer.cycle(context), workspace, name, request, files, on_start)


@contextmanager
def paid_run(
    payer: Payer,
    workspace: Workspace,
    name: str,
    request: Task,
    files: Sequence[str] = (),
    on_start: Callable[[], None] | None = None,
) -> Iterator[Session]:
    """Run an agent, yield the result, and log its cost when the block ends.

    ``request`` gives the label, the timeout and the input. The rest comes from the policy.
    """
    agent = payer.policy.agents[name]
    login = read_login(agent.login)
    if agent.preset:
        login = login._replace(files={**PRESETS[agent.preset].settings, **login.files})
    secrets = (*login.secrets, *workspace.factory.secrets([*agent.pass_env, *request.pass_env]))
    with budget.allowed(payer, _budget_request(payer.policy, name, request)) as allowance:
        task = _task(workspace, agent, request, allowance, files)
        try:
            with private_home(payer.project.repo.state / "homes" / payer.id, login) as home:
                if on_start:
                    on_start()
                ran = workspace.run(task, home=home, secrets=login.secrets)
        except (SetupError, Superseded):
            payer.log(Spend(agent=name, seconds=0, stopped=Stopped.AT_ONCE))
            raise
        stdout, report = (data.decode(errors="replace") for data in (ran.stdout, ran.report))
        reported = account(agent.preset, Ending(ran.outcome.exit, stdout, report, tail(ran.output)))
        if ran.outcome.stdout_cut and agent.preset:
            reported = Account(worked=True)
        run = Session(name, ran, reported, secrets)
        try:
            yield run
        finally:
            payer.log(_spend(run))


def _task(
    workspace: Workspace, agent: Agent, request: Task, allowance: Allowance, files: Sequence[str]
) -> Task:
    text = (request.stdin or b"").decode()
    if len(files) > limits.FILES_GIVEN:
        files = [path for path in files if path in text][: limits.FILES_GIVEN]
    command = agent_command(
        agent,
        reviews=request.read_only,
        contained=workspace.factory.sandbox.level != "none",
        usd=allowance.usd,
        files=files,
    )
    return replace(
        request,
        command=command,
        timeout=allowance.seconds,
        network=(*agent.network, *request.network),
        pass_env=(*agent.pass_env, *request.pass_env),
        env={**variables(agent, allowance), **request.env},
        keep_stdout=True,
    )


def _spend(run: Session) -> Spend:
    return Spend(
        agent=run.name,
        seconds=round(run.ran.outcome.seconds, 3),
        usd=run.account.usd,
        tokens=run.account.tokens,
        stopped=run.stopped,
        review=run.review,
    )

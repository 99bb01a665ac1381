"""Runs an agent once, as a builder, a reviewer or a judge, and logs what the run cost."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from cyclegate.agents import budget
from cyclegate.agents.accounts import AgentOutput, AgentReport, Obstacle, parse_output
from cyclegate.agents.sessions import agent_command, agent_environment, read_login
from cyclegate.config import limits
from cyclegate.config.policy import Agent
from cyclegate.config.presets import PRESETS
from cyclegate.errors import SetupError
from cyclegate.git.repository import Repository
from cyclegate.lifecycle.log import Superseded
from cyclegate.lifecycle.spending import Allowance, Review, Spend, Stopped
from cyclegate.sandbox.job import Interrupted
from cyclegate.text import listed
from cyclegate.trust.reasons import Code, Delay
from cyclegate.trust.reports import REPORT
from cyclegate.trust.statements import Statement, statement
from cyclegate.workspace.credentials import permitted_paths
from cyclegate.workspace.outputs import scratch_folder, tail
from cyclegate.workspace.workspace import Ran, Task, Workspace

_TESTS_REPORT = "CYCLEGATE_TESTS_REPORT"


@dataclass
class AgentRun:
    """A finished run. The caller may set ``stopped`` and ``review``, which are then logged."""

    name: str
    ran: Ran
    report: AgentReport
    secrets: Sequence[str]
    stopped: Stopped | None = None
    review: Review | None = None

    def mask(self, text: str) -> str:
        # Ignore case: a secret used in a host name is reported in lower case.
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = re.sub(re.escape(secret), "[secret]", text, flags=re.IGNORECASE)
        return text

    @property
    def notes(self) -> list[str]:
        tools = [self.mask(tool)[:80] for tool in dict.fromkeys(self.report.denied)]
        denied = [f"The agent was denied permission for {listed(tools)}."] if tools else []
        return [*denied, *map(self.mask, self.ran.notes)]

    @property
    def statement(self) -> Statement | None:
        fields = self.report.statement.items()
        return statement({key: self.mask(text) for key, text in fields if isinstance(text, str)})

    def mark_stopped(self) -> None:
        """Record that the provider stopped the run, before or after the model's first answer."""
        self.stopped = Stopped.MIDWAY if self.report.model_answered else Stopped.AT_ONCE

    def delay(self, cycle_id: str) -> Delay:
        """Return the Delay that explains why the provider stopped this run."""
        key, code = f"agents.{self.name}", Code.SETUP_ERROR
        match self.report.obstacle:
            case Obstacle.USAGE_LIMIT:
                cause, advice, code = "reached a usage limit", "Later runs try again.", Code.BUDGET
            case Obstacle.LOGIN:
                cause = "couldn't log in"
                advice = (
                    f"Check the key in {key}.pass_env, "
                    f"or renew {key}.login by running the agent once."
                )
            case _:
                cause, advice = "got no answer from a model", f"Check {key} and its network."
        parts = [f"The agent {self.name} {cause}.", *self.notes, advice]
        return Delay(code, f"{' '.join(parts)} See `cyclegate logs {cycle_id}`.", back_off=True)


@contextmanager
def paid_run(
    payer: budget.Payer,
    workspace: Workspace,
    name: str,
    request: Task,
    files: Sequence[str] = (),
    on_start: Callable[[], None] = lambda: None,
    on_interrupt: Callable[[Sequence[str]], None] = lambda _: None,
) -> Iterator[AgentRun]:
    """Run an agent, yield the result, and log its cost when the block ends.

    ``request`` has the label, the timeout and the input, and the policy supplies the rest.
    ``on_start`` is called once nothing can stop the agent from starting. ``on_interrupt`` is
    called with the run's secrets if a signal or the machine stops the agent midway.
    """
    agent = payer.policy.agents[name]
    login = read_login(permitted_paths(payer.policy.workspace, agent.login))
    home_files = {**(PRESETS[agent.preset].settings if agent.preset else {}), **login.files}
    secrets = (*login.secrets, *workspace.factory.secrets([*agent.pass_env, *request.pass_env]))
    with budget.start_run(payer, name, request) as allowance:
        task = _agent_task(workspace, agent, request, allowance, files)
        try:
            with _private_home(payer.project.repo, home_files) as home:
                on_start()
                ran = workspace.run(task, home=home, secrets=login.secrets)
        except (KeyboardInterrupt, SystemExit, Interrupted):
            on_interrupt(secrets)
            raise
        except (SetupError, Superseded):
            payer.log(Spend(agent=name, seconds=0, stopped=Stopped.AT_ONCE))
            raise
        run = AgentRun(name, ran, _read_report(agent, ran), secrets)
        try:
            yield run
        finally:
            payer.log(_cost_of(run))


def _agent_task(
    workspace: Workspace, agent: Agent, request: Task, allowance: Allowance, files: Sequence[str]
) -> Task:
    prompt = (request.stdin or b"").decode()
    if len(files) > limits.FILES_GIVEN:
        files = [path for path in files if path in prompt][: limits.FILES_GIVEN]
    command = agent_command(
        agent,
        reviews=request.read_only,
        contained=workspace.factory.sandbox.level != "none",
        usd=allowance.usd,
        files=files,
    )
    # A variable such as PYTEST_ADDOPTS would have a test runner write over the agent's report.
    redirected = {
        name: value.replace(REPORT, _TESTS_REPORT)
        for name, value in workspace.factory.settings.env.items()
        if REPORT in value
    }
    return replace(
        request,
        command=command,
        timeout=allowance.seconds,
        network=(*agent.network, *request.network),
        pass_env=(*agent.pass_env, *request.pass_env),
        env={**redirected, **agent_environment(agent, allowance), **request.env},
        inputs={**request.inputs, _TESTS_REPORT: b""},
        keep_stdout=True,
        keep_earlier_reports=not agent.preset,
    )


@contextmanager
def _private_home(repo: Repository, files: Mapping[str, str]) -> Iterator[Path]:
    """Create a home folder for one run. If the driver is killed, the next one removes it."""
    with scratch_folder(repo) as scratch:
        folder = scratch / "home"
        folder.mkdir()
        for relative, text in files.items():
            copy = folder / relative
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.touch(mode=0o600)
            copy.write_text(text, encoding="utf-8")
        yield folder


def _read_report(agent: Agent, ran: Ran) -> AgentReport:
    if agent.preset and ran.outcome.stdout_cut:
        return AgentReport(model_answered=True)  # Some events are missing, so the cost is unknown.
    stdout, report = (data.decode(errors="replace") for data in (ran.stdout, ran.report))
    earlier = [data.decode(errors="replace") for data in ran.earlier_reports]
    output = AgentOutput(ran.outcome.exit, stdout, report, tail(ran.output), earlier)
    return parse_output(agent.preset, output)


def _cost_of(run: AgentRun) -> Spend:
    return Spend(
        agent=run.name,
        seconds=round(run.ran.outcome.seconds, 3),
        usd=run.report.usd,
        tokens=run.report.tokens,
        stopped=run.stopped,
        review=run.review,
    )

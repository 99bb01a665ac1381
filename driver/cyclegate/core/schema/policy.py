"""The policy: the owner's rules for every cycle."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from cyclegate.core.schema.agents import Agent, Autonomy
from cyclegate.core.schema.approvals import Approvals
from cyclegate.core.schema.controls import Controls, Expectation
from cyclegate.core.schema.fields import (
    Amount,
    Command,
    Count,
    Duration,
    Environment,
    Flag,
    Line,
    Many,
    Path,
    Pattern,
    Runs,
    Table,
    Text,
    Variable,
    exactly_one,
)
from cyclegate.core.schema.notify import Notify
from cyclegate.core.schema.proposals import Proposals
from cyclegate.core.schema.workers import Workers
from cyclegate.core.verdicts import CRITERION

_LEVELS = ("auto", "bubblewrap", "landlock", "none")


def _sandbox(value: Any) -> str | tuple[str, ...]:
    if value in _LEVELS:
        return str(value)
    if value and isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
        return tuple(value)
    raise ValueError(f'it must be one of {", ".join(_LEVELS)}, or a wrapper such as ["srt", "--"]')


class Gate(Runs):
    name: Line
    run: Command | None = None
    agent: Line | None = None
    prompt: Text = ""
    junit: Flag = False
    parallel: Flag = False
    controls: Many[Expectation] = ()

    @model_validator(mode="after")
    def _one_judge(self) -> Self:
        exactly_one(self, "run", "agent")
        if self.agent and self.controls:
            raise ValueError("controls need a gate that runs a command. Remove them")
        return self


class Setup(Runs):
    run: Command
    timeout: Duration = 1800


class Workspace(Table):
    sandbox: Annotated[
        str | tuple[str, ...], PlainValidator(_sandbox, json_schema_input_type=str | list[str])
    ] = "auto"
    share: Many[Path] = ()
    read: Many[Text] = ()
    setup: Setup | None = None
    env: Environment = Field(default_factory=dict)
    pass_env: Many[Variable] = ()


class Limits(Table):
    attempts: Count = 3
    time_per_cycle: Duration | None = None
    tokens_per_cycle: Count | None = None
    usd_per_cycle: Amount | None = None
    usd_per_day: Amount | None = None
    open_drafts: Count | None = None
    programs: Many[Line] | None = None


class Records(Table):
    commit: Flag = True


class Policy(Table):
    format: Literal[1] = 1
    owner: Line | None = None
    protect: Many[Pattern] = ()
    fixed: Many[Path] = ()
    gates: Annotated[Many[Gate], Field(min_length=1)]
    workspace: Workspace = Workspace.model_construct()
    limits: Limits = Limits.model_construct()
    records: Records = Records.model_construct()
    controls: Controls = Controls.model_construct()
    agents: dict[str, Agent] = Field(default_factory=dict)
    autonomy: Autonomy = Autonomy.model_construct()
    proposals: Proposals = Proposals.model_construct()
    approvals: Approvals = Approvals.model_construct()
    notify: Notify = Notify.model_construct()
    workers: Workers | None = None

    @model_validator(mode="after")
    def _gates_differ(self) -> Self:
        names = [CRITERION, *(gate.name for gate in self.gates)]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"gates: the name {name!r} is taken. Give each gate its own")
        return self

    @model_validator(mode="after")
    def _agents_exist(self) -> Self:
        named = [("gates", gate.agent) for gate in self.gates if gate.agent]
        for key, name in named + [("proposals.agents", name) for name in self.proposals.agents]:
            if name not in self.agents:
                raise ValueError(f"{key}: there is no agent {name!r}. Add [agents.{name}]")
        if all(gate.agent for gate in self.gates):
            raise ValueError("gates: an agent can't be the only gate. Add one that runs a command")
        return self

"""The policy: the owner's rules for every cycle."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from cyclegate.core.schema.fields import (
    Command,
    Count,
    Duration,
    Environment,
    Flag,
    Host,
    Line,
    Many,
    Path,
    Pattern,
    Table,
    Text,
    Variable,
)
from cyclegate.core.verdicts import CRITERION

_LEVELS = ("auto", "bubblewrap", "landlock", "none")


def _sandbox(value: Any) -> str | tuple[str, ...]:
    if value in _LEVELS:
        return str(value)
    if value and isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
        return tuple(value)
    raise ValueError(f'it must be one of {", ".join(_LEVELS)}, or a wrapper such as ["srt", "--"]')


class Runs(Table):
    """The keys that every command has."""

    timeout: Duration = 600
    network: Many[Host] = ()
    pass_env: Many[Variable] = ()


class Gate(Runs):
    name: Line
    run: Command
    junit: Flag = False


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
    programs: Many[Line] | None = None


class Records(Table):
    commit: Flag = True


class Policy(Table):
    format: Literal[1] = 1
    owner: Line | None = None
    protect: Many[Pattern] = ()
    fixed: Many[Path] = ()
    gates: Annotated[Many[Gate], Field(min_length=1)]
    workspace: Workspace = Workspace()
    limits: Limits = Limits()
    records: Records = Records()

    @model_validator(mode="after")
    def _gates_differ(self) -> Self:
        names = [CRITERION, *(gate.name for gate in self.gates)]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"gates: the name {name!r} is taken. Give each gate its own")
        return self

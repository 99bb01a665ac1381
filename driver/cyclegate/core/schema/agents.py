"""The policy's ``[agents.NAME]`` and ``[autonomy]``."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from cyclegate.core.presets import PRESETS
from cyclegate.core.schema.fields import (
    Amount,
    Command,
    Environment,
    Flag,
    Host,
    Line,
    Many,
    Table,
    Text,
    Variable,
    exactly_one,
)


def _preset(name: str) -> str:
    if name not in PRESETS:
        raise ValueError(f"{name!r} isn't a preset. Use one of {', '.join(PRESETS)}, or give run")
    return name


def _under_home(path: str) -> str:
    if not path.startswith("~/") or {"", ".", ".."} & set(path[2:].split("/")):
        raise ValueError(
            f"{path!r} isn't a file under the home folder. Name one, such as '~/.codex/auth.json'"
        )
    return path


class Agent(Table):
    preset: Annotated[Line, AfterValidator(_preset)] | None = None
    run: Command | None = None
    model: Line | None = None
    args: Many[Text] = ()
    env: Environment = Field(default_factory=dict)
    network: Many[Host] = ()
    pass_env: Many[Variable] = ()
    login: Many[Annotated[Line, AfterValidator(_under_home)]] = ()
    usd_per_run: Annotated[Amount, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _one_program(self) -> Self:
        exactly_one(self, "preset", "run")
        if self.run and (self.model or self.args):
            raise ValueError("model and args are for a preset. Put them in run")
        return self


class Autonomy(Table):
    private_data: Flag | None = None
    untrusted_content: Flag | None = None
    ceiling: Annotated[int, Field(strict=True, ge=1, le=9)] | None = None
    override: Line | None = None

"""The command line and the variables of one run of an agent."""

from collections.abc import Sequence

from cyclegate.core.commands import Command
from cyclegate.core.presets import PRESETS
from cyclegate.core.schema.agents import Agent
from cyclegate.core.spending import Allowance


def command(
    agent: Agent,
    *,
    reviews: bool = False,
    contained: bool = True,
    usd: float | None = None,
    files: Sequence[str] = (),
) -> Command:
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
    found = {**(PRESETS[agent.preset].env if agent.preset else {}), **agent.env}
    if allowance and allowance.usd is not None:
        found["CYCLEGATE_MAX_USD"] = _decimal(allowance.usd)
    if allowance and allowance.tokens is not None:
        found["CYCLEGATE_MAX_TOKENS"] = str(allowance.tokens)
    return found


def _decimal(amount: float) -> str:
    return f"{amount:.6f}".rstrip("0").rstrip(".")

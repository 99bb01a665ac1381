"""An agent's program: its command line, environment and login, and whether it can run here.

Registering any cycle imports this module, so it leaves running an agent to ``running``.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cyclegate.agents.autonomy import Ceiling, Containment, compute_ceiling
from cyclegate.config import limits
from cyclegate.config.commands import Command
from cyclegate.config.cycle import Cycle
from cyclegate.config.policy import Agent, Policy
from cyclegate.config.presets import PRESETS, Preset
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, SetupError
from cyclegate.files import read_text
from cyclegate.lifecycle.spending import Allowance
from cyclegate.sandbox.environment import UNBUFFERED
from cyclegate.sandbox.runner import choose
from cyclegate.sandbox.toolchains import host_home
from cyclegate.text import listed
from cyclegate.workspace.credentials import permitted_paths
from cyclegate.workspace.workspace import Task, Workspace

# A login may be JSON, TOML, YAML or a list of variables, so it is searched rather than parsed.
# A date, as in `last_refresh`, isn't a token.
_VALUE = r"""["']?\s*[:=]\s*["']?(?!\d{4}-\d\d-)(?P<value>[^\s"',{}\[\]]{6,})"""
# Google's refresh tokens, which start with 1//, stay valid when they are used.
_REFRESH_TOKEN = rf"""(?i)refresh([_-]?token)?(?!["']?\s*[:=]\s*["']?1//){_VALUE}"""
_LABELLED_TOKEN = rf"(?i)(token|key|secret|password|access|refresh){_VALUE}"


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
    sandboxing = preset.contained if contained else preset.uncontained
    words = f"{preset.call} {role} {sandboxing}".split()
    if agent.model:
        words += ["--model", agent.model]
    if preset.usd_flag and usd:
        words += [preset.usd_flag, _decimal(usd)]
    words += _offered_tools(preset, agent.args)
    words += agent.args
    if preset.takes_files:
        words += [f"./{path}" for path in files]
    return tuple(words)


def _offered_tools(preset: Preset, args: Sequence[str]) -> list[str]:
    """Return the arguments that offer the model each tool that the policy's ``args`` permit."""
    if not preset.tool_flags:
        return []
    permit, offer = preset.tool_flags
    permitted = re.findall(rf"{permit}[= ](.*?)(?= --|$)", " ".join(args))
    names = re.findall(r"\b[A-Z]\w+", re.sub(r"\(.*?\)", "", " ".join(permitted)))
    return [offer, ",".join(names)] if names else []


def agent_environment(agent: Agent, allowance: Allowance | None = None) -> dict[str, str]:
    """Return the environment variables for a run, including its spending limits."""
    found = dict(UNBUFFERED)
    if agent.preset:
        found.update(PRESETS[agent.preset].env)
    found.update(agent.env)
    if allowance and allowance.usd is not None:
        found["CYCLEGATE_MAX_USD"] = _decimal(allowance.usd)
    if allowance and allowance.tokens is not None:
        found["CYCLEGATE_MAX_TOKENS"] = str(allowance.tokens)
    return found


def _decimal(amount: float) -> str:
    return f"{amount:.6f}".rstrip("0").rstrip(".")


def problems(cycle: Cycle, policy: Policy) -> list[str]:
    """Return an error message if the cycle names an agent that the policy doesn't have."""
    name = cycle.build and cycle.build.agent
    if not name or name in policy.agents:
        return []
    known = f", or use {listed(list(policy.agents))}" if policy.agents else ""
    return [f"build.agent: the policy has no agent {name!r}. Add [agents.{name}] to it{known}."]


def forecast(project: Project, policy: Policy, name: str, cycle: Cycle | None = None) -> Ceiling:
    """Return an agent's ceiling on this machine. Raises SetupError if the sandbox doesn't work."""
    sandbox = choose(policy.workspace.sandbox, project.repo.state / "sandbox")
    containment = Containment(sandbox.level, sandbox.isolates, sandbox.shuts_network)
    return compute_ceiling(policy, name, containment, cycle)


def require_present(workspace: Workspace, name: str, agent: Agent) -> None:
    """Raise SetupError if the agent's program or its login is missing."""
    command, env = agent_command(agent), agent_environment(agent)
    workspace.require_program(
        Task(name=f"the agent {name}", command=command, timeout=0, pass_env=agent.pass_env, env=env)
    )
    read_login(permitted_paths(workspace.factory.settings, agent.login))


def require_ready(policy: Policy, workspace: Workspace, name: str) -> None:
    """Raise SetupError if the agent is missing, or would open a browser to ask for a login."""
    agent = policy.agents[name]
    require_present(workspace, name, agent)
    secrets = workspace.factory.secrets(agent.pass_env)
    given = (agent.model, agent.args, agent.env, agent.login, secrets)
    if agent.preset and PRESETS[agent.preset].opens_browser and not any(given):
        raise SetupError(
            f"The agent {name} has neither a model nor a key. "
            f"Set agents.{name}.model, and export a key that agents.{name}.pass_env names."
        )


class Login(NamedTuple):
    files: dict[str, str]
    """The content of each file, by its path relative to the home folder."""
    secrets: tuple[str, ...]


def read_login(paths: Sequence[str]) -> Login:
    """Read the owner's login files without their refresh tokens, and list the secrets in them.

    Providers invalidate a refresh token once it is used. If a run refreshed its copy, the owner
    would be logged out, and copying the result back would let an agent choose the owner's account.
    So the copy works only until its access token expires.
    """
    files: dict[str, str] = {}
    secrets: list[str] = []
    for path in paths:
        relative = path.removeprefix("~/")
        text = _read_login_file(Path(host_home(), relative), path)
        files[relative] = re.sub(_REFRESH_TOKEN, lambda m: m[0].removesuffix(m["value"]), text)
        secrets += _find_tokens(text)
    return Login(files, tuple(dict.fromkeys(secrets)))


def _read_login_file(file: Path, name: str) -> str:
    if not file.is_file():
        raise SetupError(
            f"Can't give the agent the login {name}: there is no such file. "
            "Log in with the agent's own program, or correct `login` in the policy."
        )
    try:
        return read_text(file, limits.CONFIG_BYTES)
    except BadInput as error:
        raise SetupError(f"Can't give the agent the login {name}. {error.message}") from None


def _find_tokens(text: str) -> list[str]:
    """Find values that are labelled as tokens, look like tokens, or make up the whole file."""
    labelled = [match["value"] for match in re.finditer(_LABELLED_TOKEN, text)]
    token_like = [word for word in re.findall(r"[\w.~+/-]{20,}", text) if re.search(r"\d", word)]
    return [*labelled, *token_like, *re.findall(r"\A\s*([^\s{]{6,})\s*\Z", text)]

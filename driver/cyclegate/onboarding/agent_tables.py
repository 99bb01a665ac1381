"""The tables that ``init --agent`` adds to a policy: ``[agents.NAME]`` and ``[backlog]``."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from cyclegate.config import commands
from cyclegate.config.policy import Policy
from cyclegate.config.presets import PRESETS
from cyclegate.config.test_side import DEFAULT_TEST_SIDE
from cyclegate.errors import BadInput
from cyclegate.sandbox.toolchains import SYSTEM, within_any
from cyclegate.text import as_toml

Keys = dict[str, str | Sequence[str]]


class _Provider(NamedTuple):
    """How a preset usually reaches its model."""

    host: str
    keys: tuple[str, ...]
    url_variable: str = ""
    """The variable that sends the agent to a gateway instead."""
    model: str = ""
    login: str = ""
    login_host: str = ""


_ANTHROPIC = _Provider("api.anthropic.com", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL")
_PROVIDERS = {
    "claude": _ANTHROPIC._replace(
        keys=("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"), login="~/.claude/.credentials.json"
    ),
    "codex": _Provider(
        "api.openai.com", ("CODEX_API_KEY",), login="~/.codex/auth.json", login_host="chatgpt.com"
    ),
    "gemini": _Provider(
        "generativelanguage.googleapis.com", ("GEMINI_API_KEY",), "GOOGLE_GEMINI_BASE_URL"
    ),
    "opencode": _ANTHROPIC._replace(model="anthropic/claude-sonnet-4-5"),
    "aider": _ANTHROPIC._replace(model="anthropic/claude-sonnet-4-5"),
}


class Choice(NamedTuple):
    """The agent that ``--agent`` selects."""

    name: str
    keys: Keys
    notes: list[str]
    """What the owner still has to do before it can run."""


def choose(agent: str) -> Choice:
    """Describe a preset, or a program of the owner's. Raises BadInput if it is neither."""
    if agent in PRESETS:
        return _choose_preset(agent)
    try:
        program, last_word = commands.program(agent), shlex.split(agent)[-1:]
    except ValueError as error:
        raise BadInput(f"Nothing was written, because --agent can't be parsed: {error}.") from None
    if not program or not shutil.which(program):
        raise BadInput(
            f"Nothing was written, because {agent!r} is neither a preset nor a program. "
            f"Give --agent one of {', '.join(PRESETS)}, or the command of your own agent."
        )
    name = re.sub(r"[^A-Za-z0-9_-]", "-", Path(*last_word).stem).strip("-") or "own"
    note = f"If the agent needs a model, give [agents.{name}] its `network` and `pass_env`."
    return Choice(name, {"run": agent}, [note])


def _choose_preset(name: str) -> Choice:
    provider = _PROVIDERS[name]
    keys: Keys = {"preset": name, "model": provider.model, "network": [provider.host]}
    keys["pass_env"] = provider.keys
    notes = [] if shutil.which(name) else [f"{name} isn't on your PATH. Install it."]
    if gateway := urlsplit(os.environ.get(provider.url_variable, "")).netloc.rpartition("@")[2]:
        keys |= {"network": [gateway], "pass_env": [*provider.keys, provider.url_variable]}
    if any(map(os.environ.get, provider.keys)):
        return Choice(name, keys, notes)
    if provider.login and os.path.isfile(os.path.expanduser(provider.login)):
        hosts = [*keys["network"], *filter(None, [provider.login_host])]
        note = f"The agent gets a copy of your login, {provider.login}. A key lasts longer."
        return Choice(name, keys | {"network": hosts, "login": provider.login}, [*notes, note])
    return Choice(name, keys, [*notes, f"Export {provider.keys[0]} before you run a cycle."])


def outside_paths(choice: Choice, root: Path) -> list[str]:
    """Return the files of an agent's command that a sandbox can see only through ``read``."""
    run = choice.keys.get("run", "")
    words = [word for call in commands.calls(str(run)) for word in call]
    paths = [word for word in words if os.path.isabs(word) and os.path.isfile(word)]
    return [path for path in paths if not within_any(path, (*SYSTEM, str(root)))]


def render(
    choice: Choice, policy: Policy, allow: Sequence[str], tests: Sequence[str], run: str
) -> str:
    """Return the text to add to a policy. ``run`` runs single test files, or is empty."""
    text = ""
    if choice.name not in policy.agents:
        text += f"\n# A coding agent. It can reach only these hosts.\n[agents.{choice.name}]\n"
        text += "".join(
            f"{key} = {as_toml(value)}\n" for key, value in choice.keys.items() if value
        )
    if policy.backlog:
        return text
    gates = sorted((gate for gate in policy.gates if gate.run), key=lambda gate: not gate.junit)
    places = ""
    if policy.tests == DEFAULT_TEST_SIDE:
        places = f"# Where a test that reproduces a report may go.\ntests = {as_toml(tests)}\n"
    return f"""{text}
# What every report gets from `cyclegate add`. A report can change none of this.
[backlog]
agent = {as_toml(choice.name)}
{places}# The command that must fail with a report's test, and pass with the fix. It is given the
# test's files wherever it has a word in braces.
run = {as_toml(run or gates[0].run or "")}
# What the fix may change.
allow = {as_toml(allow)}
"""

"""The tables that ``init --agent`` adds to a policy: ``[agents.NAME]`` and ``[backlog]``."""

import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from cyclegate.config import commands
from cyclegate.config.layout import Layout
from cyclegate.config.policy import Policy
from cyclegate.config.presets import PRESETS
from cyclegate.errors import BadInput
from cyclegate.onboarding.survey import Survey
from cyclegate.text import as_toml
from cyclegate.trust.bounds import is_the_drivers
from cyclegate.trust.changes import is_test

Keys = dict[str, str | Sequence[str]]

_TEST_FOLDER = re.compile(r"(?:^|/)(tests?|specs?|__tests__|testing)/", re.IGNORECASE)
_TEST_FILE = re.compile(r"(test_).*(\.\w+)|.*([._-](?:test|spec)\.\w+)")
_SOURCE_OR_PROSE = re.compile(r".+\.(py|[cm]?[jt]sx?|go|rs|rb|php|java|kt|[ch](pp)?|cc|md|rst)")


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


def render(choice: Choice, policy: Policy, survey: Survey, layout: Layout, run: str) -> str:
    """Return the text to add to a policy. ``run`` runs single test files, or is empty."""
    text = ""
    if choice.name not in policy.agents:
        text += f"\n# A coding agent. It can reach only these hosts.\n[agents.{choice.name}]\n"
        text += "".join(
            f"{key} = {as_toml(value)}\n" for key, value in choice.keys.items() if value
        )
    if policy.backlog:
        return text
    paths = sorted(survey.tracked or survey.files)
    paths = [path for path in paths if path[0] != "." and not is_the_drivers(layout, path)]
    tests = sorted(set(_test_patterns(paths))) or ["tests/**"]
    allow = sorted(set(_source_patterns(paths)) - set(tests)) or ["src/**"]
    return f"""{text}
# What every report gets from `cyclegate add`. A report can change none of this.
[backlog]
agent = {as_toml(choice.name)}
# Where the agent may add a test that reproduces the report. That test is then frozen.
tests = {as_toml(tests)}
# The command that must fail with that test, and pass with the fix. {{files}} is the test's files.
run = {as_toml(run or next(gate.run for gate in policy.gates if gate.run))}
# What the fix may change.
allow = {as_toml(allow)}
"""


def _test_patterns(paths: Sequence[str]) -> Iterator[str]:
    """Yield patterns for wherever the project keeps its tests: in folders, or beside the code."""
    for path in paths:
        if folder := _TEST_FOLDER.search(path):
            yield f"{'**/' if folder.start() else ''}{folder[1]}/**"
        elif name := _TEST_FILE.fullmatch(posixpath.basename(path)):
            yield f"**/{name[1] or ''}*{name[2] or name[3]}"
        elif posixpath.basename(path) in ("test.py", "tests.py", "test.js"):
            yield path


def _source_patterns(paths: Sequence[str]) -> Iterator[str]:
    for path in paths:
        top, is_folder, _ = path.partition("/")
        if is_folder and not is_test(top):
            yield f"{top}/**"
        elif not is_test(path) and _SOURCE_OR_PROSE.fullmatch(path):
            yield f"*{posixpath.splitext(path)[1]}"

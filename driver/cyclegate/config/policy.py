"""The model of the policy file: the owner's rules for every cycle.

Each class is one TOML table, and ``Policy`` is the whole file. docs/policy.md describes the keys.
"""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ByteSize,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from cyclegate.config import commands
from cyclegate.config.commands import CRITERION
from cyclegate.config.cycle import require_room_for_files
from cyclegate.config.expectations import Controls, Expectation
from cyclegate.config.fields import (
    Amount,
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
    Runs,
    Table,
    Text,
    Variable,
    exactly_one,
)
from cyclegate.config.forge import Forge
from cyclegate.config.limits import RERUNS
from cyclegate.config.patterns import clean_path, matches, matches_any, within
from cyclegate.config.presets import PRESETS
from cyclegate.config.ssh_keys import parse_key
from cyclegate.config.test_side import DEFAULT_TEST_SIDE

_URL = r"(?:https?|ssh|git|file)://.+|\w[\w.@-]*:(?!:|//).+|/.*"
_URL_WITH_CREDENTIALS = r"https?://[^/]*@|\w+://[^/]*:[^/]*@"

_SANDBOX_LEVELS = ("auto", "bubblewrap", "landlock", "srt", "none")


def _validate_sandbox(value: Any) -> str | tuple[str, ...]:
    if value in _SANDBOX_LEVELS:
        return str(value)
    if value and isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
        return tuple(value)
    raise ValueError(
        f'it must be one of {", ".join(_SANDBOX_LEVELS)}, or a wrapper such as ["srt", "--"]'
    )


Head = Literal["base", "work"]
"""What git shows a check. With ``base``, as in a commit hook, HEAD is the base and the work is
staged. With ``work``, as in CI, HEAD is a commit of the work."""


class Gate(Runs):
    name: Line
    run: Command | None = None
    agent: Line | None = None
    prompt: Text = ""
    files: Many[Pattern] = ()
    """Files that the gate depends on, beyond those that its command shows. They are off limits."""
    paths: Annotated[Many[Pattern], Field(min_length=1)] = ()
    """If given, the gate applies only to a change that touches one of these."""
    junit: Flag = False
    known_failures: Literal["wait", "tolerate"] = "tolerate"
    reruns: Annotated[int, Field(strict=True, ge=0, le=RERUNS)] = 1
    parallel: Flag = False
    head: Head | None = None
    """Overrides ``workspace.head`` for this gate."""
    controls: Many[Expectation] = ()

    def applies_to(self, changed: Iterable[str]) -> bool:
        if not self.paths:
            return True
        for path in changed:
            for pattern in self.paths:
                # A submodule or a link is one changed path, but it changes everything below it.
                if matches(pattern, path) or within(pattern, path):
                    return True
        return False

    @model_validator(mode="after")
    def _check_run_or_agent(self) -> Self:
        exactly_one(self, "run", "agent")
        if self.agent and self.controls:
            raise ValueError("controls need a gate that runs a command. Remove them")
        given = self.model_dump(include={"reruns", "known_failures"}, exclude_unset=True)
        if self.agent and (given.get("reruns") or given.get("known_failures") == "tolerate"):
            raise ValueError("reruns and known_failures need a gate that runs a command")
        return self


def _clean_output(text: str) -> str:
    home = "~/" if text.startswith("~/") else ""
    path = clean_path(text.removeprefix(home))
    if not path.rpartition("/")[2].strip("*") or (home and "*" in path):
        raise ValueError(f"{text!r} must name a folder, as '**/node_modules' and '~/.m2' do")
    return home + path


Output = Annotated[str, AfterValidator(_clean_output)]
"""A pattern of untracked paths in the workspace, or ``~/`` and a folder in the command's home."""


class Preparation(Runs):
    run: Command
    timeout: Duration = 1800


class Setup(Preparation):
    inputs: Many[Pattern] = ()
    """The only files that the command sees. It runs again only when they change."""
    outputs: Many[Output] = ()
    """What is kept from that run. Every workspace gets a private, writable view of it."""

    @model_validator(mode="after")
    def _check_inputs_with_outputs(self) -> Self:
        if bool(self.inputs) != bool(self.outputs):
            raise ValueError("inputs and outputs go together. Give both, or neither")
        return self


class Cache(Preparation):
    outputs: Annotated[Many[Output], Field(min_length=1)]
    """The build caches that the command fills. Every workspace gets a private view of them."""


class Fixer(Runs):
    name: Line | None = None
    run: Command


class Service(Table):
    name: Line
    run: Command
    ready: Command | None = None
    env: Environment = Field(default_factory=dict)
    timeout: Duration = 60
    """How long it may take to become ready."""


def _validate_memory(size: ByteSize) -> ByteSize:
    if size < 1_000_000:
        raise ValueError('it is less than a megabyte. Give a size with its unit, such as "4GB"')
    return size


class WorkspaceSettings(Table):
    sandbox: Annotated[
        str | tuple[str, ...],
        PlainValidator(_validate_sandbox, json_schema_input_type=str | list[str]),
    ] = "auto"
    share: Many[Path] = ()
    read: Many[Text] = ()
    setup: Setup | None = None
    """Installs dependencies. Without ``inputs``, it runs in every workspace."""
    cache: Cache | None = None
    """Fills build caches. It runs once for each base, and never sees the work."""
    compile: Preparation | None = None
    """Builds the project's own code, such as a C extension, for each tree that is checked."""
    head: Head = "base"
    env: Environment = Field(default_factory=dict)
    pass_env: Many[Variable] = ()
    allow_tokens: Many[Line] = ()
    """The forge's variables and login files that commands may be given. Others are withheld."""
    max_memory: Annotated[ByteSize, AfterValidator(_validate_memory)] | None = None
    max_processes: Count | None = None
    services: SkipJsonSchema[Many[Service]] = ()
    """A copy of the policy's, so that a worker gets them with the other settings."""

    @property
    def preparations(self) -> list[Preparation]:
        """The commands that prepare a workspace, in the order in which they run."""
        return [each for each in (self.setup, self.cache, self.compile) if each]

    @property
    def outputs(self) -> list[str]:
        return [path for each in (self.setup, self.cache) if each for path in each.outputs]

    @model_validator(mode="after")
    def _check_outputs_are_not_shared(self) -> Self:
        for path in self.share:
            if matches_any(self.outputs, path):
                raise ValueError(f"{path!r} is both shared and an output. Take it out of share")
        return self


class Limits(Table):
    attempts: Count = 3
    time_per_cycle: Duration | None = None
    tokens_per_cycle: Count | None = None
    usd_per_cycle: Amount | None = None
    usd_per_day: Amount | None = None
    open_drafts: Count | None = None
    programs: Many[Line] | None = None


class Landing(Table):
    overlap: Literal["hold", "draft"] = "draft"
    """What happens to work that conflicts with an undecided draft."""
    union: Many[Pattern] = ()
    """Files that are merged by keeping the lines that both sides added."""


class Records(Table):
    commit: Flag = False


def _validate_trailer(line: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]*: +\S.*", line):
        raise ValueError(f'{line!r} isn\'t a trailer. Write it as "Reviewed-by: NAME <EMAIL>"')
    if line.lower().startswith("cyclegate-"):
        raise ValueError("only the driver writes Cyclegate- trailers. Use another key")
    return line.strip()


class Commit(Table):
    signoff: Flag = False
    trailers: Many[Annotated[Line, AfterValidator(_validate_trailer)]] = ()


def _validate_preset(name: str) -> str:
    if name not in PRESETS:
        raise ValueError(f"{name!r} isn't a preset. Use one of {', '.join(PRESETS)}, or give run")
    return name


def _validate_login_path(path: str) -> str:
    if not path.startswith("~/") or {"", ".", ".."} & set(path[2:].split("/")):
        raise ValueError(
            f"{path!r} isn't a file under the home folder. Name one, such as '~/.codex/auth.json'"
        )
    return path


class Agent(Table):
    preset: Annotated[Line, AfterValidator(_validate_preset)] | None = None
    run: Command | None = None
    model: Line | None = None
    family: Line | None = None
    args: Many[Text] = ()
    env: Environment = Field(default_factory=dict)
    network: Many[Host] = ()
    pass_env: Many[Variable] = ()
    login: Many[Annotated[Line, AfterValidator(_validate_login_path)]] = ()
    usd_per_run: Annotated[Amount, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _check_preset_or_run(self) -> Self:
        exactly_one(self, "preset", "run")
        if self.run and (self.model or self.args):
            raise ValueError("model and args are for a preset. Put them in run")
        return self


class Autonomy(Table):
    private_data: Flag | None = None
    untrusted_content: Flag | None = None
    ceiling: Annotated[int, Field(strict=True, ge=1, le=9)] | None = None
    override: Line | None = None


def _validate_public_key(line: str) -> str:
    parse_key(line.strip())
    return line.strip()


class Approvals(Table):
    keys: Many[Annotated[Text, AfterValidator(_validate_public_key)]] = ()


class Notify(Table):
    urls: Many[Line] = ()
    urls_env: Variable | None = None
    """An environment variable that holds more URLs, since most of them contain a password."""


def _validate_plain_call(command: commands.Command) -> commands.Command:
    if commands.plain_call(command) is None:
        raise ValueError(
            'no plain call can start with this. Give its words: [["python3", "-m", "pytest"]]'
        )
    if isinstance(command, str) and command.startswith("-"):
        raise ValueError('each call is a list of its own: [["python3", "-m", "pytest"]]')
    return command


# What `propose` may register without the owner's approval.
class Proposals(Table):
    allow: Many[Pattern] = ()
    acceptance: Many[Annotated[Command, AfterValidator(_validate_plain_call)]] = ()
    agents: Many[Line] = ()


# What every cycle from `add` gets. A report can't change any of it.
class Backlog(Table):
    agent: Line
    allow: Annotated[Many[Pattern], Field(min_length=1)]
    tests: Annotated[Many[Pattern], Field(min_length=1)] = ()
    """Where a report's test may be written. By default, anywhere on the policy's test side."""
    run: Annotated[Command, AfterValidator(require_room_for_files)]
    second_opinion: Line | None = None


def _validate_repository_url(value: str) -> str:
    if re.match(_URL_WITH_CREDENTIALS, value):
        raise ValueError(
            "it contains credentials, and the policy is committed. "
            "Give each worker's git its own, by a credential helper or an SSH key"
        )
    if not re.fullmatch(_URL, value):
        raise ValueError(
            "it must be where workers fetch this repository from: "
            "https://host/path, user@host:path, or an absolute path"
        )
    return value


def _validate_patience(seconds: float) -> float:
    if seconds < 1:
        raise ValueError("it must be a second or more")
    return seconds


# The broker's address and the shared key are never stored in the policy.
class Workers(Table):
    url: Annotated[Line, AfterValidator(_validate_repository_url)]
    patience: Annotated[Duration, AfterValidator(_validate_patience)] = 10
    """How long a worker, the broker or the driver may be silent before it is presumed gone."""


class Policy(Table):
    format: Literal[1] = 1
    owner: Line | None = None
    protect: Many[Pattern] = ()
    grantable: Many[Pattern] = ()
    """Protected paths that the owner may grant to one cycle, by their exact paths in ``allow``."""
    fixed: Many[Path] = ()
    tests: Annotated[Many[Pattern], Field(min_length=1)] = DEFAULT_TEST_SIDE
    """The test side: tests, their helpers and expected output, and the checkers' settings."""
    gates: Annotated[Many[Gate], Field(min_length=1)]
    fixers: Many[Fixer] = ()
    services: Many[Service] = ()
    workspace: WorkspaceSettings = Field(WorkspaceSettings.model_construct(), validate_default=True)
    limits: Limits = Limits.model_construct()
    landing: Landing = Landing.model_construct()
    records: Records = Records.model_construct()
    commit: Commit = Commit.model_construct()
    controls: Controls = Controls.model_construct()
    agents: dict[str, Agent] = Field(default_factory=dict)
    autonomy: Autonomy = Autonomy.model_construct()
    proposals: Proposals = Proposals.model_construct()
    backlog: Backlog | None = None
    approvals: Approvals = Approvals.model_construct()
    notify: Notify = Notify.model_construct()
    workers: Workers | None = None
    forge: Forge | None = None

    def all_commands(self) -> list[tuple[str, commands.Command]]:
        """List the commands whose scripts are protected, each with a name for what runs it.

        ``cache`` never sees the work, and what ``compile`` runs is the project's own code.
        """
        found = [(f"the gate {gate.name}", gate.run) for gate in self.gates]
        if self.workspace.setup:
            found.append(("the set-up", self.workspace.setup.run))
        for number, fixer in enumerate(self.fixers, 1):
            found.append((f"the fixer {fixer.name or number}", fixer.run))
        for service in self.services:
            found.append((f"the service {service.name}", service.run))
            found.append((f"the service {service.name}", service.ready))
        for gate in self.gates:
            if gate.agent:
                found.append((f"the gate {gate.name}", self.agents[gate.agent].run))
        return [(user, command) for user, command in found if command]

    @field_validator("workspace")
    @classmethod
    def _copy_services(cls, settings: WorkspaceSettings, info: ValidationInfo) -> WorkspaceSettings:
        if settings.services:
            raise ValueError("services belong to the whole file. Write them as [[services]]")
        return settings.model_copy(update={"services": info.data.get("services", ())})

    @model_validator(mode="after")
    def _check_unique_gate_names(self) -> Self:
        names = [CRITERION, *(gate.name for gate in self.gates)]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"gates: the name {name!r} is taken. Give each gate its own")
        return self

    @model_validator(mode="after")
    def _check_forge(self) -> Self:
        if self.forge and self.forge.label and not self.backlog:
            raise ValueError("forge.label: an issue needs [backlog] to become a cycle. Add it")
        if self.forge and self.forge.approve == "review" and self.approvals.keys:
            raise ValueError(
                'forge.approve: a review on the forge has no signature, so "review" can\'t go '
                "with [approvals] keys. Remove one of them"
            )
        return self

    @model_validator(mode="after")
    def _check_agents(self) -> Self:
        named = [("gates", gate.agent) for gate in self.gates if gate.agent]
        if self.backlog:
            named.append(("backlog.agent", self.backlog.agent))
        if self.backlog and self.backlog.second_opinion:
            named.append(("backlog.second_opinion", self.backlog.second_opinion))
        named += [("proposals.agents", name) for name in self.proposals.agents]
        for key, name in named:
            if name not in self.agents:
                alike = [each for each in self.agents if each.casefold() == name.casefold()]
                advice = f"Did you mean {alike[0]!r}?" if alike else f"Add [agents.{name}]"
                raise ValueError(f"{key}: there is no agent {name!r}. {advice}")
        if all(gate.agent for gate in self.gates):
            raise ValueError("gates: an agent can't be the only gate. Add one that runs a command")
        return self

"""Decides whether a policy is safe enough for an agent to build unattended.

It uses the Right Shape rubric, which ranks autonomy in levels called rungs. Each of six conditions
caps the rung if it fails, and the ceiling is the lowest such cap. The driver can't tell who started
it, so it treats every agent build as a scheduled one.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from cyclegate.config.cycle import Cycle
from cyclegate.config.policy import Agent, Policy
from cyclegate.config.presets import PRESETS
from cyclegate.text import listed

UNATTENDED_RUNG = 7
HIGHEST_RUNG = 9

_USE_A_SANDBOX = 'set [workspace] sandbox = "auto", and install what `cyclegate doctor` names'
_WEB_SEARCH = re.compile(r"--allowedTools((?! --).)*WebSearch|web_search=.?(live|cached)")
"""The arguments that turn a preset's web search back on."""
_REGION = r"[a-z]{2,}(-[a-z]+)+-?\d+"
_CLOUD_HOST = re.compile(
    rf"(bedrock|bedrock-runtime|sts|oidc|portal\.sso)(-fips)?\.{_REGION}\.amazonaws\.com"
    rf"|sts\.amazonaws\.com|bedrock-mantle\.{_REGION}\.api\.aws"
    rf"|(({_REGION}-)?aiplatform|aiplatform\.(us|eu)\.rep|cloudcode-pa)\.googleapis\.com"
    r"|(oauth2|sts|iamcredentials)\.googleapis\.com"
)
"""The hosts that serve models on AWS and Google Cloud, and those that issue their credentials.

Their whole domains can't count, because anybody can own a bucket or a function there.
"""


class Containment(NamedTuple):
    """What the sandbox on this machine actually enforces."""

    level: str
    isolates: bool
    blocks_network: bool


class Condition(NamedTuple):
    """One condition of the rubric: whether it holds, why, and how to meet it if it doesn't."""

    name: str
    cap: int
    """The highest rung that is allowed if the condition fails."""
    standing: Literal["enforced", "declared", "failed"]
    why: str
    remedy: str = ""


class Ceiling(NamedTuple):
    """The highest rung of autonomy that a policy allows one agent."""

    agent: str
    conditions: tuple[Condition, ...]
    declared: int | None
    override: str | None

    @property
    def rung(self) -> int:
        caps = (each.cap for each in self.conditions if each.standing == "failed")
        return min(caps, default=HIGHEST_RUNG)

    @property
    def is_exceeded(self) -> bool:
        return self.rung < UNATTENDED_RUNG

    @property
    def misdeclared(self) -> str | None:
        """An error message if the policy declares a ceiling other than the computed one."""
        if self.declared in (None, self.rung):
            return None
        return (
            f"autonomy.ceiling is {self.declared} in the policy, but the real ceiling for the "
            f"agent {self.agent} is {self.rung}. Correct it, or run `cyclegate doctor` to see why."
        )

    @property
    def permits(self) -> bool:
        return not self.misdeclared and (not self.is_exceeded or bool(self.override))

    @property
    def sentence(self) -> str:
        """Say whether the agent may build and, if not, what would allow it."""
        if self.misdeclared:
            return self.misdeclared
        if not self.is_exceeded:
            return f"The agent {self.agent} may build unattended."
        unmet = [c for c in self.conditions if c.standing == "failed" and c.cap < UNATTENDED_RUNG]
        causes = "; ".join(each.why for each in unmet)
        if self.override:
            return (
                f"The agent {self.agent} builds only because of your override ({self.override}). "
                f"It would otherwise be stopped, because {causes}."
            )
        remedies = "; and ".join(dict.fromkeys(each.remedy for each in unmet))
        return (
            f"The agent {self.agent} can't build unattended, because {causes}. To allow it, "
            f'{remedies}. To accept the risk instead, set [autonomy] override = "your reason".'
        )


def compute_ceiling(
    policy: Policy, agent: str, sandbox: Containment, cycle: Cycle | None = None
) -> Ceiling:
    """Compute an agent's ceiling. With no cycle, assume one whose commands have no network."""
    conditions = (
        Condition("G1 verifiable", 5, "enforced", "a criterion and the gates decide"),
        _reversible(sandbox),
        _no_trifecta(policy, agent, sandbox, cycle),
        _isolated(sandbox),
        _budgeted(policy),
        _owned(policy),
    )
    return Ceiling(agent, conditions, policy.autonomy.ceiling, policy.autonomy.override)


def _reversible(sandbox: Containment) -> Condition:
    name, cap = "G2 reversible", 6
    if sandbox.isolates:
        return Condition(name, cap, "enforced", "only an approval moves the branch")
    return Condition(name, cap, "failed", "the agent could change your checkout", _USE_A_SANDBOX)


def _isolated(sandbox: Containment) -> Condition:
    name, cap = "G4 isolated", 6
    if sandbox.isolates:
        return Condition(name, cap, "enforced", f"the sandbox is {sandbox.level}")
    why = f"the sandbox `{sandbox.level}` doesn't limit which files the agent can reach"
    return Condition(name, cap, "failed", why, _USE_A_SANDBOX)


def _no_trifecta(
    policy: Policy, agent: str, sandbox: Containment, cycle: Cycle | None
) -> Condition:
    """Check that the agent lacks private data, untrusted content, or a way to send data out."""
    name, cap = "G3 no trifecta", 5
    open_networks = list(_open_networks(policy, agent, cycle))
    if sandbox.blocks_network and not open_networks:
        hosts = policy.agents[agent].network
        why = "the network is blocked" + (f" except for {listed(hosts)}" if hosts else "")
        return Condition(name, cap, "enforced", why)
    for key in ("private_data", "untrusted_content"):
        if getattr(policy.autonomy, key) is False:
            return Condition(name, cap, "declared", f"the policy says {key} = false")
    declare = "or declare [autonomy] private_data = false or untrusted_content = false"
    if not sandbox.blocks_network:
        why = f"the sandbox `{sandbox.level}` leaves the network open"
        return Condition(name, cap, "failed", why, f"{_USE_A_SANDBOX}, {declare}")
    why = f"your data could be sent out through {listed(open_networks)}"
    return Condition(name, cap, "failed", why, f"remove that network access, {declare}")


def _open_networks(policy: Policy, agent: str, cycle: Cycle | None) -> Iterator[str]:
    """Yield the settings that give network access to the agent, or to code that it wrote."""
    for name in dict.fromkeys([agent, *(gate.agent for gate in policy.gates if gate.agent)]):
        if not _reaches_only_its_model(policy.agents[name]):
            yield f"agents.{name}.network"
        if _WEB_SEARCH.search(" ".join(policy.agents[name].args)):
            yield f"the web search in agents.{name}.args"
    yield from (f"the network of the gate {gate.name}" for gate in policy.gates if gate.network)
    if any(fixer.network for fixer in policy.fixers):
        yield "fixers.network"
    if policy.workspace.compile and policy.workspace.compile.network:
        yield "workspace.compile.network"
    if cycle and cycle.acceptance.network:
        yield "acceptance.network"
    if cycle and any(record.network for record in cycle.records):
        yield "records.network"


def _reaches_only_its_model(agent: Agent) -> bool:
    """Return whether every host in an agent's ``network`` can be taken to serve its model.

    If the model's hosts aren't known, assume that they are the ones the owner listed.
    """
    domains = PRESETS[agent.preset].domains if agent.preset else ()
    suffixes = tuple(f".{domain}" for domain in domains)
    others = [host for host in agent.network if not f".{host.split(':')[0]}".endswith(suffixes)]
    if any("*" in host for host in others):
        return False
    others = [host for host in others if not _CLOUD_HOST.fullmatch(host.split(":")[0])]
    return not domains or not others or len(agent.network) == 1


def _budgeted(policy: Policy) -> Condition:
    name, cap, limits = "G5 budgeted", 7, policy.limits
    missing = ["limits.tokens_per_cycle"] if limits.tokens_per_cycle is None else []
    if limits.usd_per_cycle is None and limits.usd_per_day is None:
        missing.append("limits.usd_per_cycle")
    if missing:
        return Condition(name, cap, "failed", "spending has no cap", f"set {' and '.join(missing)}")
    return Condition(name, cap, "enforced", "time, tokens and money are capped")


def _owned(policy: Policy) -> Condition:
    name, cap = "G6 owned", 6
    if policy.owner:
        return Condition(name, cap, "declared", f"{policy.owner} is responsible for the results")
    remedy = 'set owner = "you@example.com" at the top of the policy'
    return Condition(name, cap, "failed", "the policy names no owner", remedy)

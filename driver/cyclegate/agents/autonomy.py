"""How much autonomy a policy has earned, by the six conditions of the Right Shape rubric.

Each condition that fails caps the rung, and the ceiling is the lowest cap. The driver can't tell
who started it, so it takes every agent's build for one on a schedule.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from cyclegate.config.cycle import Cycle
from cyclegate.config.policy import Agent, Policy
from cyclegate.config.presets import PRESETS
from cyclegate.text import listed

SCHEDULED_AGENT = 7
TOP = 9

Standing = Literal["enforced", "declared", "failed"]


class Containment(NamedTuple):
    """The sandbox that this machine really gives."""

    level: str
    isolates: bool
    shuts_network: bool


class Condition(NamedTuple):
    name: str
    cap: int
    standing: Standing
    why: str
    remedy: str = ""


class Ceiling(NamedTuple):
    agent: str
    conditions: tuple[Condition, ...]
    declared: int | None
    override: str | None

    @property
    def rung(self) -> int:
        caps = (each.cap for each in self.conditions if each.standing == "failed")
        return min(caps, default=TOP)

    @property
    def is_exceeded(self) -> bool:
        return self.rung < SCHEDULED_AGENT

    @property
    def misdeclared(self) -> str | None:
        if self.declared in (None, self.rung):
            return None
        return (
            f"autonomy.ceiling: the policy declares {self.declared}, and the ceiling of the agent "
            f"{self.agent} works out at {self.rung}. Correct it, or see `cyclegate doctor`."
        )

    @property
    def permits(self) -> bool:
        return not self.misdeclared and (not self.is_exceeded or bool(self.override))

    @property
    def sentence(self) -> str:
        if self.misdeclared:
            return self.misdeclared
        rungs = f"an unattended build is rung {SCHEDULED_AGENT}, and its ceiling is {self.rung}"
        if not self.is_exceeded:
            return f"The agent {self.agent} may build: {rungs}."
        if self.override:
            return f"The agent {self.agent} builds by override ({self.override}): {rungs}."
        low = [c for c in self.conditions if c.standing == "failed" and c.cap < SCHEDULED_AGENT]
        causes = " ".join(f"{each.name} fails: {each.why}." for each in low)
        remedies = "; and ".join(dict.fromkeys(each.remedy for each in low))
        return (
            f"The agent {self.agent} may not build: {rungs}. {causes} To raise it, {remedies}. "
            'To go above it, set [autonomy] override = "why".'
        )


def ceiling(
    policy: Policy, agent: str, sandbox: Containment, cycle: Cycle | None = None
) -> Ceiling:
    """Without a cycle, for one whose own commands have no network."""
    conditions = (
        Condition("G1 verifiable", 5, "enforced", "a criterion and the gates decide"),
        _reversible(sandbox),
        _no_trifecta(policy, agent, sandbox, cycle),
        _isolated(sandbox),
        _budgeted(policy),
        _owned(policy),
    )
    return Ceiling(agent, conditions, policy.autonomy.ceiling, policy.autonomy.override)


_CONTAIN = 'install bubblewrap and set [workspace] sandbox = "bubblewrap"'


def _reversible(sandbox: Containment) -> Condition:
    name, cap = "G2 reversible", 6
    if sandbox.isolates:
        return Condition(name, cap, "enforced", "only an approval moves the branch")
    return Condition(name, cap, "failed", "the agent could change your checkout", _CONTAIN)


def _isolated(sandbox: Containment) -> Condition:
    name, cap = "G4 isolated", 6
    if sandbox.isolates:
        return Condition(name, cap, "enforced", f"the sandbox is {sandbox.level}")
    why = f"the sandbox `{sandbox.level}` doesn't keep it to what it was lent"
    return Condition(name, cap, "failed", why, _CONTAIN)


def _no_trifecta(
    policy: Policy, agent: str, sandbox: Containment, cycle: Cycle | None
) -> Condition:
    name, cap = "G3 no trifecta", 5
    ways_out = list(_ways_out(policy, agent, cycle))
    if sandbox.shuts_network and not ways_out:
        hosts = policy.agents[agent].network
        why = "the network is shut" + (f" but for {listed(hosts)}" if hosts else "")
        return Condition(name, cap, "enforced", why)
    for key in ("private_data", "untrusted_content"):
        if getattr(policy.autonomy, key) is False:
            return Condition(name, cap, "declared", f"the policy says {key} = false")
    declare = "or declare [autonomy] private_data = false or untrusted_content = false"
    if not sandbox.shuts_network:
        why = f"the sandbox `{sandbox.level}` leaves the network open"
        return Condition(name, cap, "failed", why, f"{_CONTAIN}, {declare}")
    why = f"{listed(ways_out)} opens more than a model's host"
    return Condition(name, cap, "failed", why, f"close {listed(ways_out)}, {declare}")


def _ways_out(policy: Policy, agent: str, cycle: Cycle | None) -> Iterator[str]:
    """The keys that give a network to the agent, or to a command that runs what it wrote."""
    for name in dict.fromkeys([agent, *(gate.agent for gate in policy.gates if gate.agent)]):
        if not _reaches_only_its_model(policy.agents[name]):
            yield f"agents.{name}.network"
    yield from (f"the network of the gate {gate.name}" for gate in policy.gates if gate.network)
    if cycle and cycle.acceptance.network:
        yield "acceptance.network"
    if cycle and any(record.network for record in cycle.records):
        yield "records.network"


def _reaches_only_its_model(agent: Agent) -> bool:
    """Where the model's hosts aren't known, those that the owner names are taken for them."""
    domains = PRESETS[agent.preset].domains if agent.preset else ()
    makers = tuple(f".{domain}" for domain in domains)
    others = [host for host in agent.network if not f".{host.split(':')[0]}".endswith(makers)]
    if any("*" in host for host in others):
        return False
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
        return Condition(name, cap, "declared", f"{policy.owner} watches the outcomes")
    remedy = 'set owner = "you@example.com" at the top of the policy'
    return Condition(name, cap, "failed", "the policy names no owner", remedy)

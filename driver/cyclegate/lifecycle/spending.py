"""The log's records of what agents cost, and their totals.

Each agent run is logged twice: with its allowance before it starts, and with its cost when it
ends. That way a run that is still going, or whose driver was killed, is never counted as free.
"""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from msgspec import Struct

from cyclegate.config.durations import spoken
from cyclegate.lifecycle.values import replace


class Allowance(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The most that one run may use. None means no limit."""

    day: str
    seconds: float
    usd: float | None = None
    tokens: int | None = None


class Stopped(StrEnum):
    """The point at which the model's provider stopped a run."""

    AT_ONCE = "at-once"
    MIDWAY = "midway"
    APPARENTLY = "apparently"
    """Probably at once, but the only evidence is the end of the agent's output."""


class Review(Struct, frozen=True):
    """The result of a reviewer's run, kept so that the same review isn't paid for twice."""

    subject: str
    """A digest of the question and the diff."""
    keys: tuple[str, ...] | None
    """The keys of its findings, or None if its answer couldn't be parsed."""


class Spend(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One log entry: the start of a run if it has an allowance, and otherwise the end.

    A figure of None means unknown, not zero.
    """

    agent: str
    allowance: Allowance | None = None
    seconds: float | None = None
    usd: float | None = None
    tokens: int | None = None
    stopped: Stopped | None = None
    review: Review | None = None


class Run(Struct, frozen=True):
    """One run of an agent, from its pair of log entries."""

    allowance: Allowance | None
    cost: Spend
    """Its figures are all None until the run has ended."""

    @property
    def is_open(self) -> bool:
        return self.cost.allowance is not None


def runs(spends: Iterable[Spend]) -> list[Run]:
    """Pair each start entry of one cycle with its end. A cycle runs one agent at a time."""
    found: list[Run] = []
    for spend in spends:
        if not spend.allowance and found and found[-1].is_open:
            found[-1] = replace(found[-1], cost=spend)
        else:
            found.append(Run(spend.allowance, spend))
    return found


class Total(Struct, frozen=True, kw_only=True):
    """The cost of several runs. A sum is None if any of its parts is unknown."""

    runs: int
    usd: float | None
    tokens: int | None
    seconds: float | None
    known_usd: float
    """The sum over the runs that reported a cost."""

    def __str__(self) -> str:
        if not self.runs:
            return "no agent has run"
        if self.usd is not None:
            usd = dollars(self.usd)
        elif self.known_usd:
            usd = f"cost unknown (at least {dollars(self.known_usd)})"
        else:
            usd = "cost unknown"
        tokens = "tokens unknown" if self.tokens is None else f"{self.tokens:,} tokens"
        seconds = "time unknown" if self.seconds is None else spoken(self.seconds)
        return f"{usd}, {tokens}, {seconds}"


def total(spends: Iterable[Spend]) -> Total:
    costs = [run.cost for run in runs(spends)]
    tokens = _sum([cost.tokens for cost in costs])
    return Total(
        runs=len(costs),
        usd=_sum([cost.usd for cost in costs]),
        tokens=None if tokens is None else int(tokens),
        seconds=_sum([cost.seconds for cost in costs]),
        known_usd=round(sum(cost.usd or 0 for cost in costs), 6),
    )


def _sum(parts: Sequence[float | None]) -> float | None:
    return None if None in parts else round(sum(filter(None, parts)), 6)


def dollars(amount: float) -> str:
    """Format an amount, without ever rounding a real cost down to $0.00."""
    return "under $0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"

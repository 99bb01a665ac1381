"""Decides whether the limits have room for another run of an agent, and how much it may use.

A run's cost is only known when it ends, so two rules keep spending under a limit. A run of unknown
cost counts as its whole allowance, and a run starts only if what is left would cover the last one.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from cyclegate.config.durations import spoken
from cyclegate.config.policy import Limits
from cyclegate.lifecycle.spending import Allowance, Run, Stopped, dollars
from cyclegate.trust.reasons import Code, Delay

Measure = Literal["seconds", "usd", "tokens"]
_FORMATTERS: dict[Measure, Callable[[float], str]] = {
    "seconds": spoken,
    "usd": dollars,
    "tokens": "{:,.0f} tokens".format,
}


class Day(NamedTuple):
    """The agent runs of one UTC day, across all cycles and panels."""

    date: str
    usd: float
    """The known cost of all of them."""
    runs: Sequence[Run]


class Request(NamedTuple):
    """The time and money that a run would get if no limit applied."""

    agent: str
    seconds: float
    usd: float | None
    is_review: bool = False
    plan: str | None = None


class _Cap(NamedTuple):
    """One limit: its size, the known and assumed use so far, and what the next run needs."""

    key: str
    measure: Measure
    size: float
    known: float
    assumed: float
    needed: float

    @property
    def left(self) -> float:
        return round(self.size - self.known - self.assumed, 6)


def compute_allowance(
    limits: Limits, request: Request, earlier: Sequence[Run], day: Day
) -> Allowance:
    """Return what the run may use, given the cycle's ``earlier`` runs and the day's.

    Raises Delay if a limit has no room for it.
    """
    caps = _caps(limits, request, earlier, day)
    for cap in caps:
        if cap.left <= 0 or cap.left < cap.needed:
            raise Delay(Code.BUDGET, _explain_shortfall(cap, request))

    def smallest(measure: Measure, asked: float | None) -> float | None:
        amounts = [asked, *(cap.left for cap in caps if cap.measure == measure)]
        return min((amount for amount in amounts if amount is not None), default=None)

    tokens = smallest("tokens", None)
    return Allowance(
        day=day.date,
        seconds=smallest("seconds", request.seconds) or request.seconds,
        usd=smallest("usd", request.usd),
        tokens=None if tokens is None else int(tokens),
    )


def _caps(limits: Limits, request: Request, earlier: Sequence[Run], day: Day) -> list[_Cap]:
    sizes: dict[str, tuple[Measure, float | None]] = {
        "time_per_cycle": ("seconds", limits.time_per_cycle),
        "tokens_per_cycle": ("tokens", limits.tokens_per_cycle),
        "usd_per_cycle": ("usd", limits.usd_per_cycle),
    }
    caps = []
    for key, (measure, size) in sizes.items():
        if size is not None:
            known = sum(getattr(run.cost, measure) or 0 for run in earlier)
            needed = min(size, _expected_use(earlier, measure, request))
            caps.append(_Cap(key, measure, size, known, _assumed_use(earlier, measure), needed))
    if (size := limits.usd_per_day) is not None:
        needed = min(size, _expected_use([*day.runs, *earlier], "usd", request))
        assumed = _assumed_use(day.runs, "usd")
        caps.append(_Cap("usd_per_day", "usd", size, day.usd, assumed, needed))
    return caps


def _assumed_use(runs: Sequence[Run], measure: Measure) -> float:
    """Sum the allowances of the runs of unknown cost, except those the provider refused at once."""
    return sum(
        getattr(run.allowance, measure, None) or 0
        for run in runs
        if getattr(run.cost, measure) is None and run.cost.stopped in (None, Stopped.MIDWAY)
    )


def _expected_use(runs: Sequence[Run], measure: Measure, request: Request) -> float:
    """Estimate a run's cost: the agent's last complete run in this role, or its per-run limit."""
    if measure == "seconds":
        return 0  # The driver enforces time itself, by stopping the run.
    for run in reversed(runs):
        cost = run.cost
        is_same_role = cost.agent == request.agent and bool(cost.review) == request.is_review
        used: float | None = getattr(cost, measure)
        if is_same_role and cost.stopped is None and used:
            return used
    if measure == "usd" and request.usd:
        return request.usd
    return 0


def _explain_shortfall(cap: _Cap, request: Request) -> str:
    """Explain to the owner why a limit has no room, and what to do about it."""
    show = _FORMATTERS[cap.measure]
    used = []
    if cap.known or not cap.assumed:
        used.append(f"{show(cap.known)} is spent")
    if cap.assumed:
        used.append(f"runs of unknown cost count as their allowance, {show(cap.assumed)}")
    if cap.left > 0:
        used.append(f"a run may take {show(cap.needed)}")
    is_daily = cap.key == "usd_per_day"
    text = (
        f"limits.{cap.key} ({show(cap.size)}) has no room for another run: {', and '.join(used)}."
    )
    if request.plan and not is_daily:
        text += f" All the steps of the plan {request.plan} share it."
    text += " Raise it, or " + ("wait for midnight UTC." if is_daily else "withdraw the cycle.")
    if cap.assumed and cap.measure == "usd":
        text += f" To allow each run less, set agents.{request.agent}.usd_per_run."
    return text

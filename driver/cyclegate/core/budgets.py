"""Whether an agent may start another run, and with how much.

The driver learns a cost only when a run has ended, so two rules keep a cap. A run of unknown cost
counts as all that it was allowed. And a run starts only if what is left would pay for the last one.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from cyclegate.core.durations import spoken
from cyclegate.core.reasons import Code, Delay
from cyclegate.core.schema.policy import Limits
from cyclegate.core.spending import Allowance, Run, Stopped, dollars

Measure = Literal["seconds", "usd", "tokens"]
_WORDS: dict[Measure, Callable[[float], str]] = {
    "seconds": spoken,
    "usd": dollars,
    "tokens": "{:,.0f} tokens".format,
}


class Day(NamedTuple):
    date: str
    usd: float
    """The known cost of every cycle's runs."""
    runs: Sequence[Run]


class Request(NamedTuple):
    agent: str
    seconds: float
    usd: float | None
    reviews: bool = False


class _Cap(NamedTuple):
    key: str
    measure: Measure
    size: float
    known: float
    assumed: float
    needed: float

    @property
    def left(self) -> float:
        return round(self.size - self.known - self.assumed, 6)


def allowance(limits: Limits, request: Request, earlier: Sequence[Run], day: Day) -> Allowance:
    """Raises Delay if a cap has no room for the run. ``earlier`` are the cycle's own runs."""
    caps = _caps(limits, request, earlier, day)
    for cap in caps:
        if cap.left <= 0 or cap.left < cap.needed:
            raise Delay(Code.BUDGET, _shortfall(cap, request.agent))

    def least(measure: Measure, asked: float | None) -> float | None:
        amounts = [asked, *(cap.left for cap in caps if cap.measure == measure)]
        return min((amount for amount in amounts if amount is not None), default=None)

    tokens = least("tokens", None)
    return Allowance(
        day=day.date,
        seconds=least("seconds", request.seconds) or request.seconds,
        usd=least("usd", request.usd),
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
            needed = min(size, _expected(earlier, measure, request))
            caps.append(_Cap(key, measure, size, known, _assumed(earlier, measure), needed))
    if (size := limits.usd_per_day) is not None:
        needed = min(size, _expected([*day.runs, *earlier], "usd", request))
        caps.append(_Cap("usd_per_day", "usd", size, day.usd, _assumed(day.runs, "usd"), needed))
    return caps


def _assumed(runs: Sequence[Run], measure: Measure) -> float:
    """What the runs of unknown cost were allowed. One that was turned away at once used nothing."""
    return sum(
        getattr(run.allowance, measure, None) or 0
        for run in runs
        if getattr(run.cost, measure) is None and run.cost.stopped in (None, Stopped.MIDWAY)
    )


def _expected(runs: Sequence[Run], measure: Measure, request: Request) -> float:
    """What the agent's last whole run in this role took, or else what the policy allows one."""
    if measure == "seconds":
        return 0  # The driver ends the run itself.
    alike = (
        getattr(cost, measure)
        for _, cost in reversed(runs)
        if (cost.agent, bool(cost.review), cost.stopped) == (request.agent, request.reviews, None)
    )
    return next(filter(None, alike), (request.usd or 0) if measure == "usd" else 0)


def _shortfall(cap: _Cap, agent: str) -> str:
    words = _WORDS[cap.measure]
    used = [f"{words(cap.known)} is spent"] if cap.known or not cap.assumed else []
    if cap.assumed:
        used.append(f"runs of unknown cost count as their allowance, {words(cap.assumed)}")
    if cap.left > 0:
        used.append(f"a run may take {words(cap.needed)}")
    is_daily = cap.key == "usd_per_day"
    text = (
        f"limits.{cap.key} ({words(cap.size)}) has no room for another run: {', and '.join(used)}."
    )
    text += " Raise it, or " + ("wait for midnight UTC." if is_daily else "withdraw the cycle.")
    if cap.assumed and cap.measure == "usd":
        text += f" To allow each run less, set agents.{agent}.usd_per_run."
    return text

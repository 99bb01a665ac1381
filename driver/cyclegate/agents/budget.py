"""Decides whether an agent may start another run, and how much that run may use.

A run's cost is only known when it ends, so two rules keep spending under a limit. A run of unknown
cost counts as its whole allowance, and a run starts only if what is left would cover the last one.

Several drivers may run at once, and any may be killed. So money that is spent or reserved is
recorded in the log, while running agents are tracked with locks, which are released when their
holder dies. One more lock makes reading both and reserving an allowance a single atomic step.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain, takewhile
from pathlib import Path
from typing import Literal, NamedTuple, Self

import msgspec

from cyclegate.config.durations import spoken
from cyclegate.config.formats import FORMAT, require_known
from cyclegate.config.policy import Limits, Policy
from cyclegate.engine.capacity import activity_lock, busy_cycles, deciding
from cyclegate.engine.context import CycleContext
from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.spending import Allowance, Run, Spend, Stopped, dollars, runs
from cyclegate.locks import Busy, locked
from cyclegate.sandbox import process
from cyclegate.trust.reasons import Code, Delay
from cyclegate.workspace.workspace import Task

Measure = Literal["seconds", "usd", "tokens"]
_FORMATTERS: dict[Measure, Callable[[float], str]] = {
    "seconds": spoken,
    "usd": dollars,
    "tokens": "{:,.0f} tokens".format,
}


class Payer(NamedTuple):
    """What a run is charged to: a cycle, a panel of judges, or the making of a plan."""

    project: Project
    policy: Policy
    id: str
    spending: Callable[[], Sequence[Spend]]
    log: Callable[[Spend], None]
    plan: str | None = None
    """The plan whose steps share one cycle's limits. ``spending`` then covers them all."""

    @classmethod
    def cycle(cls, context: CycleContext) -> Self:
        journal, plan = context.journal, context.status.registration.plan

        def spending() -> Sequence[Spend]:
            if plan:
                return context.project.log.read().spending_of(plan)
            return journal.status.spending

        return cls(
            context.project,
            context.terms.policy,
            context.id,
            spending=spending,
            log=lambda spend: journal.append(ev.Spent(spend=spend)),
            plan=plan.name if plan else None,
        )

    @classmethod
    def panel(cls, project: Project, policy: Policy, name: str) -> Self:
        """The caller must hold the panel's lock.

        A panel has no place in the log, so its spending goes into a file in the git directory,
        where the daily budget finds it whatever happens to the panel's record.
        """
        path = panels_folder(project) / f"{name}.jsonl"

        def log(spend: Spend) -> None:
            with path.open("ab") as file:
                file.write(b"\n" + msgspec.json.encode(_PanelLine(FORMAT, spend)))

        return cls(project, policy, name, lambda: _read_panel_file(path), log)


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
    similar = (
        getattr(cost, measure)
        for _, cost in reversed(runs)
        if (cost.agent, bool(cost.review), cost.stopped) == (request.agent, request.is_review, None)
    )
    return next(filter(None, similar), (request.usd or 0) if measure == "usd" else 0)


def _explain_shortfall(cap: _Cap, request: Request) -> str:
    """Explain to the owner why a limit has no room, and what to do about it."""
    show = _FORMATTERS[cap.measure]
    used = [f"{show(cap.known)} is spent"] if cap.known or not cap.assumed else []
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


def require_room(payer: Payer, agent: str, task: Task) -> None:
    """Raise Delay if the run couldn't start, so that no workspace is prepared in vain."""
    with _turn_in_plan(payer), _reserve(payer, agent, task):
        pass


@contextmanager
def start_run(payer: Payer, agent: str, task: Task) -> Iterator[Allowance]:
    """Log the start of a run. Until the caller logs its cost, it counts as its whole allowance."""
    with _turn_in_plan(payer), ExitStack() as running:
        with _reserve(payer, agent, task) as allowance:
            running.enter_context(locked(activity_lock(payer.project, "spending", payer.id)))
            payer.log(Spend(agent=agent, allowance=allowance))
        yield allowance


@contextmanager
def _turn_in_plan(payer: Payer) -> Iterator[None]:
    """Let one of a plan's agents run at a time, if each may use all that is left of a limit."""
    limits = payer.policy.limits
    shared = (limits.time_per_cycle, limits.tokens_per_cycle, limits.usd_per_cycle)
    with ExitStack() as turn:
        while payer.plan and any(limit is not None for limit in shared):
            if process.cancelled.is_set():
                raise KeyboardInterrupt
            with suppress(Busy):
                turn.enter_context(locked(activity_lock(payer.project, "plan", payer.plan), wait=1))
                break
        yield


@contextmanager
def _reserve(payer: Payer, agent: str, task: Task) -> Iterator[Allowance]:
    """Yield the run's allowance, holding the lock on the daily budget if there is one.

    If running agents have reserved money that this run needs, wait until their costs are known.
    """
    project, limits = payer.project, payer.policy.limits
    usd = payer.policy.agents[agent].usd_per_run
    request = Request(agent, task.timeout, usd, task.read_only, payer.plan)
    earlier = runs(payer.spending())
    while not process.cancelled.is_set():
        date = datetime.now(UTC).strftime("%Y-%m-%d")
        if_alone = compute_allowance(limits, request, earlier, Day(date, 0, ()))
        if limits.usd_per_day is None:
            yield if_alone
            return
        with deciding(project):
            running = busy_cycles(project, "spending")
            day = _read_day(project, date, running)
            try:
                share = compute_allowance(limits, request, earlier, day)
            except Delay:
                if not running:
                    raise
            else:
                if share == if_alone or not running:
                    yield share
                    return
        with suppress(Busy), locked(activity_lock(project, "spending", min(running)), wait=1):
            pass
    raise KeyboardInterrupt


def _read_day(project: Project, date: str, running: set[str]) -> Day:
    """Collect the runs that started on this date, or that are still going in ``running``."""
    ledger = project.log.read()
    latest_first = map(ledger.__getitem__, reversed(list(ledger.finished)))
    ended = takewhile(lambda status: status.at >= date, latest_first)
    cycles = sorted([*ended, *ledger.unfinished()], key=lambda status: status.seq)
    panels = _panel_spending(project)
    found = {
        payer: [
            run
            for run in runs(spending)
            if run.allowance and (run.allowance.day == date or (run.is_open and payer in running))
        ]
        for payer, spending in (panels | {status.id: status.spending for status in cycles}).items()
    }
    by_panels = sum(run.cost.usd or 0 for panel in panels for run in found[panel])
    return Day(date, ledger.usd_by_day.get(date, 0) + by_panels, [*chain(*found.values())])


class _PanelLine(msgspec.Struct):
    format: int
    spend: Spend


def panels_folder(project: Project) -> Path:
    return project.repo.locks / "panels"


def _panel_spending(project: Project) -> dict[str, Sequence[Spend]]:
    """Return what each panel has spent, by its id."""
    paths = sorted(panels_folder(project).glob("*.jsonl"))
    return {path.stem: _read_panel_file(path) for path in paths}


def _read_panel_file(path: Path) -> list[Spend]:
    lines = []
    for text in path.read_bytes().splitlines() if path.exists() else ():
        # If the end of a run was only partly written, the run counts as its whole allowance.
        with suppress(msgspec.DecodeError):
            lines.append(msgspec.json.decode(text, type=_PanelLine))
    require_known(max((line.format for line in lines), default=FORMAT), str(path))
    return [line.spend for line in lines]

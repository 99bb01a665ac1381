"""Reserves an allowance for each run of an agent. ``allowances`` has the rules for its size.

Several drivers may run at once, and any may be killed. So money that is spent or reserved is
recorded in the log, while running agents are tracked with locks, which are released when their
holder dies. One more lock makes reading both and reserving an allowance a single atomic step.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from cyclegate.agents.allowances import Day, Request, compute_allowance
from cyclegate.config.formats import FORMAT, require_known
from cyclegate.config.policy import Policy
from cyclegate.engine.capacity import activity_lock, busy_cycles, deciding
from cyclegate.engine.context import CycleContext
from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.spending import Allowance, Run, Spend, runs
from cyclegate.locks import Busy, locked
from cyclegate.sandbox import process
from cyclegate.trust.reasons import Delay
from cyclegate.workspace.workspace import Task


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
        """Return the payer for a panel of judges. The caller must hold the panel's lock.

        A panel has no place in the log, so its spending goes into a file in the git directory,
        where the daily budget finds it whatever happens to the panel's record.
        """
        path = panels_folder(project) / f"{name}.jsonl"

        def log(spend: Spend) -> None:
            with path.open("ab") as file:
                file.write(b"\n" + msgspec.json.encode(_PanelLine(FORMAT, spend)))

        return cls(project, policy, name, lambda: _read_panel_file(path), log)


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
    by_payer = panels | {status.id: status.spending for status in cycles}
    found: dict[str, list[Run]] = {}
    for payer, spending in by_payer.items():
        found[payer] = []
        for run in runs(spending):
            is_going = run.is_open and payer in running
            if run.allowance and (run.allowance.day == date or is_going):
                found[payer].append(run)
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
    if not path.exists():
        return []
    lines = []
    for text in path.read_bytes().splitlines():
        # If the end of a run was only partly written, the run counts as its whole allowance.
        with suppress(msgspec.DecodeError):
            lines.append(msgspec.json.decode(text, type=_PanelLine))
    require_known(max((line.format for line in lines), default=FORMAT), str(path))
    return [line.spend for line in lines]

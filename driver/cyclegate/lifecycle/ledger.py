"""The current status of every cycle, computed by applying the log's events in order."""

import copy
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Raw, Struct

from cyclegate.config.patterns import composed
from cyclegate.errors import BadInput
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.fold import apply
from cyclegate.lifecycle.plans import PlanStatus
from cyclegate.lifecycle.recurrence import template_of
from cyclegate.lifecycle.spending import Spend
from cyclegate.lifecycle.states import FINISHED
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.trust.changes import Oid


class Ledger(Struct):
    """Everything that the log says, up to the commit ``tip``, which holds event number ``seq``."""

    tip: Oid | None = None
    seq: int = 0
    paused: ev.Pause | None = None
    open: dict[str, Status] = {}
    finished: dict[str, Raw] = {}
    """In the order they finished. They stay encoded, because most commands never read them."""
    unmerged: list[str] = []
    """The finished cycles whose pull request is neither merged nor closed."""
    usd_by_day: dict[str, float] = {}
    last_spent: dict[str, str] = {}
    """For each cycle that has run an agent, the latest day on which it did."""
    latest_instance: dict[str, str] = {}
    """For each recurring cycle, the id of its newest instance."""
    plans: dict[str, PlanStatus] = {}

    def copy(self) -> "Ledger":
        return Ledger(*map(copy.copy, msgspec.structs.astuple(self)))

    def get(self, cycle_id: str) -> Status | None:
        status = self.open.get(cycle_id)
        if status is None and (raw := self.finished.get(cycle_id)) is not None:
            return msgspec.msgpack.decode(raw, type=Status)
        return status

    def __getitem__(self, cycle_id: str) -> Status:
        """Look up an id that a user typed. Raises BadInput, with a suggestion, if it is unknown."""
        if status := self.get(composed(cycle_id)):
            return status
        import difflib  # Only a mistyped id needs it.

        near = difflib.get_close_matches(cycle_id, [*self.open, *self.finished], n=1)
        advice = f"Did you mean {near[0]}?" if near else "`cyclegate status` lists them."
        raise BadInput(f"No cycle has the id {cycle_id!r}. {advice}", code="unknown-id")

    def unfinished(self) -> list[Status]:
        """Return the open cycles, oldest first, in a new list: another thread may add a cycle."""
        return list(self.open.values())

    def queue(self) -> list[Status]:
        """Return the approved cycles, in the order in which they land."""
        approved = (status for status in self.unfinished() if status.approval)
        return sorted(approved, key=lambda status: (not status.is_landing, status.landing.place))

    def steps_under(self, status: Status) -> list[Status]:
        """Return the open cycles that a cycle is stacked on, from the bottom up."""
        under: list[Status] = []
        seen = {status.id}
        step = self.open.get(status.registration.on or "")
        while step and step.id not in seen:
            seen.add(step.id)
            under.insert(0, step)
            step = self.open.get(step.registration.on or "")
        return under

    def steps_above(self, status: Status) -> list[Status]:
        """Return the open cycles that are stacked on a cycle, each after the one under it."""
        stacked = [each for each in self.unfinished() if each.registration.on]
        found = [status]
        for lower in found:  # The list grows as it is read.
            for step in stacked:
                if step.registration.on == lower.id and step.id != status.id:
                    found.append(step)
        return found[1:]

    def with_stacks_together(self, statuses: Sequence[Status]) -> list[Status]:
        """Reorder open cycles so that each stack is where its first step was, from the bottom up.

        Drafts are checked in this order and listed in it, so that each run is on a tree that lands.
        """
        built_on = {status.registration.on for status in statuses}
        places: dict[str, int] = {}
        for status in statuses:
            if status.id in places:
                continue
            stack = [status]
            if status.registration.on or status.id in built_on:
                bottom, *_ = [*self.steps_under(status), status]
                stack = [bottom, *self.steps_above(bottom), status]
            for step in stack:
                places.setdefault(step.id, len(places))
        return sorted(statuses, key=lambda status: places[status.id])

    def plan_called(self, typed: str) -> str | None:
        """Return the name of the plan that a user means, unless a cycle has that id."""
        name = composed(typed)
        return name if name in self.plans and not self.get(name) else None

    def drafted_steps(self, plan: ev.Plan) -> list[Status]:
        """Return a plan's steps if each has a draft or has landed, and otherwise none."""
        steps = []
        for step in map(self.get, plan.steps):
            if step is None or not step.has_standing_draft:
                return []
            steps.append(step)
        return steps

    def spending_of(self, plan: ev.Plan) -> list[Spend]:
        """Return what the planning and all of a plan's steps have spent."""
        spending = list(plan.spending)
        for step in filter(None, map(self.get, plan.steps)):
            spending += step.spending
        return spending

    def everything(self) -> Iterator[Status]:
        yield from (self[cycle_id] for cycle_id in list(self.finished))
        yield from self.unfinished()

    def add(self, commit: Oid, event: ev.Event) -> None:
        """Apply the next event. If it isn't allowed, raise WrongState and change nothing."""
        if isinstance(event, ev.Pause | ev.Resume):
            self.paused = event if isinstance(event, ev.Pause) else None
        elif not isinstance(event, ev.TryPlan):
            status = apply(self.get(event.cycle), event)
            self._store(replace(status, log_commits=(*status.log_commits, commit)))
        if isinstance(event, ev.Register | ev.Propose) and (plan := event.registration.plan):
            new = PlanStatus(plan=plan, branch=event.registration.branch)
            self.plans.setdefault(plan.name, new)
        if isinstance(event, ev.Drafted | ev.Land | ev.TryPlan):
            self.plans = {name: status.after(event) for name, status in self.plans.items()}
        if isinstance(event, ev.Spent):
            day = self.last_spent[event.cycle] = event.at[:10]
            self.usd_by_day[day] = self.usd_by_day.get(day, 0) + (event.spend.usd or 0)
        if isinstance(event, ev.Register) and "@" in event.cycle:
            self.latest_instance[template_of(event.cycle)] = event.cycle
        self.tip, self.seq = commit, event.seq

    def _store(self, status: Status) -> None:
        pull = status.landing.pull
        is_closed = pull and pull.state == "closed" and pull.commit == status.landing.commit
        unmerged = [name for name in self.unmerged if name != status.id]
        if status.awaits_merge and not is_closed:
            unmerged.append(status.id)
        self.unmerged = unmerged
        if status.state in FINISHED:
            self.finished[status.id] = Raw(msgspec.msgpack.encode(status))
            self.open.pop(status.id, None)
        else:
            self.open[status.id] = status
            self.finished.pop(status.id, None)  # A pull request is being revised.

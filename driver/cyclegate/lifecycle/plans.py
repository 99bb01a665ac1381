"""What the log says about a plan. Its steps are ordinary cycles, which each carry a copy of it."""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.values import Value, replace


class PlanStatus(Value, frozen=True, kw_only=True):
    plan: ev.Plan
    branch: str
    trial: ev.TryPlan | None = None
    """The latest run of the owner's test of the whole."""
    is_due: bool = False
    """Whether a step was drafted or has landed since, so that the test may have to run again."""

    def after(self, event: ev.Event) -> "PlanStatus":
        match event:
            case ev.Drafted() | ev.Land() if self.plan.accept and event.cycle in self.plan.steps:
                return replace(self, is_due=True)
            case ev.TryPlan() if event.plan == self.plan.name:
                return replace(self, trial=event, is_due=False)
        return self

"""The results of an optimiser's rounds so far, and the rule for when they end."""

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.values import Value, replace


class Rounds(Value, frozen=True):
    """The results of an optimiser's rounds so far."""

    finished: tuple[ev.Round, ...] = ()
    ending: str | None = None
    """Why they ended, once they have."""

    @property
    def kept(self) -> ev.Work | None:
        """The work of all the rounds that were kept."""
        return next((each.kept for each in reversed(self.finished) if each.kept), None)

    @property
    def number_kept(self) -> int:
        return sum(each.kept is not None for each in self.finished)

    def after(self, event: ev.Event, *, is_in_round: bool) -> "Rounds":
        match event:
            case ev.Round():
                return Rounds((*self.finished, event))
            case ev.Conclude():
                return replace(self, ending=event.why)
            case ev.Revise() if is_in_round:
                return replace(self, ending="The owner revised the draft.")
            case ev.Replace():
                return Rounds()
        return self

    def why_over(self, registration: ev.Registration) -> str | None:
        """Return why no further round may start, or None if one may."""
        if self.ending or not self.finished:
            return self.ending
        last, patience = self.finished[-1], registration.patience
        if last.reason and last.is_final:
            return f"Round {last.number} ended them early ({last.reason.code})."
        if last.number == registration.rounds:
            return "They ran to the end."
        last_kept = max((each.number for each in self.finished if each.kept), default=0)
        if patience and last.number - last_kept >= patience:
            return f"They ended early, after {patience} in a row with no gain."
        return None

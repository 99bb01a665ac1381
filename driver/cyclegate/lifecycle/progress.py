"""How a face hears of a run while it goes on. Any thread may call."""

from pathlib import Path

from cyclegate.lifecycle.events import Event
from cyclegate.lifecycle.status import Status


class Progress:
    def running(self, cycle_id: str, label: str, output: Path) -> None:
        """A command has started, and is writing to this file."""

    def logged(self, status: Status, event: Event) -> None:
        """An event is in the log, and this is the status after it."""

    def stopped(self, cycle_id: str) -> None:
        """The driver has taken this cycle as far as it can."""

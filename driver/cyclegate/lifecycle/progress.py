"""Callbacks through which a user interface follows a run."""

from pathlib import Path

from cyclegate.lifecycle.events import Event
from cyclegate.lifecycle.status import Status


class Progress:
    """Ignores every call. Subclass it to show progress; any thread may call its methods."""

    def running(self, cycle_id: str, label: str, output: Path) -> None:
        """Called when a command starts. ``output`` is the file that it writes to."""

    def logged(self, status: Status, event: Event) -> None:
        """Called when an event has been logged, with the status that results from it."""

    def stopped(self, cycle_id: str) -> None:
        """Called when the driver has taken this cycle as far as it can."""

"""Lands approved cycles in the background, because a landing may rerun every gate."""

import threading
from pathlib import Path

from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError
from cyclegate.lifecycle.progress import Progress
from cyclegate.review import approval

LANDING_WAIT_SECONDS = 3
"""How long a request waits for a landing, so that a quick one is shown as done."""


class Landings:
    """The landings that this server has started, and the errors of those that failed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self.in_progress: set[str] = set()
        self.faults: dict[str, str] = {}

    def start(self, cycle_id: str) -> None:
        self.in_progress.add(cycle_id)
        self.faults.pop(cycle_id, None)
        # If the server stops first, the approval is in the log, and the next run lands it.
        thread = threading.Thread(target=self._land, args=[cycle_id], daemon=True)
        thread.start()
        thread.join(LANDING_WAIT_SECONDS)

    def _land(self, cycle_id: str) -> None:
        try:
            with self._lock:
                approval.land(Project.find(self._root), cycle_id, Progress())
        except (CyclegateError, OSError) as fault:
            self.faults[cycle_id] = str(fault)
        finally:
            self.in_progress.discard(cycle_id)

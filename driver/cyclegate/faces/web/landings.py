"""Landing what the page approved. A replay runs every gate again, which no request can wait for."""

import threading
from pathlib import Path

from cyclegate.core.errors import CyclegateError
from cyclegate.usecases.owner import inbox
from cyclegate.usecases.progress import Progress
from cyclegate.usecases.project import Project

PATIENCE_SECONDS = 3
"""How long a request waits, so that a quick landing is simply shown as done."""


class Landings:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._turn = threading.Lock()
        self.under_way: set[str] = set()
        self.faults: dict[str, str] = {}

    def start(self, cycle_id: str) -> None:
        self.under_way.add(cycle_id)
        self.faults.pop(cycle_id, None)
        # If the server stops first, the approval is in the log, and the next run lands it.
        thread = threading.Thread(target=self._land, args=[cycle_id], daemon=True)
        thread.start()
        thread.join(PATIENCE_SECONDS)

    def _land(self, cycle_id: str) -> None:
        try:
            with self._turn:
                inbox.land(Project.find(self._root), cycle_id, Progress())
        except (CyclegateError, OSError) as fault:
            self.faults[cycle_id] = str(fault)
        finally:
            self.under_way.discard(cycle_id)

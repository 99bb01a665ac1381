"""What the server keeps between requests, so that a page doesn't slow down with the backlog.

Every request still looks at the log's tip and at the branches, so nothing stale is shown.
"""

from pathlib import Path
from typing import NamedTuple

from cyclegate.engine.project import Project
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.review import overview


class Summary(NamedTuple):
    inputs: tuple[object, ...]
    cycles: overview.Overview


class Memory:
    """Requests run in threads, so what is kept is replaced whole, and never changed."""

    def __init__(self) -> None:
        self._ledger: Ledger | None = None
        self._summary: Summary | None = None

    def project(self, root: Path) -> Project:
        """Return a project for one request, which reads only the log's new events."""
        project = Project.find(root)
        self._ledger = project.log.read_after(self._ledger)
        return project

    def summary(self, project: Project) -> Summary:
        kept, inputs = self._summary, overview.inputs(project)
        if kept is None or kept.inputs != inputs:
            kept = self._summary = Summary(inputs, overview.sorted_cycles(project))
        return kept

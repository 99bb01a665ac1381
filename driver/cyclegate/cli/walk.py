"""The inbox at a terminal: one thing on the screen at a time, and one key for each decision."""

from collections.abc import Sequence

from cyclegate.backlog import proposals
from cyclegate.cli import sheet
from cyclegate.cli.rows import Row
from cyclegate.cli.screen import Screen, full_screen
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review import approval, decisions
from cyclegate.review.review import Review, review
from cyclegate.text import one_line

_ONWARD = {"s": "skip", "q": "quit"}


class _Quit(Exception):
    pass


class Walk:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.decided: dict[str, Status] = {}
        self.faults: list[CyclegateError] = []
        """Of cycles that couldn't even be shown."""

    def through(self, ids: Sequence[str]) -> None:
        with full_screen() as screen:
            for number, cycle_id in enumerate(ids, 1):
                try:
                    self._visit(screen, cycle_id, f"{number} of {len(ids)}: {cycle_id}")
                except CyclegateError as fault:
                    self.faults.append(fault)
                except _Quit:
                    return

    def _visit(self, screen: Screen, cycle_id: str, title: str) -> None:
        """After a refusal the cycle is read again, since it may have changed under the screen."""
        notice: list[Row] = []
        while approval.needs_owner((shown := review(self._project, cycle_id)).status):
            rows = [*notice, *sheet.sheet(shown)]
            decide = self._rule if shown.status.state is State.BLOCKED else self._decide
            try:
                return decide(screen, title, rows, shown)
            except CyclegateError as fault:
                notice = [Row("!! ", one_line(fault.message), "alarm"), Row()]
        return None

    def _decide(self, screen: Screen, title: str, rows: list[Row], shown: Review) -> None:
        status = shown.status
        choices = {"a": "approve" if status.draft else "accept", "r": "reject"}
        while key := _choose(screen, title, rows, choices):
            if key == "a":
                return self._keep(self._agree(status))
            if reason := screen.ask("What is wrong?"):
                return self._keep(decisions.reject(self._project, status.id, reason))
        return None

    def _agree(self, shown: Status) -> Status:
        if shown.draft:
            return approval.approve(self._project, shown.id, shown.draft.digest, wait=False)
        return proposals.accept(self._project, shown.id)

    def _rule(self, screen: Screen, title: str, rows: list[Row], shown: Review) -> None:
        if not shown.status.unruled:
            self._keep(decisions.release(self._project, shown.status.id))
        for each in shown.unruled:
            question = Row("", f"Is finding {each.number} benign, or real?", "bold")
            asked = [question, Row(), *sheet.findings([each]), Row(), Row("", "-" * 20), *rows]
            while key := _choose(screen, title, asked, {"b": "benign", "r": "real"}):
                if reason := screen.ask(f"Why is it {'benign' if key == 'b' else 'real'}?"):
                    benign, real = ([each.number], []) if key == "b" else ([], [each.number])
                    self._keep(
                        decisions.rule(
                            self._project, shown.status.id, benign=benign, real=real, reason=reason
                        )
                    )
                    break

    def _keep(self, status: Status) -> None:
        self.decided[status.id] = status


def _choose(screen: Screen, title: str, rows: list[Row], choices: dict[str, str]) -> str | None:
    """None for a skip."""
    key = screen.choose(title, rows, choices | _ONWARD)
    if key == "q":
        raise _Quit
    return key if key in choices else None

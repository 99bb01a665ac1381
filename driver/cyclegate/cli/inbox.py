"""The inbox at a terminal: the summary, then one cycle at a time, with one key per decision."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from cyclegate.cli import sheet
from cyclegate.cli.terminal import Row, Screen, full_screen
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review import decisions, inbox
from cyclegate.review.decisions import Occurrence
from cyclegate.review.inbox import Group, Overview
from cyclegate.review.review import Review, review
from cyclegate.text import one_line

_TONES = {Group.READY: "good", Group.ASKING: "warn", Group.FAILED: "bad"}
_NAVIGATION = {"s": "skip", "q": "quit"}
_RULINGS = {"b": "benign", "r": "real"}


def summary(overview: Overview) -> Iterator[Row]:
    """Lay out the summary of the open cycles."""
    yield Row("", overview.headline, "bold")
    if overview.cost.runs:
        yield Row("", f"Spent on open cycles: {overview.cost}.")
    for group, entries in overview.groups.items():
        if entries and group is not Group.FINISHED:
            yield from (Row(), Row("", group, "bold"))
            for entry in entries:
                status = entry.status
                details = ", ".join(filter(None, (inbox.waits_with(status), entry.cost)))
                line = f"{status.id}: {one_line(status.registration.title)} ({details})"
                yield Row("  ", line, _TONES.get(group, "plain"))
                if entry.text:
                    yield Row("    ", one_line(entry.text), "dim")
                if entry.warning:
                    yield Row("    ", entry.warning, "warn")


class _Quit(Exception):
    """The owner pressed q."""


class Session:
    """One sitting of the owner's. Approvals are only logged, for the caller to land afterwards."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.decided: dict[str, Status] = {}
        self.faults: list[CyclegateError] = []
        """The errors of cycles that couldn't be shown."""

    def browse(self) -> None:
        """Show the summary, from which the owner opens any one cycle or goes through them all."""
        notice: list[Row] = []
        with full_screen() as screen, suppress(_Quit):
            while True:
                overview = inbox.overview(self._project)
                keys = {"\n": "go through them"} if overview.waiting else {}
                keys |= {"o": "open one", "q": "quit"}
                key = screen.choose("summary", [*notice, *summary(overview)], keys)
                if key != "o":
                    ids = [status.id for status in overview.waiting]
                    return self._visit_all(screen, ids) if key == "\n" else None
                try:
                    notice = []
                    if cycle_id := screen.ask("Which id?"):
                        self._visit(screen, cycle_id, cycle_id, is_chosen=True)
                except CyclegateError as fault:
                    notice = _alarm(fault.message)

    def visit(self, cycle_id: str) -> None:
        with full_screen() as screen, suppress(_Quit):
            self._visit(screen, cycle_id, cycle_id)

    def _visit_all(self, screen: Screen, ids: Sequence[str]) -> None:
        for number, cycle_id in enumerate(ids, 1):
            try:
                self._visit(screen, cycle_id, f"{number} of {len(ids)}: {cycle_id}")
            except CyclegateError as fault:
                self.faults.append(fault)

    def _visit(self, screen: Screen, cycle_id: str, title: str, is_chosen: bool = False) -> None:
        """Ask about one cycle. If the decision is refused, reload the cycle and ask again."""
        notice: list[Row] = []
        while True:
            shown = review(self._project, cycle_id)
            if not (is_chosen or notice or inbox.group_of(shown.status) in inbox.FOR_THE_OWNER):
                return
            lapse = _alarm(inbox.lapsed_approval(self._project, shown.status))
            rows = [*notice, *lapse, *sheet.sheet(shown, colours=True)]
            decide = self._rule if shown.status.state is State.BLOCKED else self._decide
            try:
                if decide(screen, title, rows, shown):
                    return
                notice = []
            except CyclegateError as fault:
                notice = _alarm(fault.message)

    def _decide(self, screen: Screen, title: str, rows: list[Row], shown: Review) -> bool:
        """Take a decision. Returns False if the cycle should be shown again."""
        choices = {choice.key: choice for choice in inbox.choices(shown.status)}
        keys = {key: choice.label.lower() for key, choice in choices.items()}
        while key := _choose(screen, title, rows, keys | _correction(shown)):
            if key == "c":
                self._correct(screen, title, shown)
                return False
            if self._take(screen, choices[key], shown.status):
                break
        return True

    def _take(self, screen: Screen, choice: inbox.Choice, status: Status) -> bool:
        """Ask for the choice's note, and log it. Returns False if the owner goes back."""
        # A withdrawal can't be undone, so one key isn't enough for it.
        is_optional = not choice.needs_note and choice is not inbox.WITHDRAW
        note = screen.ask(choice.question, is_optional) if choice.question else ""
        if note is not None:
            self._record(choice.take(self._project, status, note))
        return note is not None

    def _rule(self, screen: Screen, title: str, rows: list[Row], shown: Review) -> bool:
        """Ask about each finding that has no ruling. Returns False to show the cycle again."""
        if not shown.status.unruled:
            self._record(decisions.release(self._project, shown.status.id))
        for each in shown.unruled:
            asked = [*_question(each), Row(), Row("", "-" * 20), *rows]
            keys = _RULINGS | _correction(shown) | {"w": "withdraw"}
            while key := _choose(screen, title, asked, keys):
                if key == "c":
                    self._correct(screen, title, shown)
                    return False
                if key == "w":
                    if self._take(screen, inbox.WITHDRAW, shown.status):
                        return True
                elif self._log_ruling(screen, shown.status, each.number, _RULINGS[key]):
                    shown = review(self._project, shown.status.id)
                    break
        return True

    def _correct(self, screen: Screen, title: str, shown: Review) -> None:
        """Show each ruling in turn, for the owner to replace or to skip."""
        for each in shown.findings:
            while each.ruling and (key := _choose(screen, title, _question(each), _RULINGS)):
                if self._log_ruling(screen, shown.status, each.number, _RULINGS[key]):
                    return

    def _log_ruling(self, screen: Screen, status: Status, number: int, ruling: str) -> bool:
        if reason := screen.ask(f"Why is it {ruling}?"):
            ruled = {ruling: [number]}
            self._record(decisions.rule(self._project, status.id, reason=reason, **ruled))
        return bool(reason)

    def _record(self, status: Status) -> None:
        self.decided[status.id] = status


def _question(each: Occurrence) -> list[Row]:
    question = Row("", f"Is finding {each.number} benign, or real?", "bold")
    return [question, Row(), *sheet.findings([each])]


def _correction(shown: Review) -> dict[str, str]:
    is_ruled = any(each.ruling for each in shown.findings)
    return {"c": "correct a ruling"} if is_ruled and decisions.can_rule(shown.status) else {}


def _alarm(message: str) -> list[Row]:
    return [Row("!! ", one_line(message), "alarm"), Row()] if message else []


def _choose(screen: Screen, title: str, rows: list[Row], choices: dict[str, str]) -> str | None:
    """Return the key that was pressed, or None if the owner skips."""
    key = screen.choose(title, rows, choices | _NAVIGATION)
    if key == "q":
        raise _Quit
    return key if key in choices else None

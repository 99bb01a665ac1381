"""The inbox at a terminal: the summary, then one cycle at a time, with one key per decision."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from cyclegate.cli import sheet
from cyclegate.cli.terminal import Row, Screen, full_screen
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError
from cyclegate.lifecycle.situation import FOR_THE_OWNER, Group
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review import decisions, inbox, outbox
from cyclegate.review.decisions import Occurrence
from cyclegate.review.overview import Entry, Overview, overview
from cyclegate.review.review import Review, review
from cyclegate.text import one_line

_STYLES = {Group.READY: "good", Group.ASKING: "warn", Group.FAILED: "bad", Group.HELD: "bad"}
_NAVIGATION = {"s": "skip", "q": "quit"}
_RULINGS = {"b": "benign", "r": "real"}


def summary(listing: Overview) -> Iterator[Row]:
    """Lay out the summary of the open cycles."""
    yield Row("", listing.headline, "bold")
    if listing.policy_fault:
        yield Row("!! ", listing.policy_fault, "bad")
    if listing.cost.known_usd or listing.cost.tokens:
        yield Row("", f"Spent on open cycles: {listing.cost}.")
    for standing in listing.plans:
        yield Row("", standing)
    for group, entries in listing.groups.items():
        if entries and group is not Group.FINISHED:
            yield from (Row(), Row("", group, "bold"))
            for entry in listing.shown(group):
                yield from _entry_rows(entry)
            if hidden := listing.hidden(group):
                yield Row("  ", f"And {hidden} more: see `cyclegate review --all`.", "dim")


def _entry_rows(entry: Entry) -> Iterator[Row]:
    """Lay out one cycle. A flagged draft has a mark in the margin, where no title can put one."""
    status, situation = entry.status, entry.situation
    size = str(entry.outline.size or "") if entry.outline else ""
    details = (situation.label, entry.on and f"on {entry.on}", size, entry.cost)
    title = one_line(status.registration.title)
    line = f"{status.id}: {title} ({', '.join(filter(None, details))})"
    margin = ("! " if entry.flags else "  ") + ("+ " if entry.on else "")
    yield Row(margin, line, "warn" if entry.flags else _STYLES.get(situation.group, "plain"))
    if entry.flags:
        yield Row("    ", f"Flags: {', '.join(entry.flags)}.", "warn")
    if entry.text:
        yield Row("    ", one_line(entry.text), "dim")
    if entry.warning:
        yield Row("    ", one_line(entry.warning), "warn")


class _Quit(Exception):
    """The owner pressed q."""


class Session:
    """An interactive review. Approvals are only logged, and the caller lands them afterwards."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.decided: dict[str, Status] = {}
        self.errors: list[CyclegateError] = []
        """The errors of cycles that couldn't be shown."""

    def browse(self, *, show_all: bool = False) -> None:
        """Show the summary, from which the owner opens any one cycle or goes through them all."""
        notice: list[Row] = []
        with full_screen() as screen, suppress(_Quit):
            while True:
                listing = overview(self._project, show_all=show_all)
                ids = [entry.status.id for entry in listing.waiting]
                keys = {"\n": "go through them"} if ids else {}
                keys |= {"o": "open one", "q": "quit"}
                key = screen.choose("summary", [*notice, *summary(listing)], keys)
                if key == "\n":
                    self._visit_all(screen, ids)
                if key != "o":
                    return
                notice = []
                try:
                    if cycle_id := screen.ask("Which id?"):
                        self._visit(screen, cycle_id, cycle_id, even_if_decided=True)
                except CyclegateError as error:
                    notice = _alarm(error.message)

    def visit(self, cycle_id: str) -> None:
        with full_screen() as screen, suppress(_Quit):
            self._visit(screen, cycle_id, cycle_id)

    def _visit_all(self, screen: Screen, ids: Sequence[str]) -> None:
        for number, cycle_id in enumerate(ids, 1):
            try:
                self._visit(screen, cycle_id, f"{number} of {len(ids)}: {cycle_id}")
            except CyclegateError as error:
                self.errors.append(error)

    def _visit(
        self, screen: Screen, cycle_id: str, title: str, even_if_decided: bool = False
    ) -> None:
        """Ask about one cycle. If the decision is refused, reload the cycle and ask again."""
        notice: list[Row] = []
        while True:
            shown = review(self._project, cycle_id)
            is_waiting = shown.situation.group in FOR_THE_OWNER
            if not (is_waiting or even_if_decided or notice):
                return
            request = outbox.pending(self._project, shown.status)
            warning = _alarm(outbox.reminder(request)) if request else []
            rows = [*notice, *warning, *sheet.sheet(shown, colours=True)]
            is_blocked = shown.status.state is State.BLOCKED
            decide = self._rule_on_findings if is_blocked else self._decide
            try:
                if decide(screen, title, rows, shown):
                    return
                notice = []
            except CyclegateError as error:
                notice = _alarm(error.message)

    def _decide(self, screen: Screen, title: str, rows: list[Row], shown: Review) -> bool:
        """Ask for a decision. Returns False if the cycle should be shown again."""
        offered = inbox.choices(self._project, shown.status, shown.situation)
        choices = {choice.key: choice for choice in offered}
        keys = {key: choice.label.lower() for key, choice in choices.items()}
        while key := _choose(screen, title, rows, keys | _correction_key(shown)):
            if key == "c":
                self._correct_rulings(screen, title, shown)
                return False
            if self._apply(screen, choices[key], shown.status):
                break
        return True

    def _apply(self, screen: Screen, choice: inbox.Choice, status: Status) -> bool:
        """Ask for the choice's note, and log it. Returns False if the owner goes back."""
        # A withdrawal can't be undone, so one key isn't enough for it.
        is_optional = not choice.needs_note and choice is not inbox.WITHDRAW
        note = screen.ask(choice.question, is_optional) if choice.question else ""
        if note is not None:
            self._record(choice.apply(self._project, status, note))
        return note is not None

    def _rule_on_findings(self, screen: Screen, title: str, rows: list[Row], shown: Review) -> bool:
        """Ask about each finding that has no ruling. Returns False to show the cycle again."""
        if not shown.status.decision.unruled:
            self._record(decisions.unblock(self._project, shown.status.id))
        for each in shown.unruled:
            asked = [*_finding_question(each), Row(), Row("", "-" * 20), *rows]
            keys = _RULINGS | _correction_key(shown) | {"w": "withdraw"}
            while key := _choose(screen, title, asked, keys):
                if key == "c":
                    self._correct_rulings(screen, title, shown)
                    return False
                if key == "w":
                    if self._apply(screen, inbox.WITHDRAW, shown.status):
                        return True
                elif self._log_ruling(screen, shown.status, each.number, _RULINGS[key]):
                    shown = review(self._project, shown.status.id)
                    break
        return True

    def _correct_rulings(self, screen: Screen, title: str, shown: Review) -> None:
        """Show each ruling in turn, for the owner to replace or to skip."""
        for each in shown.findings:
            while each.ruling and (
                key := _choose(screen, title, _finding_question(each), _RULINGS)
            ):
                if self._log_ruling(screen, shown.status, each.number, _RULINGS[key]):
                    return

    def _log_ruling(self, screen: Screen, status: Status, number: int, ruling: str) -> bool:
        if reason := screen.ask(f"Why is it {ruling}?"):
            self._record(decisions.rule_once(self._project, status.id, number, ruling, reason))
        return bool(reason)

    def _record(self, status: Status) -> None:
        for step in self._project.log.ledger.steps_under(status):
            if step.approval and status.approval:  # It has to land first.
                self.decided.setdefault(step.id, step)
        self.decided[status.id] = status


def _finding_question(each: Occurrence) -> list[Row]:
    question = Row("", f"Is finding {each.number} benign, or real?", "bold")
    return [question, Row(), *sheet.findings([each])]


def _correction_key(shown: Review) -> dict[str, str]:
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

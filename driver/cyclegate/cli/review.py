"""Commands with which the owner reads what is waiting: review, adjudicate and serve."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from cyclegate.backlog import proposals
from cyclegate.cli import live, sheet, terminal
from cyclegate.cli.arguments import CycleId, Json, OneCycle
from cyclegate.cli.output import aligned, print_json, say, show, tell
from cyclegate.cli.terminal import Row, Screen, full_screen, page
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, CyclegateError, SetupError, gravest
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review import approval, decisions
from cyclegate.review.documents import document, summary, told
from cyclegate.review.review import Review, review
from cyclegate.review.wording import review_document, waits_with
from cyclegate.text import listed, one_line


def review_command(cycle_id: OneCycle = None, as_json: Json = False) -> None:
    """Show a cycle's verdict and its change. With no ID, go through all that waits for you."""
    project = Project.find()
    if cycle_id is not None:
        _show_review(project, cycle_id, as_json)
        return
    ledger = project.log.read()
    waiting = approval.inbox(ledger)
    if as_json:
        print_json({"format": FORMAT, "cycles": [document(status) for status in waiting]})
    elif waiting and terminal.is_interactive():
        _review_inbox(project, waiting)
    else:
        say("\n".join([*_listing(waiting), *_footnotes(ledger)]))


def _show_review(project: Project, cycle_id: str, as_json: bool) -> None:
    shown = review(project, cycle_id)
    if as_json:
        print_json(review_document(shown))
        return
    page(sheet.sheet(shown), sys.stdout)
    if steps := sheet.next_steps(shown):
        say("\nNext: " + "\n  or: ".join(steps))


def _listing(waiting: list[Status]) -> list[str]:
    if not waiting:
        return ["Nothing waits for you."]
    rows = [(each.id, waits_with(each), one_line(each.registration.title)) for each in waiting]
    return [*aligned(rows), f"Next: cyclegate review {waiting[0].id}"]


def _footnotes(ledger: Ledger) -> list[str]:
    notes = ["The loop is paused. Run `cyclegate resume`."] if ledger.paused else []
    if failed := [status.id for status in approval.failed(ledger)]:
        notes.append(f"Failed: {listed(failed)}. See `cyclegate review {failed[0]}`.")
    return notes


def _review_inbox(project: Project, waiting: list[Status]) -> None:

    session = _InboxSession(project)
    try:
        session.visit_all([status.id for status in waiting])
    except KeyboardInterrupt:
        for status in session.decided.values():
            say(told(status))
        raise
    for fault in session.faults:
        tell(fault.message)
    codes = [fault.exit_code for fault in session.faults]
    codes += [_land_if_approved(project, status) for status in session.decided.values()]
    if left := [status.id for status in approval.inbox(project.log.read())]:
        say(f"Still waiting for you: {listed(left)}.")
    for note in _footnotes(project.log.ledger):
        say(note)
    raise typer.Exit(gravest(codes))


def _land_if_approved(project: Project, status: Status) -> int:
    """Land an approved cycle, print its status or the error, and return the exit code."""
    try:
        with live.progress() as progress:
            status = approval.land(project, status.id, progress)
    except CyclegateError as fault:
        tell(fault.message)
        return fault.exit_code
    say(told(status))
    return 0


def adjudicate_command(
    cycle_id: CycleId,
    benign: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Finding N is harmless. Can be repeated.")
    ] = None,
    real: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Finding N is a real problem, and fails its check."),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The reason to record with each ruling.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Rule on the findings that block a cycle. Without flags, list them or ask."""
    project = Project.find()
    if bool(benign or real) != (reason is not None):
        message = "Nothing was ruled: give --reason TEXT together with --benign N or --real N."
        raise BadInput(message, code="usage")
    if reason is not None:
        decisions.rule(project, cycle_id, benign=benign or (), real=real or (), reason=reason)
    status = decisions.release(project, cycle_id)
    if status.unruled and reason is None and not as_json and terminal.is_interactive():
        status = _ask_for_rulings(project, status)
    findings = decisions.occurrences(project, status)
    if as_json:
        print_json(document(status) | {"findings": findings})
        return
    page(sheet.findings(findings), sys.stdout)
    waiting = [each.number for each in findings if each.ruling is None]
    if status.state is State.BLOCKED and waiting:
        rule = f"cyclegate adjudicate {status.id} --benign {waiting[0]} --reason TEXT"
        say(f"{summary(status)}\nNext: {rule}   (or --real {waiting[0]})")
    elif reason is not None:
        say(f"{status.id} has its rulings, and the next run applies them.\nNext: cyclegate run")
    else:
        say(told(status))


def _ask_for_rulings(project: Project, status: Status) -> Status:

    session = _InboxSession(project)
    session.visit_all([status.id])
    if session.faults:
        raise session.faults[0]
    return project.log.read()[status.id]


def serve_command(
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, metavar="N", help="Default: a free one.", show_default=False
        ),
    ] = 0,
    as_json: Json = False,
) -> None:
    """Serve the inbox as a web page, to this machine only, until Ctrl-C."""
    project = Project.find()
    project.log.read()
    try:
        from cyclegate.web.server import serve
    except ModuleNotFoundError as error:
        raise SetupError(
            f"serve can't start: {error.name} isn't installed. "
            "Run `pip install '.[web]'` in a clone of cyclegate."
        ) from None

    def announce(url: str) -> None:
        text = f"The inbox is at {url}\nWhoever has that address can approve. Ctrl-C stops it."
        show(as_json, {"format": FORMAT, "url": url}, text)

    serve(project.repo.root, port, announce)


_NAVIGATION = {"s": "skip", "q": "quit"}


class _Quit(Exception):
    """The owner pressed q."""


class _InboxSession:
    """The inbox at a terminal: one cycle on the screen at a time, and one key per decision."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.decided: dict[str, Status] = {}
        self.faults: list[CyclegateError] = []
        """The errors of cycles that couldn't be shown."""

    def visit_all(self, ids: Sequence[str]) -> None:
        with full_screen() as screen:
            for number, cycle_id in enumerate(ids, 1):
                try:
                    self._visit(screen, cycle_id, f"{number} of {len(ids)}: {cycle_id}")
                except CyclegateError as fault:
                    self.faults.append(fault)
                except _Quit:
                    return

    def _visit(self, screen: Screen, cycle_id: str, title: str) -> None:
        """Ask about one cycle. If the decision is refused, reload the cycle and ask again."""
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
                return self._record(self._approve_or_accept(status))
            if reason := screen.ask("What is wrong?"):
                return self._record(decisions.reject(self._project, status.id, reason))
        return None

    def _approve_or_accept(self, shown: Status) -> Status:
        if shown.draft:
            return approval.approve(self._project, shown.id, shown.draft.digest, wait=False)
        return proposals.accept(self._project, shown.id)

    def _rule(self, screen: Screen, title: str, rows: list[Row], shown: Review) -> None:
        if not shown.status.unruled:
            self._record(decisions.release(self._project, shown.status.id))
        for each in shown.unruled:
            question = Row("", f"Is finding {each.number} benign, or real?", "bold")
            asked = [question, Row(), *sheet.findings([each]), Row(), Row("", "-" * 20), *rows]
            while key := _choose(screen, title, asked, {"b": "benign", "r": "real"}):
                if reason := screen.ask(f"Why is it {'benign' if key == 'b' else 'real'}?"):
                    benign, real = ([each.number], []) if key == "b" else ([], [each.number])
                    self._record(
                        decisions.rule(
                            self._project, shown.status.id, benign=benign, real=real, reason=reason
                        )
                    )
                    break

    def _record(self, status: Status) -> None:
        self.decided[status.id] = status


def _choose(screen: Screen, title: str, rows: list[Row], choices: dict[str, str]) -> str | None:
    """Return the key that was pressed, or None if the owner skips."""
    key = screen.choose(title, rows, choices | _NAVIGATION)
    if key == "q":
        raise _Quit
    return key if key in choices else None

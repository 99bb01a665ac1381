"""Commands with which the owner reads what is waiting: review, adjudicate and serve."""

import sys
from typing import Annotated

import typer

from cyclegate.cli import live, sheet, terminal
from cyclegate.cli.arguments import CycleId, Json, OneCycle, importing_extra
from cyclegate.cli.inbox import Session, summary
from cyclegate.cli.output import print_json, say, show, tell
from cyclegate.cli.status import show_plan
from cyclegate.config.formats import FORMAT
from cyclegate.engine.observer import situation_of
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, CyclegateError, combined_exit_code
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review import approval, decisions, documents, outbox, plans
from cyclegate.review.documents import describe, document
from cyclegate.review.overview import Overview, overview, overview_document
from cyclegate.review.review import review
from cyclegate.review.wording import review_document
from cyclegate.text import listed


def review_command(
    cycle_id: OneCycle = None,
    show_all: Annotated[
        bool, typer.Option("--all", help="List every cycle, however long the inbox is.")
    ] = False,
    as_json: Json = False,
) -> int:
    """Show a cycle's results and diff. With no ID, open the inbox of what is waiting for you."""
    project = Project.find()
    ledger = project.log.read()
    if cycle_id is not None and (name := ledger.plan_called(cycle_id)):
        show_plan(project, name, as_json)
        return 0
    if cycle_id is not None:
        _show_review(project, cycle_id, as_json)
        return 0
    if as_json:
        current = [plans.document(ledger, name) for name in plans.current(ledger)]
        print_json(overview_document(overview(project, show_all=show_all)) | {"plans": current})
        return 0
    exit_code = 0
    if ledger.open and terminal.is_interactive():
        exit_code = _review_inbox(project, show_all=show_all)
    else:
        _show_summary(overview(project, show_all=show_all))
    if project.log.ledger.paused:
        say(documents.PAUSED)
    return exit_code


def _show_summary(listing: Overview) -> None:
    terminal.page(summary(listing), sys.stdout)
    if listing.policy_fault:
        say("\nNext: cyclegate doctor")
    elif listing.waiting:
        say(f"\nNext: cyclegate review {listing.waiting[0].status.id}")


def _show_review(project: Project, cycle_id: str, as_json: bool) -> None:
    shown = review(project, cycle_id)
    if as_json:
        print_json(review_document(shown))
        return
    terminal.page(sheet.sheet(shown, colours=sys.stdout.isatty()), sys.stdout)
    if steps := sheet.next_steps(shown):
        say("\nNext: " + "\n  or: ".join(steps))


def _review_inbox(project: Project, *, show_all: bool) -> int:
    """Let the owner decide, then land what they approved. Returns the exit code."""
    session = Session(project)
    try:
        session.browse(show_all=show_all)
    except KeyboardInterrupt:
        for status in session.decided.values():
            say(describe(project, status))
        raise
    for error in session.errors:
        tell(error.message)
    codes = [error.exit_code for error in session.errors]
    codes += [_land_if_approved(project, status) for status in session.decided.values()]
    if left := [entry.status.id for entry in overview(project).waiting]:
        say(f"Still waiting for you: {listed(left)}.")
    return combined_exit_code(codes)


def _land_if_approved(project: Project, status: Status) -> int:
    """Land an approved cycle, print its status or the error, and return the exit code."""
    try:
        with live.progress() as progress:
            status = approval.land(project, status.id, progress)
    except CyclegateError as error:
        tell(error.message)
        return error.exit_code
    request = outbox.pending(project, status)
    say(outbox.reminder(request) if request else describe(project, status))
    return 0


def adjudicate_command(
    cycle_id: CycleId,
    benign: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Finding N is harmless. Repeatable.")
    ] = None,
    real: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N", help="Finding N is a real problem, and fails its check. Repeatable."
        ),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The reason to record with each ruling.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Rule on the findings that block a cycle. Without flags, list them or ask."""
    project = Project.find()
    if bool(benign or real) != (reason is not None):
        message = "No ruling was recorded. Give --reason TEXT together with --benign N or --real N."
        raise BadInput(message, code="usage")
    if reason is not None:
        decisions.rule(project, cycle_id, benign=benign or (), real=real or (), reason=reason)
    status = decisions.unblock(project, cycle_id)
    if status.decision.unruled and reason is None and not as_json and terminal.is_interactive():
        Session(project).visit(status.id)
        status = project.log.read()[status.id]
    findings = decisions.occurrences(project, status)
    if as_json:
        print_json(document(status) | {"findings": findings})
        return
    terminal.page(sheet.findings(findings), sys.stdout)
    waiting = [each.number for each in findings if each.ruling is None]
    if status.state is State.BLOCKED and waiting:
        rule = f"cyclegate adjudicate {status.id} --benign {waiting[0]} --reason TEXT"
        say(f"{situation_of(project, status).text}\nNext: {rule}   (or --real {waiting[0]})")
        return
    if reason is not None:
        say("The rulings are recorded, and the next run applies them.")
    say(describe(project, status))


def serve_command(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="Default: any free port.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Serve the inbox as a web page, to this machine only, until Ctrl-C."""
    project = Project.find()
    project.log.read()  # Report a damaged log now, and not on the first page.
    with importing_extra("serve", extra="web"):
        from cyclegate.web.server import serve

    def announce(url: str) -> None:
        text = f"The inbox is at {url}\nWhoever has that address can approve. Ctrl-C stops it."
        show(as_json, {"format": FORMAT, "url": url}, text)

    serve(project.repo.root, port or 0, announce)

import sys

import typer

from cyclegate.cli import live, screen, sheet
from cyclegate.cli.arguments import OneCycle
from cyclegate.cli.output import Json, aligned, print_json, say, tell
from cyclegate.cli.pager import page
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError, gravest
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.status import Status
from cyclegate.review import approval
from cyclegate.review.documents import document, told
from cyclegate.review.review import review
from cyclegate.review.wording import review_document, waits_with
from cyclegate.text import listed, one_line


def command(cycle_id: OneCycle = None, as_json: Json = False) -> None:
    """Show a cycle's verdict and its change. With no ID, go through all that waits for you."""
    project = Project.find()
    if cycle_id is not None:
        _show(project, cycle_id, as_json)
        return
    ledger = project.log.read()
    waiting = approval.inbox(ledger)
    if as_json:
        print_json({"format": FORMAT, "cycles": [document(status) for status in waiting]})
    elif waiting and screen.is_available():
        _walk(project, waiting)
    else:
        say("\n".join([*_listing(waiting), *_footnotes(ledger)]))


def _show(project: Project, cycle_id: str, as_json: bool) -> None:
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


def _walk(project: Project, waiting: list[Status]) -> None:
    from cyclegate.cli.walk import Walk

    walk = Walk(project)
    try:
        walk.through([status.id for status in waiting])
    except KeyboardInterrupt:
        for status in walk.decided.values():
            say(told(status))
        raise
    for fault in walk.faults:
        tell(fault.message)
    codes = [fault.exit_code for fault in walk.faults]
    codes += [_finish(project, status) for status in walk.decided.values()]
    if left := [status.id for status in approval.inbox(project.log.read())]:
        say(f"Still waiting for you: {listed(left)}.")
    for note in _footnotes(project.log.ledger):
        say(note)
    raise typer.Exit(gravest(codes))


def _finish(project: Project, status: Status) -> int:
    """Land it if it was approved, and say where it stands. One refusal stops no other landing."""
    try:
        with live.progress() as progress:
            status = approval.land(project, status.id, progress)
    except CyclegateError as fault:
        tell(fault.message)
        return fault.exit_code
    say(told(status))
    return 0

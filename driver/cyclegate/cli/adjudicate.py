import sys
from typing import Annotated

import typer

from cyclegate.cli import screen, sheet
from cyclegate.cli.arguments import CycleId
from cyclegate.cli.output import Json, print_json, say
from cyclegate.cli.pager import page
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review import decisions
from cyclegate.review.documents import document, summary, told


def command(
    cycle_id: CycleId,
    benign: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Finding N is no fault. Repeat for more.")
    ] = None,
    real: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Finding N is a fault, and fails its check."),
    ] = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why. It is kept with each ruling.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Rule on the findings that block a cycle. With no flag, list them, and at a terminal ask."""
    project = Project.find()
    if bool(benign or real) != (reason is not None):
        message = "Nothing was ruled: give --reason TEXT together with --benign N or --real N."
        raise BadInput(message, code="usage")
    if reason is not None:
        decisions.rule(project, cycle_id, benign=benign or (), real=real or (), reason=reason)
    status = decisions.release(project, cycle_id)
    if status.unruled and reason is None and not as_json and screen.is_available():
        status = _ask(project, status)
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


def _ask(project: Project, status: Status) -> Status:
    from cyclegate.cli.walk import Walk

    walk = Walk(project)
    walk.through([status.id])
    if walk.faults:
        raise walk.faults[0]
    return project.log.read()[status.id]

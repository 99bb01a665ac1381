"""`cyclegate run`: one tick of the loop."""

from collections.abc import Sequence
from typing import Annotated

import typer

from cyclegate.cli import live
from cyclegate.cli.arguments import Jobs, Json
from cyclegate.cli.group import SETTINGS, QuickCommand
from cyclegate.cli.output import print_json, say, tell
from cyclegate.config.formats import FORMAT
from cyclegate.engine import writer
from cyclegate.engine.project import Project
from cyclegate.errors import combined_exit_code
from cyclegate.review import plans
from cyclegate.review.documents import describe, document, fault_document
from cyclegate.schedule import loop, notices

app = typer.Typer(**SETTINGS)


@app.command(cls=QuickCommand)
def run_command(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID", help="Run only these cycles, ignoring any back-off."),
    ] = None,
    jobs: Jobs = 1,
    as_json: Json = False,
) -> int:
    """Advance every cycle as far as it can go, and land the approved drafts."""
    project = Project.find()
    ids = [cycle_id for name in ids or () for cycle_id in _cycles_called(project, name)]
    start = project.log.ledger.seq
    unsent = notices.read_sent(project).fault
    if writer.take_over(project):
        _take_requests(project)
    with live.progress() as progress:
        driven = loop.run(project, ids, jobs=jobs, progress=progress)
    ledger = project.log.ledger
    changed = [each.status for each in driven if each.status != each.before or each.exit_code == 3]
    named = (ledger.latest_instance.get(ledger[name].id, name) for name in dict.fromkeys(ids))
    statuses = [ledger[name] for name in named] if ids else changed
    faults = [(each.status.id, each.fault) for each in driven if each.fault]
    if as_json:
        documents = [document(status) for status in statuses]
        answer = documents[0] if len(set(ids)) == 1 else {"format": FORMAT, "cycles": documents}
        if faults:
            answer["error"] = fault_document(faults[0][1])
        print_json(answer)
    else:
        for status in statuses:
            say(describe(project, status))
        for name, plan in ledger.plans.items():
            if plan.trial and plan.trial.seq > start:
                say(plans.summary(ledger, name))
    for cycle_id, fault in faults:
        tell(f"{cycle_id} couldn't be advanced. {fault.message}")
    if (fault_now := notices.read_sent(project).fault) not in (None, unsent):
        tell(f"A notification wasn't sent, and each run will try again. {fault_now}")
    if ledger.paused and ids:
        tell("The loop is paused. Run `cyclegate resume`.")
    return combined_exit_code(each.exit_code for each in driven)


def _cycles_called(project: Project, typed: str) -> Sequence[str]:
    """Return the ids that an argument names: a plan's steps, or else the argument itself."""
    ledger = project.log.ledger
    name = ledger.plan_called(typed)
    return ledger.plans[name].plan.steps if name else [typed]


def _take_requests(project: Project) -> None:
    """Take the requests that `sync` fetched before this clone was the writer."""
    from cyclegate.review import intake  # It would slow down an idle tick.

    for outcome in intake.receive(project):
        if outcome.message:
            tell(outcome.message)

"""`cyclegate run`: one tick of the loop."""

from collections.abc import Sequence
from typing import Annotated

import typer

from cyclegate.cli import live
from cyclegate.cli.arguments import Jobs, Json
from cyclegate.cli.group import SETTINGS, QuickCommand
from cyclegate.cli.output import tell
from cyclegate.engine.project import Project
from cyclegate.errors import combined_exit_code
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
    if project.log.is_followed():
        _take_over(project)
    with live.progress() as progress:
        driven = loop.run(project, ids, jobs=jobs, progress=progress)
    ledger = project.log.ledger
    if as_json or ids or driven or ledger.seq != start:
        from cyclegate.cli import reporting  # An idle tick has nothing to report.

        reporting.show_tick(project, driven, ids, since=start, as_json=as_json)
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


def _take_over(project: Project) -> None:
    """Become the log's writer, and take the requests that `sync` has fetched so far."""
    # These would slow down an idle tick.
    from cyclegate.engine import writer
    from cyclegate.review import intake

    if not writer.take_over(project):
        return
    for outcome in intake.receive(project):
        if outcome.message:
            tell(outcome.message)

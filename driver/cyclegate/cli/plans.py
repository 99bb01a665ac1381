"""`cyclegate plan`: from a goal to the cycles that reach it."""

import os
from pathlib import Path
from typing import Annotated

import typer

from cyclegate.backlog import plans
from cyclegate.backlog.cautions import cautions
from cyclegate.backlog.reading.paths import is_sentence
from cyclegate.cli.arguments import Branch, Json
from cyclegate.cli.output import aligned, show, tell
from cyclegate.config import limits
from cyclegate.engine.project import Project
from cyclegate.files import read_text
from cyclegate.lifecycle.situation import situation
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review import plans as shown
from cyclegate.review.documents import document
from cyclegate.text import counted, listed, one_line


def plan_command(
    goal: Annotated[
        str, typer.Argument(metavar="GOAL", help="A sentence in quotes, or a file that has one.")
    ],
    name: Annotated[
        str | None,
        typer.Option("--id", metavar="NAME", help="Call the steps NAME-ID. Default: from GOAL."),
    ] = None,
    accept: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="A test of the whole plan, which must fail now."),
    ] = None,
    branch: Branch = None,
    as_json: Json = False,
) -> None:
    """Have the agent split a job into steps, and make a cycle of each."""
    if os.path.lexists(goal) or not is_sentence(goal):
        goal = read_text(Path(goal), limits.BUG_REPORT_BYTES)
    project = Project.find()
    name = plans.plan(project, goal, name, accept, branch)
    ledger = project.log.ledger
    plan = ledger.plans[name].plan
    steps = [ledger[step] for step in plan.steps]
    if plan.files:
        tell(f"Frozen for --accept: {listed([file.path for file in plan.files])}.")
    for warning in cautions(project, steps[0]):
        tell(warning)
    lines = [*aligned([_row(step) for step in steps])]
    lines.append(f"Planned {counted(len(steps), 'step')}. Spent: {shown.cost(ledger, name)}.")
    proposed = [step for step in steps if step.state is State.PROPOSED]
    lines += [situation(step).text for step in proposed]
    lines.append(f"Next: cyclegate review {proposed[0].id}" if proposed else "Next: cyclegate run")
    answer = shown.document(ledger, name) | {"cycles": [document(step) for step in steps]}
    show(as_json, answer, "\n".join(lines))


def _row(step: Status) -> tuple[str, ...]:
    registration = step.registration
    kind = "refactor" if registration.is_refactor else "change"
    on = f", on {registration.on}" if registration.on else ""
    return step.id, kind + on, one_line(registration.title)

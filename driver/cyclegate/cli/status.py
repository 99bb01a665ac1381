"""`cyclegate status`: an overview of the cycles and the loop, or one cycle in detail."""

import time
from datetime import UTC, datetime

import typer

from cyclegate.cli.arguments import Json, OneCycle
from cyclegate.cli.group import SETTINGS, QuickCommand
from cyclegate.cli.output import aligned, print_json, say, show, tell
from cyclegate.config.durations import spoken
from cyclegate.config.formats import FORMAT
from cyclegate.engine import writer
from cyclegate.engine.observer import Observer, situation_of
from cyclegate.engine.project import Project
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.recurrence import is_template, period_of
from cyclegate.lifecycle.situation import Situation
from cyclegate.lifecycle.spending import Total, dollars, runs, total
from cyclegate.lifecycle.status import Status
from cyclegate.review import plans, upstream
from cyclegate.review.documents import PAUSED, combined_cost, describe, document, situation_document
from cyclegate.schedule import heartbeat, notices
from cyclegate.schedule.heartbeat import Heartbeat
from cyclegate.text import counted, listed, one_line

_RECENT = 5

app = typer.Typer(**SETTINGS)


@app.command(cls=QuickCommand)
def status_command(cycle_id: OneCycle = None, as_json: Json = False) -> None:
    """Show the state of every cycle, or of one in detail."""
    project = Project.find()
    ledger = project.log.read()
    in_use: set[str | None] = {status.branch for status in ledger.unfinished()}
    branches = in_use or {project.repo.current_branch()}
    for warning in upstream.behind(project, filter(None, branches)):
        tell(warning)
    if fork := writer.fork_warning(project):
        tell(fork)
    if cycle_id is not None and (name := ledger.plan_called(cycle_id)):
        show_plan(project, name, as_json)
        return
    if cycle_id is not None:
        _show_one(project, ledger[cycle_id], as_json)
        return
    beat, unsent = heartbeat.read(project), notices.read_sent(project).fault
    today = _spent_on(ledger, datetime.now(UTC).date().isoformat())
    queue = _queue(ledger)
    if as_json:
        statuses = sorted(ledger.everything(), key=lambda status: status.opened)
        observer = Observer(project)
        cycles = [
            document(each) | situation_document(observer.situation(each)) for each in statuses
        ]
        print_json(
            {
                "format": FORMAT,
                "paused": bool(ledger.paused),
                "loop": _loop_document(beat),
                "forked": bool(fork),
                "notify_error": unsent,
                "spending_today": today,
                "queue": queue,
                "plans": [plans.document(ledger, name) for name in ledger.plans],
                "cycles": cycles,
            }
        )
        return
    footer = [
        *(plans.summary(ledger, name) for name in plans.current(ledger)),
        f"Queued to land, in this order: {listed(queue, len(queue))}." if queue else "",
        f"Agents today: {today}." if today.runs else "",
        f"A notification wasn't sent. {unsent}" if unsent else "",
        _loop_sentence(beat),
    ]
    say("\n".join([_overview(project), *filter(None, footer)]))


def show_plan(project: Project, name: str, as_json: bool) -> None:
    ledger = project.log.ledger
    steps = [step for step in map(ledger.get, ledger.plans[name].plan.steps) if step]
    lines = [
        *_table(project, steps),
        plans.summary(ledger, name),
        f"Spent: {plans.cost(ledger, name)}.",
    ]
    answer = plans.document(ledger, name) | {"cycles": [document(step) for step in steps]}
    show(as_json, answer, "\n".join(lines))


def _queue(ledger: Ledger) -> list[str]:
    return [status.id for status in ledger.queue()]


def _spent_on(ledger: Ledger, day: str) -> Total:
    """Add up the cost of the agent runs that started on a day."""
    statuses = [ledger[name] for name, last in ledger.last_spent.items() if last >= day]
    every_run = (run for status in statuses for run in runs(status.spending))
    return combined_cost(run for run in every_run if run.allowance and run.allowance.day == day)


def _loop_document(beat: Heartbeat) -> dict[str, object]:
    last = beat.last and datetime.fromtimestamp(int(beat.last), UTC)
    return {"last_run": last, "running": beat.running, "every": beat.every, "stopped": beat.stopped}


def _loop_sentence(beat: Heartbeat) -> str:
    if beat.running:
        return "The loop is running now."
    ran = f"last ran {spoken(max(0, time.time() - beat.last))} ago" if beat.last else "hasn't run"
    if beat.every:
        ran += f", and is scheduled every {period_of(beat.every)}"
    if beat.stopped:
        return f"The loop has stopped: it {ran}. See `cyclegate schedule`, or run `cyclegate run`."
    return f"The loop {ran}." if beat.last or beat.every else ""


def _show_one(project: Project, status: Status, as_json: bool) -> None:
    from cyclegate.sandbox.runner import guarantees  # The overview doesn't load the sandbox.

    ledger, text = project.log.ledger, describe(project, status)
    enforced, latest = (
        guarantees(status.candidates.sandbox or ""),
        ledger.latest_instance.get(status.id),
    )
    queue = _queue(ledger)
    facts = {
        "title": status.registration.title,
        "branch": status.branch,
        "queue": f"{queue.index(status.id) + 1} of {len(queue)}" if status.id in queue else None,
        "latest": latest and f"{latest} ({situation_of(project, ledger[latest]).label})",
        "attempts": None if is_template(status) else str(status.attempts.used),
        "sandbox": f"{status.candidates.sandbox}. {enforced}"
        if enforced
        else status.candidates.sandbox,
        "draft": status.draft.commit if status.draft else None,
        "digest": status.draft.digest if status.draft else None,
    }
    lines = [f"  {name:<9}{one_line(value)}" for name, value in facts.items() if value]
    more = situation_document(situation_of(project, status))
    more |= {"sandbox_guarantees": enforced, "latest_instance": latest}
    show(as_json, document(status) | more, "\n".join([text, "", *lines]))


def _overview(project: Project) -> str:
    ledger = project.log.ledger
    shown = dict.fromkeys([*ledger.unmerged, *list(ledger.finished)[-_RECENT:]])
    recent = [ledger[cycle_id] for cycle_id in shown]
    statuses = [*recent, *ledger.unfinished()]
    lines = [PAUSED] if ledger.paused else []
    if not statuses:
        return "\n".join([*lines, "No cycle is registered. See `cyclegate register --help`."])
    lines += _table(project, statuses)
    if earlier := len(ledger.finished) - len(recent):
        lines.append(f"And {counted(earlier, 'earlier cycle')}: see `cyclegate log`.")
    return "\n".join(lines)


def _table(project: Project, statuses: list[Status]) -> list[str]:
    heading = ("CYCLE", "STATE", "ATTEMPTS", "COST", "WHY", "TITLE")
    observer = Observer(project)
    rows = [_row(status, observer.situation(status)) for status in statuses]
    columns = [column for column in zip(heading, *rows, strict=True) if any(column[1:])]
    return list(aligned(list(zip(*columns, strict=True))))


def _row(status: Status, situation: Situation) -> tuple[str, ...]:
    cost = ""
    if status.spending:
        usd = total(status.spending).usd
        cost = "unknown" if usd is None else dollars(usd)
    title = one_line(status.registration.title)
    return status.id, situation.label, str(status.attempts.used), cost, situation.why, title

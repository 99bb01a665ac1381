"""Commands for running unattended: sync, schedule and worker."""

from pathlib import Path
from typing import Annotated

import typer

from cyclegate.cli.arguments import Json, parsing, require_at_most_one
from cyclegate.cli.output import show, tell
from cyclegate.config import durations
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.forge.sync import sync as sync_with_forge
from cyclegate.review.documents import document, fault_document
from cyclegate.schedule import schedulers
from cyclegate.text import counted


def sync_command(
    push: Annotated[
        bool, typer.Option("--push", help="Also push approved branches, and open pull requests.")
    ] = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", help="Print nothing if nothing changed.")
    ] = False,
    as_json: Json = False,
) -> int:
    """Fetch from the forge, and update the state of each pull request."""
    project = Project.find()
    before = project.log.read().seq
    report = sync_with_forge(project, push=push)
    changed = [status for status in project.log.read().everything() if status.seq > before]
    answer = {
        "format": FORMAT,
        "done": report.done,
        "warnings": report.warnings,
        "faults": [fault_document(error) for error in report.faults],
        "cycles": [document(status) for status in changed],
    }
    no_news = "" if report.faults or quiet else "Up to date."
    show(as_json, answer, "\n".join(report.done) or no_news)
    for text in (*report.warnings, *(error.message for error in report.faults)):
        tell(text)
    return report.exit_code


def schedule_command(
    every: Annotated[str, typer.Option(metavar="TIME", help="How often the loop runs.")] = "5m",
    systemd: Annotated[
        bool, typer.Option("--systemd", help="Use a systemd user timer instead of cron.")
    ] = False,
    launchd: Annotated[
        bool, typer.Option("--launchd", help="Use a launchd agent, the default on macOS.")
    ] = False,
    cron: Annotated[bool, typer.Option("--cron", help="Use cron, the default elsewhere.")] = False,
    env_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="NAME='value' lines, read before each run."),
    ] = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="Run `sync` before each run, and `sync --push` after.")
    ] = False,
    install: Annotated[
        bool, typer.Option("--install", help="Install or update the schedule.")
    ] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the schedule.")] = False,
    as_json: Json = False,
) -> None:
    """Print the entry that has cron, systemd or launchd run the loop here, or install it."""
    require_at_most_one(install=install, remove=remove)
    require_at_most_one(cron=cron, systemd=systemd, launchd=launchd)
    project = Project.find()
    scheduler = schedulers.choose(cron=cron, systemd=systemd, launchd=launchd)
    what = scheduler.value
    if remove:
        changed = schedulers.remove(project, scheduler)
        text = f"The {what} is removed." if changed else f"This repository has no {what}."
        show(as_json, {"format": FORMAT, "changed": changed}, text)
        return
    with parsing("--every"):
        seconds = durations.seconds(every)
    tick = schedulers.tick(project, seconds, env_file, sync=sync)
    variables = schedulers.passed_variables(project)
    entry = schedulers.entry(tick, scheduler)
    changed = install and schedulers.install(project, tick, scheduler)
    key = "crontab" if isinstance(entry, str) else "units"
    answer = {"format": FORMAT, key: entry, "variables": variables, "changed": changed}
    done = f"The {what} is installed, and runs every {every}.\nNext: cyclegate status"
    show(as_json, answer, done if install else _format_schedule(entry))
    if variables and not env_file:
        tell(
            f"The loop won't have {', '.join(variables)}: no secret is written to a schedule. "
            "Put them in a file that only you can read, as NAME='value', and add --env-file FILE."
        )
    if install and systemd:
        tell("To keep it running while you are logged out, run `loginctl enable-linger`.")


def _format_schedule(entry: str | dict[str, str]) -> str:
    if isinstance(entry, str):
        return entry
    if len(entry) == 1:  # A heading would spoil the XML.
        return "".join(entry.values()).rstrip()
    return "\n".join(f"# {name}\n{text}" for name, text in entry.items()).rstrip()


def worker_command(as_json: Json = False) -> None:
    """Run gates, controls and mutants for another machine, one at a time, until stopped."""
    from cyclegate.workers.server import Worker  # It loads Celery.

    worker = Worker(tell)
    try:
        worker.serve()
    except (KeyboardInterrupt, SystemExit):
        answer = {"format": FORMAT, "worker": worker.name, "jobs": worker.jobs}
        show(as_json, answer, f"The worker has stopped, after {counted(worker.jobs, 'job')}.")

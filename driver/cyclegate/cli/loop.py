"""Commands that operate the loop: run, status, pause, resume, logs, schedule and worker."""

import codecs
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from cyclegate.cli.arguments import CycleId, Jobs, Json, OneCycle
from cyclegate.cli.output import print_json, show, tell
from cyclegate.cli.run import run
from cyclegate.cli.status import print_status
from cyclegate.config import durations, limits
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from cyclegate.lifecycle.states import State
from cyclegate.locks import Busy
from cyclegate.review.decisions import set_paused
from cyclegate.schedule import schedulers, timers
from cyclegate.text import counted, safe_output
from cyclegate.workspace.outputs import Outputs, label_of


def run_command(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="Run only these cycles, now.", show_default=False),
    ] = None,
    jobs: Jobs = 1,
    as_json: Json = False,
) -> int:
    """Take every cycle as far as it can go, and land what the owner has approved."""
    return run(ids or (), jobs=jobs, as_json=as_json)


def status_command(cycle_id: OneCycle = None, as_json: Json = False) -> None:
    """Show where every cycle stands, or one in detail."""
    print_status(cycle_id, as_json=as_json)


def pause_command(
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The reason to record in the log.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Pause the loop once its current steps finish. You can still approve."""
    set_paused(Project.find(), True, reason)
    text = "The loop is paused.\nNext: cyclegate resume"
    show(as_json, {"format": FORMAT, "paused": True}, text)


def resume_command(as_json: Json = False) -> None:
    """Resume a paused loop."""
    set_paused(Project.find(), False)
    show(as_json, {"format": FORMAT, "paused": False}, "The loop resumes at the next run.")


def logs_command(
    cycle_id: CycleId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing while the cycle runs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print the output of a cycle's commands, oldest first."""
    project = Project.find()
    cycle_id = project.log.read()[cycle_id].id
    outputs, printer = Outputs(project.repo, cycle_id), _OutputPrinter()
    while follow and _is_being_driven(project, cycle_id):
        if not as_json:
            printer.print_new(outputs.files())
        time.sleep(0.2)
    files = outputs.files()
    if as_json:
        runs = [
            {"name": label_of(file), "output": file.read_bytes().decode(errors="replace")}
            for file in files
        ]
        print_json({"format": FORMAT, "id": cycle_id, "logs": runs})
    elif files:
        printer.print_new(files)
    else:
        tell(f"{cycle_id} has no output: nothing has run, or the state folder was cleared.")


def _is_being_driven(project: Project, cycle_id: str) -> bool:
    if project.log.read()[cycle_id].state in (State.LANDED, State.WITHDRAWN):
        return False
    try:
        with project.driving(cycle_id):
            return False
    except Busy:
        return True


class _OutputPrinter:
    """Prints what has been added to a cycle's output files since the last call."""

    def __init__(self) -> None:
        self._printed: dict[Path, int] = {}
        self._current: Path | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def print_new(self, files: list[Path]) -> None:
        for path in files:
            try:
                with path.open("rb") as file:
                    file.seek(self._printed.get(path, 0))
                    data = file.read(limits.OUTPUT_BYTES)
            except FileNotFoundError:
                continue
            if path != self._current and (data or path not in self._printed):
                gap = "\n" if self._current else ""
                print(f"{gap}==> {label_of(path)} <==")
                self._current = path
            self._printed[path] = self._printed.get(path, 0) + len(data)
            sys.stdout.write(safe_output(self._decoder.decode(data)))
        sys.stdout.flush()


def schedule_command(
    every: Annotated[str, typer.Option(metavar="TIME", help="How often the loop runs.")] = "5m",
    systemd: Annotated[
        bool, typer.Option("--systemd", help="Use a systemd user timer instead of cron.")
    ] = False,
    env_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="NAME='value' lines, read before each tick."),
    ] = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="Run `sync` before each tick, and `sync --push` after.")
    ] = False,
    install: Annotated[
        bool, typer.Option("--install", help="Install or update the schedule.")
    ] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the schedule.")] = False,
    as_json: Json = False,
) -> None:
    """Print the crontab line or the systemd timer that runs the loop here, or install it."""
    if install and remove:
        raise BadInput("Give only one of --install and --remove.", code="usage")
    project = Project.find()
    what = "systemd timer" if systemd else "crontab line"
    if remove:
        changed = schedulers.remove(project, systemd=systemd)
        text = f"The {what} is removed." if changed else f"This repository has no {what}."
        show(as_json, {"format": FORMAT, "changed": changed}, text)
        return
    tick = schedulers.tick(project, _seconds(every), env_file, sync=sync)
    variables = schedulers.passed_variables(project)
    entry = timers.units(tick) if systemd else timers.crontab_line(tick)
    changed = install and schedulers.install(project, tick, systemd=systemd)
    key = "units" if systemd else "crontab"
    answer = {"format": FORMAT, key: entry, "variables": variables, "changed": changed}
    done = f"The {what} is installed, and ticks every {every}.\nNext: cyclegate status"
    show(as_json, answer, done if install else _format_schedule(entry))
    if variables and not env_file:
        tell(
            f"The loop won't have {', '.join(variables)}: no secret is written to a schedule. "
            "Put them in a file that only you can read, as NAME='value', and add --env-file FILE."
        )
    if install and systemd:
        tell("To keep it ticking while you are logged out, run `loginctl enable-linger`.")


def _seconds(every: str) -> float:
    try:
        return durations.seconds(every)
    except ValueError as error:
        raise BadInput(f"--every: {error}.") from None


def _format_schedule(entry: str | dict[str, str]) -> str:
    if isinstance(entry, str):
        return entry
    return "\n".join(f"# {name}\n{text}" for name, text in entry.items()).rstrip()


def worker_command(as_json: Json = False) -> None:
    """Run a driver's gates, controls and mutants on this machine, one at a time, until stopped."""
    from cyclegate.workers.server import Worker

    worker = Worker(tell)
    try:
        worker.serve()
    except (KeyboardInterrupt, SystemExit):
        document = {"format": FORMAT, "worker": worker.name, "jobs": worker.jobs}
        show(as_json, document, f"The worker has stopped, after {counted(worker.jobs, 'job')}.")

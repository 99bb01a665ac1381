from pathlib import Path
from typing import Annotated

import typer

from cyclegate.cli.output import Json, show, tell
from cyclegate.config import durations
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from cyclegate.schedule import schedulers, timers


def command(
    every: Annotated[str, typer.Option(metavar="TIME", help="How often the loop ticks.")] = "5m",
    systemd: Annotated[
        bool, typer.Option("--systemd", help="A user timer, in place of a crontab line.")
    ] = False,
    env_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="NAME='value' lines, read before each tick."),
    ] = None,
    install: Annotated[bool, typer.Option("--install", help="Install or update it.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take it out again.")] = False,
    as_json: Json = False,
) -> None:
    """Print the crontab line or the systemd timer that runs the loop here, or install it."""
    if install and remove:
        raise BadInput("--install and --remove undo each other. Give one.", code="usage")
    project = Project.find()
    what = "systemd timer" if systemd else "crontab line"
    if remove:
        changed = schedulers.remove(project, systemd=systemd)
        text = f"The {what} is removed." if changed else f"This repository has no {what}."
        show(as_json, {"format": FORMAT, "changed": changed}, text)
        return
    tick = schedulers.tick(project, _seconds(every), env_file)
    variables = schedulers.passed_variables(project)
    entry = timers.units(tick) if systemd else timers.crontab_line(tick)
    changed = install and schedulers.install(project, tick, systemd=systemd)
    key = "units" if systemd else "crontab"
    answer = {"format": FORMAT, key: entry, "variables": variables, "changed": changed}
    done = f"The {what} is installed, and ticks every {every}.\nNext: cyclegate status"
    show(as_json, answer, done if install else _printed(entry))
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


def _printed(entry: str | dict[str, str]) -> str:
    if isinstance(entry, str):
        return entry
    return "\n".join(f"# {name}\n{text}" for name, text in entry.items()).rstrip()

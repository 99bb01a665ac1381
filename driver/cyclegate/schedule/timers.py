"""Formats a scheduled run for cron, systemd or launchd, with the escaping that each needs."""

import plistlib
import re
import shlex
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cyclegate.errors import BadInput
from cyclegate.lifecycle.recurrence import period_of
from cyclegate.text import one_line

CRON_COMMAND_BYTES = 998
"""Debian's cron refuses a longer command, and others cut it short."""

_SERVICE = """\
[Unit]
Description=One tick of cyclegate

[Service]
Type=oneshot
ExecStart=/bin/sh -c "{script}"
# The driver ends its own commands, and a slow notification may outlive it.
KillMode=process
"""
_TIMER = """\
[Unit]
Description=The loop of cyclegate

[Timer]
OnCalendar={calendar}
Persistent=true

[Install]
WantedBy=timers.target
"""


class Tick(NamedTuple):
    """The command that a scheduler runs, with its period and its environment."""

    name: str
    """Identifies this repository's entry among any others."""
    every: float
    argv: tuple[str, ...]
    env: Mapping[str, str]
    env_file: str | None = None
    sync: bool = False
    """Whether to run `sync` before the command, and `sync --push` after it."""


def crontab_line(tick: Tick) -> str:
    command = f"{_script(tick, _quote_for_cron)} {_marker(tick.name)}"
    if len(command.encode()) > CRON_COMMAND_BYTES:
        raise BadInput(
            f"The line is too long for cron, whose limit is {CRON_COMMAND_BYTES} bytes. "
            "Run this again with a shorter PATH, or with --systemd."
        )
    return f"{_calendar(tick.every)[0]} {command}"


def replace_line(crontab: bytes, name: str, line: str | None) -> bytes:
    """Return the crontab with this entry added, replaced in place or, for None, removed."""
    lines = crontab.removesuffix(b"\n").split(b"\n") if crontab else []
    ours = [n for n, each in enumerate(lines) if each.rstrip().endswith(_marker(name).encode())]
    if not ours and line is None:
        return crontab
    lines = [each for n, each in enumerate(lines) if n not in ours]
    if line is not None:
        lines.insert(ours[0] if ours else len(lines), line.encode())
    return b"".join(each + b"\n" for each in lines)


def units(tick: Tick) -> dict[str, str]:
    script = _script(tick, shlex.quote)
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$")):
        script = script.replace(special, escaped)
    service, timer = unit_names(tick.name)
    return {
        service: _SERVICE.format(script=script),
        timer: _TIMER.format(calendar=_calendar(tick.every)[1]),
    }


def launch_agent(tick: Tick) -> dict[str, str]:
    """Return a launchd agent, by its file's name."""
    _calendar(tick.every)  # This refuses the periods that the other schedulers do.
    minutes = int(tick.every // 60)
    # Unlike StartInterval, a calendar makes up for a tick that fell while the Mac was asleep.
    times = [{"Minute": minute} for minute in range(0, 60, minutes)]
    if minutes >= 60:
        times = [{"Hour": hour, "Minute": 0} for hour in range(0, 24, minutes // 60)]
    agent = {
        "Label": tick.name,
        "ProgramArguments": ["/bin/sh", "-c", _script(tick, shlex.quote)],
        "StartCalendarInterval": times,
        "AbandonProcessGroup": True,  # A slow notification may outlive the driver.
        "StandardOutPath": f"{tick.env['CYCLEGATE_HOME']}/{tick.name}.log",
        "StandardErrorPath": f"{tick.env['CYCLEGATE_HOME']}/{tick.name}.log",
    }
    return {f"{tick.name}.plist": plistlib.dumps(agent).decode()}


def unit_names(name: str) -> tuple[str, str]:
    return f"{name}.service", f"{name}.timer"


def _marker(name: str) -> str:
    return f"# {name}"


def _calendar(every: float) -> tuple[str, str]:
    """Return a period in cron's syntax and in systemd's."""
    minutes, hours = int(every // 60), int(every // 3600)
    if every == hours * 3600 and 24 % hours == 0:
        return ("0 0 * * *", "daily") if hours == 24 else (f"0 */{hours} * * *", f"0/{hours}:00")
    if every == minutes * 60 and 60 % minutes == 0:
        return f"*/{minutes} * * * *", f"*:0/{minutes}"
    raise BadInput(
        f"--every: {period_of(every)} can't be scheduled at even intervals. "
        "Give minutes that divide an hour, or hours that divide a day: 5m, 30m, 2h, 1d."
    )


def _script(tick: Tick, quote: Callable[[str], str]) -> str:
    for word in (*tick.argv, *tick.env.values(), tick.env_file or ""):
        if one_line(word) != word:
            raise BadInput(
                f"A schedule can't contain {one_line(word)}: it has a line break, a control "
                "character or a byte that isn't UTF-8. Use another path."
            )
    source = [f"set -a; . {quote(tick.env_file)};"] if tick.env_file else []
    variables = [f"{name}={quote(value)}" for name, value in tick.env.items()]
    *program, verb = map(quote, tick.argv)
    if not tick.sync:
        return " ".join([*source, *variables, *program, verb])
    # A function keeps the line short enough for cron. A failed sync doesn't stop the run.
    function = " ".join(["c() {", *variables, *program, '"$@"; };'])
    steps = f"c sync --quiet; c {verb}; code=$?; c sync --push --quiet && exit $code"
    return " ".join([*source, function, steps])


def _quote_for_cron(word: str) -> str:
    """Quote a word for cron, which ends a command at an unescaped ``%``.

    Versions of cron disagree about two backslashes in a row, so each one is quoted separately.
    """
    pieces = filter(None, re.split(r"([%\\])", word))
    return "".join("\\%" if piece == "%" else shlex.quote(piece) for piece in pieces) or "''"

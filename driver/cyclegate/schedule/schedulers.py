"""Installs and removes the crontab line, systemd timer or launchd agent that runs the loop."""

import os
import subprocess
import sys
from collections.abc import Mapping
from enum import Enum
from pathlib import Path

from cyclegate.backlog import registration
from cyclegate.backlog.proposals import lists_named
from cyclegate.config import limits
from cyclegate.engine.project import Project, cycle_of
from cyclegate.errors import BadInput, SetupError
from cyclegate.files import write_atomically
from cyclegate.git.repository import state_home
from cyclegate.locks import locked
from cyclegate.sandbox.environment import own_command
from cyclegate.schedule import heartbeat, timers
from cyclegate.schedule.timers import Tick

# The locale, the time zone and the paths of configuration files. None of these is a secret.
_COPIED_VARIABLES = ("LANG", "LC_ALL", "TZ", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")


class Scheduler(Enum):
    """What can run the loop. Each value says what is installed there."""

    CRON = "crontab line"
    SYSTEMD = "systemd timer"
    LAUNCHD = "launchd agent"


def choose(*, cron: bool, systemd: bool, launchd: bool) -> Scheduler:
    """Return the scheduler that was asked for. On macOS, cron can't reach the Keychain."""
    if systemd:
        return Scheduler.SYSTEMD
    if launchd or (sys.platform == "darwin" and not cron):
        return Scheduler.LAUNCHD
    return Scheduler.CRON


def tick(project: Project, every: float, env_file: Path | None, *, sync: bool) -> Tick:
    """Describe a scheduled run that has the same PATH and settings as this shell."""
    if env_file and not env_file.is_file():
        raise BadInput(f"--env-file: there is no file at {env_file}. Write it first.")
    if sync and not project.remote(registration.target(project, None)[0]):
        raise BadInput("--sync needs [forge] in the policy. Add it, and commit.", code="no-forge")
    env = {"PATH": _search_path(), "CYCLEGATE_HOME": str(state_home().absolute())}
    env |= {name: os.environ[name] for name in _COPIED_VARIABLES if os.environ.get(name)}
    argv = (*own_command(), "-C", str(project.repo.root), "run")
    file = os.path.abspath(env_file) if env_file else None
    return Tick(_entry_name(project), every, argv, env, file, sync)


def entry(tick: Tick, scheduler: Scheduler) -> str | dict[str, str]:
    """Return the crontab line, or the files of the other schedulers by their names."""
    if scheduler is Scheduler.SYSTEMD:
        return timers.units(tick)
    if scheduler is Scheduler.LAUNCHD:
        return timers.launch_agent(tick)
    return timers.crontab_line(tick)


def install(project: Project, tick: Tick, scheduler: Scheduler) -> bool:
    """Install or update the schedule, and return whether anything changed."""
    if scheduler is Scheduler.SYSTEMD:
        changed = _install_units(tick.name, timers.units(tick))
    elif scheduler is Scheduler.LAUNCHD:
        changed = _install_agent(tick)
    else:
        changed = _set_crontab_line(tick.name, timers.crontab_line(tick))
    heartbeat.expect(project, tick.every)
    return changed


def remove(project: Project, scheduler: Scheduler) -> bool:
    """Remove the schedule, and return whether there was one."""
    name = _entry_name(project)
    if scheduler is Scheduler.SYSTEMD:
        changed = _remove_units(name)
    elif scheduler is Scheduler.LAUNCHD:
        changed = _remove_agent(name)
    else:
        changed = _set_crontab_line(name, None)
    if changed:
        heartbeat.expect(project, None)
    return changed


def passed_variables(project: Project) -> list[str]:
    """List the variables that the policy and open cycles need, which a scheduler won't set."""
    policy = project.rules(registration.target(project, None)[1]).policy
    cycles = [
        cycle_of(each.definition)
        for each in project.log.read().unfinished()
        if not each.definition.objections
    ]
    lists = (
        names for each in (policy, *cycles) for names in lists_named(each, "pass_env").values()
    )
    return sorted(set(filter(None, [policy.notify.urls_env])).union(*lists))


def _entry_name(project: Project) -> str:
    return f"cyclegate-{project.repo.state.name}"


def _search_path() -> str:
    folders = dict.fromkeys(os.get_exec_path())
    return os.pathsep.join(each for each in folders if os.path.isabs(each) and os.path.isdir(each))


def _set_crontab_line(name: str, line: str | None) -> bool:
    """Set this entry of the user's crontab, or remove it for None. Returns whether it changed."""
    with locked(state_home() / "crontab.lock"):
        old = _read_crontab()
        new = timers.replace_line(old, name, line)
        if new != old:
            _check_output(_run("crontab", "-", stdin=new))
        return new != old


def _read_crontab() -> bytes:
    """Read the user's crontab. An unreadable one raises, so it isn't overwritten as if empty."""
    done = _run("crontab", "-l")
    if done.returncode and (b"no crontab" in done.stderr or b"No such file" in done.stderr):
        return b""
    return _check_output(done)


def _install_units(name: str, units: Mapping[str, str]) -> bool:
    paths = {_units_folder() / unit: text.encode() for unit, text in units.items()}
    changed = any(not path.exists() or path.read_bytes() != data for path, data in paths.items())
    _systemctl("daemon-reload")  # If systemd isn't running, fail before writing any file.
    for path, data in paths.items():
        write_atomically(path, data)
    _systemctl("daemon-reload")
    _systemctl("enable", "--now", timers.unit_names(name)[1])
    return changed


def _remove_units(name: str) -> bool:
    service, timer = (_units_folder() / unit for unit in timers.unit_names(name))
    if not (service.exists() or timer.exists()):
        return False
    if timer.exists():
        _systemctl("disable", "--now", timer.name)
    for path in (timer, service):
        path.unlink(missing_ok=True)
    _systemctl("daemon-reload")
    return True


def _units_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user")


def _systemctl(*args: str) -> None:
    _check_output(_run("systemctl", "--user", *args))


def _install_agent(tick: Tick) -> bool:
    [text] = timers.launch_agent(tick).values()
    path, domain = _agent_path(tick.name), f"gui/{os.getuid()}"
    is_loaded = _run("launchctl", "print", f"{domain}/{tick.name}").returncode == 0
    if is_loaded and path.exists() and path.read_bytes() == text.encode():
        return False  # Loading it again would stop a tick that is running.
    _remove_agent(tick.name)
    state_home().mkdir(parents=True, exist_ok=True)  # Its output goes there.
    write_atomically(path, text.encode())
    _check_output(_run("launchctl", "bootstrap", domain, str(path)))
    return True


def _remove_agent(name: str) -> bool:
    was_loaded = _run("launchctl", "bootout", f"gui/{os.getuid()}/{name}").returncode == 0
    existed = _agent_path(name).exists()
    _agent_path(name).unlink(missing_ok=True)
    return was_loaded or existed


def _agent_path(name: str) -> Path:
    return Path.home() / "Library/LaunchAgents" / f"{name}.plist"


def _run(*argv: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    env = os.environ | {"LC_ALL": "C"}
    try:
        return subprocess.run(
            argv, input=stdin, capture_output=True, env=env, timeout=limits.SCHEDULER_SECONDS
        )
    except FileNotFoundError:
        raise SetupError(
            f"{argv[0]} isn't on PATH. Install it, or see `cyclegate schedule --help`."
        ) from None
    except subprocess.TimeoutExpired:
        raise SetupError(f"`{' '.join(argv)}` timed out. Try running it yourself.") from None


def _check_output(done: subprocess.CompletedProcess[bytes]) -> bytes:
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip() or f"exit {done.returncode}"
        raise SetupError(f"`{' '.join(done.args)}` failed: {cause}\nFix that, and run this again.")
    return done.stdout

"""Having cron or systemd run the loop as this shell would."""

import os
from pathlib import Path

from cyclegate.core import timers
from cyclegate.core.errors import BadInput
from cyclegate.core.timers import Tick
from cyclegate.effects import schedulers
from cyclegate.effects.git.repository import state_home
from cyclegate.effects.sandbox.environment import own_command
from cyclegate.usecases.cron import heartbeat
from cyclegate.usecases.intake import registration
from cyclegate.usecases.project import Project, cycle_of

# These say where things are and how they are spelled. None is a secret.
_CARRIED = ("LANG", "LC_ALL", "TZ", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")


def tick(project: Project, every: float, env_file: Path | None) -> Tick:
    if env_file and not env_file.is_file():
        raise BadInput(f"--env-file: there is no file at {env_file}. Write it first.")
    env = {"PATH": _search_path(), "CYCLEGATE_HOME": str(state_home().absolute())}
    env |= {name: os.environ[name] for name in _CARRIED if os.environ.get(name)}
    argv = (*own_command(), "-C", str(project.repo.root), "run")
    return Tick(_name(project), every, argv, env, os.path.abspath(env_file) if env_file else None)


def install(project: Project, tick: Tick, *, systemd: bool) -> bool:
    """Gives whether anything changed, as ``remove`` does."""
    if systemd:
        changed = schedulers.install_units(tick.name, timers.units(tick))
    else:
        changed = schedulers.set_crontab_line(tick.name, timers.crontab_line(tick))
    heartbeat.expect(project, tick.every)
    return changed


def remove(project: Project, *, systemd: bool) -> bool:
    name = _name(project)
    changed = schedulers.remove_units(name) if systemd else schedulers.set_crontab_line(name, None)
    if changed:
        heartbeat.expect(project, None)
    return changed


def passed_variables(project: Project) -> list[str]:
    """What the policy and the open cycles take from the environment, which a scheduler lacks."""
    policy = project.rules(registration.target(project, None)[1]).policy
    tables = [policy.workspace, policy.workspace.setup, *policy.gates, *policy.agents.values()]
    names = {name for table in tables for name in getattr(table, "pass_env", ())}
    for status in project.log.read().unfinished():
        if not status.objections:
            cycle = cycle_of(status)
            for runs in filter(None, (cycle.acceptance, cycle.build, *cycle.records)):
                names.update(runs.pass_env)
    return sorted(names.union(filter(None, [policy.notify.urls_env])))


def _name(project: Project) -> str:
    return f"cyclegate-{project.repo.state.name}"


def _search_path() -> str:
    folders = dict.fromkeys(os.get_exec_path())
    return os.pathsep.join(each for each in folders if os.path.isabs(each) and os.path.isdir(each))

"""The user's crontab, and the user's systemd units."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from cyclegate.core import limits, timers
from cyclegate.core.errors import SetupError
from cyclegate.effects.files import write_whole
from cyclegate.effects.git.repository import state_home
from cyclegate.effects.locks import locked


def set_crontab_line(name: str, line: str | None) -> bool:
    """Gives whether anything changed."""
    with locked(state_home() / "crontab.lock"):
        old = _crontab()
        new = timers.with_line(old, name, line)
        if new != old:
            _require(_run("crontab", "-", stdin=new))
        return new != old


def _crontab() -> bytes:
    """A crontab that can't be read must not pass for an empty one, and be overwritten."""
    done = _run("crontab", "-l")
    if done.returncode and (b"no crontab" in done.stderr or b"No such file" in done.stderr):
        return b""
    return _require(done)


def install_units(name: str, units: Mapping[str, str]) -> bool:
    paths = {_units_folder() / unit: text.encode() for unit, text in units.items()}
    changed = any(not path.exists() or path.read_bytes() != data for path, data in paths.items())
    _systemctl("daemon-reload")  # Where no manager answers, nothing is left behind.
    for path, data in paths.items():
        write_whole(path, data)
    _systemctl("daemon-reload")
    _systemctl("enable", "--now", timers.unit_names(name)[1])
    return changed


def remove_units(name: str) -> bool:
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
    _require(_run("systemctl", "--user", *args))


def _run(*argv: str, stdin: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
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
        raise SetupError(f"`{' '.join(argv)}` didn't answer. Try it by hand.") from None


def _require(done: "subprocess.CompletedProcess[bytes]") -> bytes:
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip() or f"exit {done.returncode}"
        raise SetupError(f"`{' '.join(done.args)}` failed: {cause}\nMend that, and run this again.")
    return done.stdout

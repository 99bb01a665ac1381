"""A command's environment: its variables, which of them are secret, and ``cyclegate`` on PATH."""

import os
import re
import shlex
import site
import sys
from collections.abc import Mapping
from functools import cache

import msgspec

import cyclegate
from cyclegate.sandbox import machine

BROKER = "CYCLEGATE_BROKER"
WORKER_KEY = "CYCLEGATE_WORKER_KEY"
WITHHELD = (BROKER, WORKER_KEY)
"""No command gets these, whatever ``pass_env`` says: with them it could forge a verdict."""

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|PRIVATE", re.IGNORECASE)
_PLAIN_VALUE = re.compile(r"[A-Za-z]{1,15}|[\d.]{1,15}|[a-z]+://[^@?]*")

_KEPT = (
    *("PATH", "LANG", "LANGUAGE", "TZ", "TERM", "USER", "LOGNAME"),
    *("PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN"),
)
_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"


def is_secret(name: str, value: str, *, is_path: bool) -> bool:
    """Whether a variable's value should be masked in output and kept out of the work.

    Not every passed variable can count: if ``CI=true`` did, no file could contain ``true``.
    """
    if is_path:
        return False
    if _SECRET_NAME.search(name):
        return len(value) >= 6
    return len(value) >= 8 and not _PLAIN_VALUE.fullmatch(value)


def search_path(env: Mapping[str, str]) -> list[str]:
    """The folders of PATH: from ``env`` if it is set there, or else the driver's."""
    return (env.get("PATH") or os.environ.get("PATH") or _DEFAULT_PATH).split(":")


def absolute_search_path(env: Mapping[str, str]) -> list[str]:
    """The folders of PATH without the relative ones, where the work could plant a program."""
    return [folder for folder in search_path(env) if folder.startswith("/")]


def scrubbed(env: Mapping[str, str], *, home: str, tmp: str, own: str) -> dict[str, str]:
    """A minimal environment plus ``env``. ``own`` is the folder whose ``bin`` has the launcher."""
    kept = {name: os.environ[name] for name in os.environ if name in _KEPT or name[:3] == "LC_"}
    private = {"HOME": home, "TMPDIR": tmp, "SHELL": "/bin/sh", "PYTHONDONTWRITEBYTECODE": "1"}
    kept |= machine.locations(env)
    return kept | private | dict(env) | {"PATH": ":".join([f"{own}/bin", *search_path(env)])}


@cache
def interpreter() -> str:
    """The driver's Python, outside any virtual environment."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def own_command() -> tuple[str, ...]:
    """The command that runs cyclegate, by its full path, since the user's PATH may differ."""
    script = os.path.join(os.path.dirname(sys.executable), "cyclegate")
    return (script,) if os.path.isfile(script) else (sys.executable, "-P", "-m", "cyclegate")


@cache
def driver_parts() -> Mapping[str, str]:
    """The driver's code and libraries, by the names that ``launcher`` knows them under.

    They get names of their own because their real ones may be in the owner's checkout, where a
    command finds the workspace instead.
    """
    sites = {*site.getsitepackages(), site.getusersitepackages()}
    sites.add(os.path.dirname(os.path.dirname(msgspec.__file__)))
    libraries = dict.fromkeys(
        os.path.realpath(folder) for folder in sys.path if folder in sites and os.path.isdir(folder)
    )
    package = os.path.dirname(os.path.realpath(cyclegate.__file__))
    return {"lib/cyclegate": package} | {f"lib{n}": path for n, path in enumerate(libraries)}


def launcher(own: str, python: str) -> bytes:
    """A script that runs the driver's copy, whatever the variables and the working folder say."""
    folders = [f"{own}/{name.partition('/')[0]}" for name in driver_parts()]
    program = (
        f"import sys; sys.path += {folders!a}; sys.argv[0] = 'cyclegate'; "
        "from cyclegate.cli.main import main; sys.exit(main())"
    )
    call = shlex.join([python, "-I", "-S", "-B", "-c", program])
    return os.fsencode(f'#!/bin/sh\nexec {call} "$@"\n')

"""What a command finds around it: its variables, its account, and ``cyclegate`` on PATH.

Programs take much for granted on a developer's machine that a bare sandbox would lack. What this
module adds for them is either public data or made up, so that it exposes no secret.
"""

import os
import re
import shlex
import site
import socket
import sys
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

import msgspec

import cyclegate

BROKER = "CYCLEGATE_BROKER"
WORKER_KEY = "CYCLEGATE_WORKER_KEY"
WITHHELD = (BROKER, WORKER_KEY)
"""No command gets these, whatever ``pass_env`` says: with them it could forge a verdict."""

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|PRIVATE", re.IGNORECASE)
_PLAIN_VALUE = re.compile(r"[A-Za-z]{1,15}|[\d.]{1,15}|[a-z]+://[^@?]*")
_CLOUD_SETTING = re.compile(r"(AWS|CLOUD_ML|GOOGLE_CLOUD)_(DEFAULT_)?(REGION|LOCATION)")

_KEPT = (
    *("PATH", "LANG", "LANGUAGE", "TZ", "TERM", "USER", "LOGNAME"),
    *("PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN"),
)
_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"

USER = "cyclegate"

UNBUFFERED = {"PYTHONUNBUFFERED": "1"}
"""For a build, whose output is followed live. Checks run as they would in CI, without it."""

PUBLIC_DATA = (
    *("/var/cache/fontconfig", "~/.fonts", "~/.local/share/fonts", "/var/lib/texmf"),
    *("/var/lib/ca-certificates", "/var/lib/aspell", "/var/lib/gems", "/var/lib/ghc"),
    "/var/lib/dpkg/status",
    "/etc/resolv.conf",  # Often a link into /run, and some libraries can't load without it.
)
"""Parts of system packages that lie outside the system's folders, and the user's fonts."""

HARDWARE = (
    *("/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage"),
    *("/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/memory.max"),
)
"""The files that runtimes read to choose their number of threads and the size of their heap."""

_DOWNLOADS = ("~/.m2/repository", "~/.m2/wrapper", "~/.cache/ms-playwright", "~/.cache/puppeteer")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
    *("AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"),
)
_INSTALLATIONS = ("JAVA_HOME", "GOROOT", "DOTNET_ROOT", "TZDIR", "LOCPATH", "LOCALE_ARCHIVE")
_IDS_OF_PEOPLE = range(1000, 65534)


def is_secret(name: str, value: str, *, is_path: bool) -> bool:
    """Whether a variable's value should be masked in output and kept out of the work.

    Not every passed variable can count: if ``CI=true`` did, no file could contain ``true``.
    """
    if is_path or _CLOUD_SETTING.fullmatch(name):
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
    kept |= location_variables(env)
    return kept | private | dict(env) | {"PATH": ":".join([f"{own}/bin", *search_path(env)])}


def download_folders() -> list[Path]:
    """What the owner's tools have downloaded, for a job that has no network.

    A job with a network doesn't get these read-only folders, because its tools would download more
    into them.
    """
    return [Path(path) for path in map(os.path.expanduser, _DOWNLOADS) if os.path.isdir(path)]


def location_variables(env: Mapping[str, str]) -> dict[str, str]:
    """The variables that name a public file or folder, from ``env`` or else the driver's."""
    given = {n: env.get(n, os.environ.get(n, "")) for n in (*_INSTALLATIONS, *_CERTIFICATES)}
    return {
        name: path
        for name, path in given.items()
        if path.startswith("/")
        and os.path.exists(path)
        and (name in _INSTALLATIONS or _has_no_key(path, os.stat(path).st_mtime_ns))
    }


@cache
def _has_no_key(path: str, _changed_at: int) -> bool:
    """Whether a file of certificates, or a flat folder of them, is free of private keys."""
    if os.path.realpath(path) == "/etc/ssl/certs":
        return True  # Commands can read it anyway, and it has hundreds of files.
    try:
        files = Path(path).iterdir() if os.path.isdir(path) else [Path(path)]
        return all(file.is_file() and b"PRIVATE KEY" not in file.read_bytes() for file in files)
    except OSError:
        return False


def home_files(exposed: Collection[str]) -> dict[str, bytes]:
    """Files for a job's home: an identity for git, unless the owner's own settings are exposed.

    Variables wouldn't do, since they would override the identity that a test configures.
    """
    if not {".gitconfig", ".config", ".config/git", ".config/git/config"}.isdisjoint(exposed):
        return {}
    return {".gitconfig": f"[user]\nname = {USER}\nemail = {USER}@localhost\n".encode()}


def system_files(uid: int, gid: int, home: str) -> dict[str, bytes]:
    """Replacements for files in /etc: a named account, and a host name that resolves."""
    # The name may normally come from DNS, or resolve to an address that the sandbox doesn't have.
    hosts = f"127.0.0.1 localhost\n127.0.1.1 {socket.gethostname()}"
    files = {
        "/etc/passwd": [
            *_system_accounts("/etc/passwd", uid),
            f"{USER}:x:{uid}:{gid}:{USER}:{home}:/bin/sh",
        ],
        "/etc/group": [*_system_accounts("/etc/group", gid), f"{USER}:x:{gid}:"],
        "/etc/hosts": [hosts, *_lines("/etc/hosts")],
    }
    return {path: os.fsencode("\n".join([*lines, ""])) for path, lines in files.items()}


@cache
def _system_accounts(path: str, own: int) -> list[str]:
    """The entries such as ``root`` and ``nobody``, without people, passwords or members."""
    kept = []
    for name, _, number, *rest in (line.split(":") for line in _lines(path) if line.count(":") > 2):
        is_system = number.isdecimal() and int(number) not in _IDS_OF_PEOPLE
        if is_system and int(number) != own and name != USER:
            kept.append(":".join([name, "x", number, *(rest if len(rest) > 1 else [""])]))
    return kept


def _lines(path: str) -> list[str]:
    return os.fsdecode(Path(path).read_bytes()).splitlines() if os.access(path, os.R_OK) else []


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


def launcher_script(own: str, python: str) -> bytes:
    """A script that runs the driver's copy, whatever the variables and the working folder are."""
    folders = [f"{own}/{name.partition('/')[0]}" for name in driver_parts()]
    program = (
        f"import sys; sys.path += {folders!a}; sys.argv[0] = 'cyclegate'; "
        "from cyclegate.cli.main import main; sys.exit(main())"
    )
    call = shlex.join([python, "-I", "-S", "-B", "-c", program])
    return os.fsencode(f'#!/bin/sh\nexec {call} "$@"\n')

"""What programs take for granted on a developer's machine, and a bare sandbox would lack.

Nothing here may expose a secret. It is either public data, or a stand-in that is made up.
"""

import os
import socket
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

USER = "cyclegate"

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
"""Where runtimes learn how many threads to start, and how large a heap."""

_DOWNLOADS = ("~/.m2/repository", "~/.m2/wrapper", "~/.cache/ms-playwright", "~/.cache/puppeteer")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
    *("AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"),
)
_INSTALLATIONS = ("JAVA_HOME", "GOROOT", "DOTNET_ROOT", "TZDIR", "LOCPATH", "LOCALE_ARCHIVE")
_PEOPLE = range(1000, 65534)


def downloads() -> list[Path]:
    """What the owner's tools have downloaded, for a job that has no network.

    A job with a network doesn't get these, since it would need to write there.
    """
    return [Path(path) for path in map(os.path.expanduser, _DOWNLOADS) if os.path.isdir(path)]


def locations(env: Mapping[str, str]) -> dict[str, str]:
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
    if any(
        name in exposed for name in (".gitconfig", ".config", ".config/git", ".config/git/config")
    ):
        return {}
    return {".gitconfig": f"[user]\nname = {USER}\nemail = {USER}@localhost\n".encode()}


def system_files(uid: int, gid: int, home: str) -> dict[str, bytes]:
    """Replacements for files in /etc: a named account, and a host name that resolves."""
    # The name may normally come from DNS, or stand for an address that the sandbox doesn't have.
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
        if (
            number.isdecimal()
            and int(number) not in _PEOPLE
            and int(number) != own
            and name != USER
        ):
            kept.append(":".join([name, "x", number, *(rest if len(rest) > 1 else [""])]))
    return kept


def _lines(path: str) -> list[str]:
    return os.fsdecode(Path(path).read_bytes()).splitlines() if os.access(path, os.R_OK) else []

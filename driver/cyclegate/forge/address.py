"""Works out where a repository is on its forge, from its remote and ``[forge] repository``."""

import re
import subprocess
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.forge import remotes
from cyclegate.git.repository import Repository

_SHORT_SSH = re.compile(r"(?:[^/@]*@)?([^/:]+):(?!//)(.+)")
_WEB_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
"""The hosts that offer SSH on port 443, each with the host that has its API."""


class Address(NamedTuple):
    host: str
    """With its port, if that is the web server's."""
    path: str
    folder: str = ""
    """The path under which the whole forge is served, if it doesn't have its host to itself."""


def locate(repo: Repository, remote: str, repository: str | None) -> Address:
    """Return a repository's address. Raises SetupError if neither source gives one."""
    url = remotes.url_of(repo, remote)
    if not url.startswith(("http://", "https://")):  # It may be a shorthand from `insteadOf`.
        url = repo.git.line("remote", "get-url", "--", remote)
    found = _parse(url)
    if repository:
        found = _corrected(found, repository.strip("/").removesuffix(".git"))
    if found is None:
        raise SetupError(
            f"The address of the remote {remote} doesn't name a forge. In [forge], set "
            'repository = "https://HOST/OWNER/NAME", or remove preset.'
        )
    return found


def _parse(url: str) -> Address | None:
    if short := _SHORT_SSH.fullmatch(url):
        url = f"ssh://{short[1]}/{short[2]}"
    parts = urlsplit(url)
    path = parts.path.strip("/").removesuffix(".git")
    if not (parts.hostname and path):
        return None
    if parts.scheme in ("http", "https"):
        return Address(parts.netloc.rpartition("@")[2], path)
    host = _resolve_ssh_alias(parts.hostname)
    return Address(_WEB_HOSTS.get(host, host), path)


def _resolve_ssh_alias(name: str) -> str:
    """Ask ssh for the host that its configuration gives a name. It connects to nothing."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            ["ssh", "-G", "--", name],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=limits.FORGE_SECONDS,
        )
        if setting := re.search(r"^hostname (\S+)$", done.stdout, re.MULTILINE):
            return setting[1]
    return name


def _corrected(remote: Address | None, repository: str) -> Address | None:
    """Apply ``repository``. If its path or the remote's is longer, the rest is the folder."""
    if remote and (folder := _folder_above(remote.path, repository)) is not None:
        return Address(remote.host, repository, folder)
    names_a_host = re.match(r"https?://|[^/]*[.:][^/]*/[^/]+/", repository)
    if not names_a_host:
        return remote and Address(remote.host, repository)
    host, _, path = repository.split("://")[-1].partition("/")
    if remote and (folder := _folder_above(path, remote.path)):
        return Address(host, remote.path, folder)
    return Address(host, path)


def _folder_above(path: str, ending: str) -> str | None:
    if not f"/{path}".endswith(f"/{ending}"):
        return None
    return path.removesuffix(ending).strip("/")

"""A worker's bare copy of a repository. It saves fetching, and is safe to delete."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from cyclegate.core import limits
from cyclegate.core.changes import Oid
from cyclegate.core.errors import SetupError
from cyclegate.core.text import one_line
from cyclegate.effects.files import remove
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.repository import Repository, state_home
from cyclegate.effects.locks import first_free

COMMITS_NAMED = 500

_BASE = "refs/cyclegate/base"


class Cache:
    def __init__(self, repo: Repository, url: str) -> None:
        self.repo, self._git, self._url = repo, repo.git, url

    def fetch(self, base: Oid) -> list[Oid]:
        """Gives commits that are here with all that they lead to: the base, or else the newest."""
        if not self._is_whole(base):
            self._fetch()
        if self._is_whole(base):
            return [base]
        return self._git.line("rev-list", "--all", f"--max-count={COMMITS_NAMED}").split()

    def unpack(self, pack: bytes, base: Oid, tree: Oid) -> None:
        self._git.run("unpack-objects", "-q", stdin=pack)
        if not self._is_whole(base, tree):
            raise SetupError(
                f"The base has history that neither {self._url} nor the driver's clone has. "
                "Push the branch there, or run `git fetch --unshallow` in the driver's clone."
            )
        self._git.run("update-ref", _BASE, base)

    def _is_whole(self, *oids: Oid) -> bool:
        answer = self._git.attempt("rev-list", "--objects", "--quiet", *oids, "--not", "--all")
        return answer.status == 0

    def _fetch(self) -> None:
        answer = self._git.using(GIT_TERMINAL_PROMPT="0").attempt(
            *("-c", "http.lowSpeedLimit=1"),
            *("-c", f"http.lowSpeedTime={limits.FETCH_STALLED_SECONDS}"),
            *("-c", "gc.autoDetach=false", "-c", "maintenance.autoDetach=false"),
            *("fetch", "--quiet", "--prune", "--no-tags", "--update-shallow", "--end-of-options"),
            *(self._url, "+refs/heads/*:refs/heads/*"),
        )
        if answer.status:
            cause = one_line(answer.stderr.strip().partition("\n")[0]).rstrip(".")
            raise SetupError(
                f"{self._url} can't be fetched ({cause}). "
                "Give the worker's git access to it, or mend [workers] url in the policy."
            )


@contextmanager
def open_cache(url: str, object_format: str, conversions: Mapping[str, str]) -> Iterator[Cache]:
    """Each worker on a machine has a copy to itself, so that their gits never meet."""
    key = hashlib.sha256(f"{object_format} {url}".encode()).hexdigest()[:16]
    with first_free(state_home() / "worker", key) as number:
        home = state_home() / "worker" / f"{key}-{number}"
        folder = home / "repository"
        _make(folder, object_format)
        repo = Repository(folder, folder, object_format)
        repo.git = repo.git.using(GIT_DIR=folder)
        repo.state = home / "state"
        # Files are checked out by the driver's settings, and not by this machine's.
        repo.config = {**conversions, "core.attributesfile": os.devnull}
        yield Cache(repo, url)


def _make(folder: Path, object_format: str) -> None:
    if folder.is_dir():
        # Nobody else is here, so a killed git left these.
        for lock in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")]:
            lock.unlink()
        return
    partial = folder.with_suffix(".partial")
    remove(partial)
    partial.mkdir(parents=True)
    Git(partial).run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
    partial.rename(folder)

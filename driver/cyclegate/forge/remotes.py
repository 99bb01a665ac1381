"""Fetches from a remote and pushes to one, using git's own credentials and never prompting."""

import re
from collections.abc import Sequence

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.git.refs import Move
from cyclegate.git.repository import Repository
from cyclegate.trust.changes import Oid

_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": str(limits.FETCH_STALLED_SECONDS),
}


def url_of(repo: Repository, remote: str) -> str:
    """Return a remote's address without any credentials. Raises if there is no such remote."""
    if url := repo.config.get(f"remote.{remote}.url"):
        return _CREDENTIALS.sub("", url)
    raise SetupError(f"This clone has no remote {remote}. Run `git remote add {remote} URL`.")


def fetch(repo: Repository, remote: str, *refspecs: str) -> None:
    """Fetch exactly these refspecs, and drop the copies of refs that the remote has deleted."""
    options = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "--refmap=")
    _run_git(repo, remote, "fetch", *options, "--no-auto-maintenance", "--", remote, *refspecs)


def push(repo: Repository, remote: str, moves: Sequence[Move]) -> None:
    """Make these moves. Each ref must be at its ``old``, or absent for None.

    If one fails, none is made. A remote that can't promise that, such as Azure DevOps, gets them
    one at a time and in order.
    """
    if len(moves) > 1:
        try:
            _push(repo, remote, moves, "--atomic")
        except SetupError as error:
            if "--atomic" not in error.message:
                raise
        else:
            return
    for move in moves:
        _push(repo, remote, [move])


def _push(repo: Repository, remote: str, moves: Sequence[Move], *flags: str) -> None:
    leases = (f"--force-with-lease={each.ref}:{each.old or ''}" for each in moves)
    options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no", *flags, *leases)
    refspecs = (f"{each.new or ''}:{each.ref}" for each in moves)
    _run_git(repo, remote, "push", *options, "--", remote, *refspecs)


def upload_lfs_content(repo: Repository, remote: str, commits: Sequence[Oid]) -> None:
    """Do what Git LFS's pre-push hook would, because the driver runs no hooks."""
    store = repo.common / repo.config.get("lfs.storage", "lfs") / "objects"
    if commits and store.is_dir() and any(store.iterdir()):
        _run_git(repo, remote, "lfs", "push", "--", remote, *commits)


def _run_git(repo: Repository, remote: str, verb: str, *args: str) -> None:
    url_of(repo, remote)  # Otherwise git would treat an unknown name as a path.
    answer = repo.git.using(**_UNATTENDED).attempt(verb, *args)
    if answer.status:
        cause = _CREDENTIALS.sub("", " ".join(answer.stderr.split()))
        raise SetupError(f"git {verb} failed for {remote}: {cause}")

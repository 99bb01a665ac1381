"""The warning that cycles are being built on a stale branch, for `status` and `doctor`."""

from collections.abc import Iterable

from cyclegate.engine.project import Project
from cyclegate.text import counted


def behind(project: Project, branches: Iterable[str]) -> list[str]:
    """Return a warning for each branch that is behind its upstream, as last fetched."""
    found = []
    for branch in sorted(set(branches)):
        if f"branch.{branch}.merge" not in project.repo.config or project.remote(branch):
            continue
        span = f"refs/heads/{branch}..{branch}@{{upstream}}"
        if count := int(project.git.attempt("rev-list", "--count", span, "--").stdout or 0):
            found.append(
                f"{branch} is {counted(count, 'commit')} behind its upstream, so cycles are built "
                "on old code. Run `git pull`, or add [forge] to the policy."
            )
    return found

"""Whose policy counts before the owner has seen a cycle. Anybody can make a branch with one."""

from cyclegate.effects.log import is_log
from cyclegate.usecases.project import Project


def main_branch(project: Project) -> str | None:
    """The remote's default; else the only branch with a default's name; else the only branch."""
    branches = {name for name in project.repo.branches() if not is_log(name)}
    head = project.git.attempt("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD").stdout
    remote = head.decode(errors="replace").strip().removeprefix("refs/remotes/origin/")
    usual = {project.repo.config.get("init.defaultbranch", "main"), "main", "master"}
    found = branches & {remote} or branches & usual or branches
    return found.pop() if len(found) == 1 else None


def is_the_owners(project: Project, branch: str) -> bool:
    """The main branch, or one on which the owner has registered a cycle."""
    return branch == main_branch(project) or any(
        status.branch == branch and not status.objections and not status.preapproved
        for status in project.log.ledger.everything()
    )

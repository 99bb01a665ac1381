"""The repository: its branch, what a workspace would lack, its log and the owner's identity."""

from collections.abc import Iterator

from cyclegate.core.changes import SUBMODULE, Entry, Oid
from cyclegate.core.errors import BadInput, SetupError
from cyclegate.core.text import counted, listed
from cyclegate.effects.git import signing, submodules, trees
from cyclegate.usecases.doctor.diagnosis import Diagnosis, ok, warning
from cyclegate.usecases.project import Project


def target(project: Project) -> tuple[Oid, Diagnosis]:
    repo = project.repo
    if repo.is_bare:
        raise BadInput(
            "This repository is bare, so it can only be audited. Go to a checkout of it."
        )
    if (tip := repo.head()) is None:
        raise BadInput("The branch has no commit. Run `cyclegate init`, and commit.")
    if branch := repo.current_branch():
        return tip, ok("repository", f"{repo.root}, on {branch} at {tip[:12]}.")
    return tip, warning(
        "repository",
        f"HEAD is detached, so {tip[:12]} is examined. Check a branch out, or register cycles "
        "with --branch.",
    )


def files(project: Project, tip: Oid) -> dict[str, Entry]:
    everything = trees.changes(project.git, trees.empty_tree(project.git), tip)
    return {change.path: change.new for change in everything if change.new}


def gaps(project: Project, tip: Oid) -> Iterator[Diagnosis]:
    """What a checkout of the tip can't show by failing."""
    repo = project.repo
    pinned = [path for path, entry in files(project, tip).items() if entry.mode == SUBMODULE]
    filled = submodules.initialised(repo, repo.git, tip, pinned)
    if empty := [path for path in pinned if path not in filled]:
        yield warning(
            "repository",
            f"The submodule {listed(empty)} will be empty in workspaces, as you have no copy. "
            "Run `git submodule update --init --recursive`.",
        )
    if repo.is_partial:
        yield warning(
            "repository",
            "This is a partial clone, and the driver never fetches. If a cycle lacks a file, "
            "run `git fetch --refetch --no-filter`.",
        )


def log(project: Project) -> Diagnosis:
    if project.repo.tip("cyclegate"):
        raise SetupError(
            f"The branch cyclegate is in the way of the log, {project.log.branch}. "
            "Rename it: `git branch -m cyclegate NAME`."
        )
    ledger = project.log.read()
    if ledger.paused:
        return warning("log", "The loop is paused, so no cycle moves. Run `cyclegate resume`.")
    return ok(
        "log", f"{counted(ledger.seq, 'event')}, and {counted(len(ledger.open), 'open cycle')}."
    )


def identity(project: Project) -> Diagnosis:
    try:
        name, email = signing.identity(project.repo)
    except SetupError:
        return warning(
            "identity",
            "Git has no identity, so drafts can be made but not approved. "
            "Run `git config user.name NAME` and `git config user.email EMAIL`.",
        )
    message = f"Commits land as {name} <{email}>."
    if signing.needs_a_person(project.repo):
        message += " Signing may need you, so `run` leaves each landing to `approve`."
    return ok("identity", message)

"""Finds the owner's copy of each submodule. Nothing is ever fetched."""

from collections.abc import Iterable

from cyclegate.core.changes import Oid, decode_path
from cyclegate.effects.git.checkout import on_disk
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.repository import Repository


def initialised(
    repo: Repository, git: Git, tree: Oid, paths: Iterable[str]
) -> dict[str, Repository]:
    """The repositories behind these paths, less those that the owner has no copy of."""
    names = _names(git, tree)
    found = {path: _find(repo, path, names.get(path, path)) for path in paths}
    return {path: module for path, module in found.items() if module}


def _names(git: Git, tree: Oid) -> dict[str, str]:
    answer = git.attempt("config", "-z", "--no-includes", f"--blob={tree}:.gitmodules", "--list")
    pairs = (field.partition("\n") for field in decode_path(answer.stdout).split("\0"))
    return {
        path: key.removeprefix("submodule.").removesuffix(".path")
        for key, _, path in pairs
        if key.startswith("submodule.") and key.endswith(".path")
    }


def _find(repo: Repository, path: str, name: str) -> Repository | None:
    root = on_disk(repo.root, path)
    if (root / ".git").exists():
        return Repository.find(root)
    # The owner's branch, or sparse checkout, may not have it checked out at present.
    common = on_disk(repo.common / "modules", name.lstrip("/"))
    if ".." in name.split("/") or not (common / "objects").is_dir():
        return None
    module = Repository(common, common, repo.object_format)
    module.git = module.git.using(GIT_DIR=common, GIT_WORK_TREE=common)
    return module

"""What the owner's checkout lends to a workspace. New pins are never tested on old packages."""

import re
from pathlib import Path

from cyclegate.core.changes import Oid
from cyclegate.core.dependencies import is_manifest, same_packages
from cyclegate.core.errors import SetupError
from cyclegate.core.schema.policy import Workspace
from cyclegate.core.text import listed
from cyclegate.effects.git import checkout, trees
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.repository import Repository


def lent(repo: Repository, settings: Workspace, base: Oid, tree: Oid) -> tuple[str, ...]:
    """The policy's shares, less the installed packages that this tree outdates."""
    installed = [path for path in settings.share if is_environment(repo.root / path)]
    if not installed or not (manifests := _new_dependencies(repo.git, base, tree)):
        return settings.share
    if settings.setup is None:
        raise SetupError(
            f"The shared {listed(installed)} is out of date: the cycle changes "
            f"{listed(manifests)}. Give the policy a [workspace] setup that installs them."
        )
    return tuple(path for path in settings.share if path not in installed)


def outdated(git: Git, settings: Workspace, old: Oid, new: Oid) -> bool:
    """Whether a workspace that was prepared for one tree has the wrong packages for another."""
    return bool((settings.share or settings.setup) and _new_dependencies(git, old, new))


def _new_dependencies(git: Git, old: Oid, new: Oid) -> list[str]:
    paths = [change.path for change in trees.changes(git, old, new) if is_manifest(change.path)]
    return [
        path
        for path in paths
        if not same_packages(path, *(trees.read(git, tree, path) or b"" for tree in (old, new)))
    ]


def is_environment(path: Path) -> bool:
    names = ("node_modules", "vendor", "site-packages", ".venv", "venv", ".tox", ".bundle", ".yarn")
    marks = ("pyvenv.cfg", "conda-meta")
    return path.is_dir() and (path.name in names or any((path / mark).exists() for mark in marks))


def hint(repo: Repository, settings: Workspace, text: str) -> str:
    """A sentence, if the text names something that only the owner's checkout has."""
    ignored = [] if repo.is_bare else checkout.ignored(repo.git)
    if not (named := [p for p in ignored if p not in settings.share and _mentions(text, p)]):
        return ""
    return (
        f" Your checkout has {listed(named)}, which git ignores; "
        "to lend it, add it to [workspace] share in the policy."
    )


def _mentions(text: str, path: str) -> bool:
    is_cache = "cache" in path.rpartition("/")[2]
    edged = rf"(?<![\w.-]){re.escape(path)}" + (r"(?![\w-])" if "." in path else "/")
    return not is_cache and re.search(edged, text) is not None

"""Decides which of the owner's untracked files, such as ``.venv``, a workspace shares.

Installed packages aren't shared with a tree whose manifests ask for different ones, so new
dependencies are never tested against old packages.
"""

import json
import posixpath
import re
import tomllib
from pathlib import Path
from typing import Any

from cyclegate.config.patterns import fits
from cyclegate.config.policy import WorkspaceSettings
from cyclegate.errors import SetupError
from cyclegate.git import checkout, trees
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.text import listed
from cyclegate.trust.changes import Oid

_MANIFESTS = (
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "*-requirements.txt"),
    *("requirements*.in", "constraints*.txt", "Pipfile", "environment.yml", "pylock*.toml"),
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "bun.lockb"),
    *("Cargo.toml", "go.mod", "go.sum", "Gemfile", "composer.json", "*.lock"),
)
_PACKAGE_KEYS = ("depend", "require", "overrides", "resolutions", "workspaces", "sources", "uv")


def usable(repo: Repository, settings: WorkspaceSettings, base: Oid, tree: Oid) -> tuple[str, ...]:
    """The policy's shares, without installed packages that are out of date for this tree."""
    installed = [path for path in settings.share if is_environment(repo.root / path)]
    if not installed or not (manifests := _new_dependencies(repo.git, base, tree)):
        return settings.share
    if settings.setup is None:
        raise SetupError(
            f"The shared {listed(installed)} is out of date: the cycle changes "
            f"{listed(manifests)}. Give the policy a [workspace] setup that installs them."
        )
    return tuple(path for path in settings.share if path not in installed)


def outdated(git: Git, settings: WorkspaceSettings, old: Oid, new: Oid) -> bool:
    """Whether a workspace that was prepared for one tree has the wrong packages for another."""
    return bool((settings.share or settings.setup) and _new_dependencies(git, old, new))


def hint(repo: Repository, settings: WorkspaceSettings, text: str) -> str:
    """Suggest sharing an ignored path if the text mentions one. Otherwise return nothing."""
    ignored = [] if repo.is_bare else checkout.ignored(repo.git)
    if not (named := [p for p in ignored if p not in settings.share and _mentions(text, p)]):
        return ""
    return (
        f" Your checkout has {listed(named)}, which git ignores; "
        "to share it, add it to [workspace] share in the policy."
    )


def is_environment(path: Path) -> bool:
    """Whether a folder holds installed packages."""
    names = ("node_modules", "vendor", "site-packages", ".venv", "venv", ".tox", ".bundle", ".yarn")
    marks = ("pyvenv.cfg", "conda-meta")
    return path.is_dir() and (path.name in names or any((path / mark).exists() for mark in marks))


def is_manifest(path: str) -> bool:
    """Whether a file declares or pins a project's dependencies."""
    folder, name = posixpath.split(path)
    in_requirements = posixpath.basename(folder) == "requirements" and name.endswith(".txt")
    return in_requirements or any(fits(pattern, name) for pattern in _MANIFESTS)


def same_packages(path: str, old: bytes, new: bytes) -> bool:
    """True only for two manifests that are known to ask for the same packages."""
    loads = {"pyproject.toml": tomllib.loads, "package.json": json.loads}
    load: Any = loads.get(posixpath.basename(path))
    try:
        return bool(load) and _packages(load(old.decode())) == _packages(load(new.decode()))
    except (ValueError, RecursionError):
        return False


def _packages(table: object) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in table.items() if isinstance(table, dict) else ():
        if any(word in key.lower() for word in _PACKAGE_KEYS):
            found[key] = value
        elif inner := _packages(value):
            found[key] = inner
    return found


def _new_dependencies(git: Git, old: Oid, new: Oid) -> list[str]:
    paths = [change.path for change in trees.changes(git, old, new) if is_manifest(change.path)]
    return [
        path
        for path in paths
        if not same_packages(path, *(trees.read(git, tree, path) or b"" for tree in (old, new)))
    ]


def _mentions(text: str, path: str) -> bool:
    is_cache = "cache" in path.rpartition("/")[2]
    pattern = rf"(?<![\w.-]){re.escape(path)}" + (r"(?![\w-])" if "." in path else "/")
    return not is_cache and re.search(pattern, text) is not None

"""Decides which of the owner's untracked files, such as ``.venv``, a workspace shares.

Installed packages aren't shared with a tree whose manifests ask for different ones, so new
dependencies are never tested against old packages. The work may have changed a manifest, or the
branch may have changed it since the owner last installed.
"""

import json
import os
import posixpath
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cyclegate.config.patterns import fits, matches_any
from cyclegate.config.policy import WorkspaceSettings
from cyclegate.errors import SetupError
from cyclegate.git import checkout, trees
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.sandbox.mounts import CACHES
from cyclegate.text import listed
from cyclegate.trust.changes import FILE, Oid
from cyclegate.workspace.disk import join, parent

_PYTHON = (
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "*-requirements.txt"),
    *("requirements*.in", "constraints*.txt", "Pipfile", "environment.yml", "pylock*.toml"),
    *("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"),
)
_NODE = (
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "bun.lockb"),
    *("bun.lock", "yarn.lock"),
)
_VENDORED = (
    *("Cargo.toml", "Cargo.lock", "go.mod", "go.sum", "Gemfile", "Gemfile.lock"),
    *("composer.json", "composer.lock"),
)
_MANIFESTS = (*_PYTHON, *_NODE, *_VENDORED, "*.lock")
_INSTALLED_FROM = {"node_modules": _NODE, ".yarn": _NODE, "vendor": _VENDORED, ".bundle": _VENDORED}
_PACKAGE_KEYS = ("depend", "require", "overrides", "resolutions", "workspaces", "sources", "uv")


def usable_shares(
    repo: Repository, settings: WorkspaceSettings, base: Oid, tree: Oid
) -> tuple[str, ...]:
    """The policy's shares, without installed packages that are out of date for this tree."""
    _require_unchanged(repo.git, settings.share, base, tree)
    stale = {}
    for path in settings.share:
        if not is_environment(repo.root / path):
            continue
        if manifests := _new_dependencies(repo.git, base, tree):
            stale[path] = (
                f"the cycle changes {listed(manifests)}. "
                "Give the policy a [workspace] setup that installs them."
            )
        elif manifests := _changed_since_install(repo, base, path):
            stale[path] = (
                f"it wasn't installed from the branch's {listed(manifests)}. Check the branch out "
                f"and install again. If nothing needs installing, run `touch {path}/.installed`."
            )
    if stale and not installs_in_place(settings):
        path = min(stale)
        raise SetupError(f"The shared {path} is out of date: {stale[path]}")
    return tuple(path for path in settings.share if path not in stale)


def _require_unchanged(git: Git, shared: Sequence[str], base: Oid, tree: Oid) -> None:
    """Refuse a tree that changes a shared path, where checks would see the owner's copy."""
    changes = trees.changes(git, trees.tree_of(git, base), tree) if shared else []
    folders = tuple(f"{path}/" for path in shared)
    if hidden := [each.path for each in changes if f"{each.path}/".startswith(folders)]:
        raise SetupError(
            f"The change to {listed(hidden)} can't be checked, because commands would see your "
            "copy instead. Take it out of `share` in the policy."
        )


def installs_in_place(settings: WorkspaceSettings) -> bool:
    """Whether ``setup`` runs in every workspace, and so can install what isn't shared."""
    return settings.setup is not None and not settings.setup.inputs


def outdated(git: Git, settings: WorkspaceSettings, old: Oid, new: Oid) -> bool:
    """Whether a workspace that was prepared for one tree is wrong for checking another."""
    if settings.compile:
        return old != new
    inputs = settings.setup.inputs if settings.setup else ()
    if inputs and any(matches_any(inputs, each.path) for each in trees.changes(git, old, new)):
        return True
    return bool((settings.share or settings.setup) and _new_dependencies(git, old, new))


def sharing_hint(repo: Repository, settings: WorkspaceSettings, text: str) -> str:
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
    """Whether two versions of a manifest are known to ask for the same packages."""
    loads = {"pyproject.toml": tomllib.loads, "package.json": json.loads}
    load: Any = loads.get(posixpath.basename(path))
    try:
        return bool(load) and _packages(load(old.decode())) == _packages(load(new.decode()))
    except (ValueError, RecursionError):
        return False


def _packages(table: object) -> dict[str, object]:
    """The parts of a parsed manifest that choose packages."""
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


def _changed_since_install(repo: Repository, base: Oid, environment: str) -> list[str]:
    """The manifests beside an environment that ask for other packages than it was installed from.

    A manifest that is older than the installation is the one that was used. For a newer one, the
    reflog tells which commit was checked out at the time.
    """
    git, folder = repo.git, parent(environment)
    kinds = _INSTALLED_FROM.get(posixpath.basename(environment), _PYTHON)
    folders = [folder, *([join(folder, "requirements")] if kinds is _PYTHON else [])]
    manifests = [
        join(each, name)
        for each, children in trees.listings(git, base, folders).items()
        for name, entry in children.items()
        if each in folders and entry.mode == FILE and is_manifest(join(each, name))
        if each != folder or any(fits(kind, name) for kind in kinds)
    ]
    installed = _installed_at(repo.root / environment) if manifests else 0
    changed = []
    for path in manifests:
        file, wanted = repo.root / path, trees.read(git, base, path) or b""
        if file.is_file() and file.stat().st_mtime <= installed:
            used = [file.read_bytes()]
        else:
            found = (trees.read(git, commit, path) for commit in _checked_out_at(git, installed))
            used = [text for text in found if text is not None]
        if any(
            text.splitlines() != wanted.splitlines() and not same_packages(path, text, wanted)
            for text in used
        ):
            changed.append(path)
    return changed


def _installed_at(environment: Path) -> float:
    parts = [*environment.iterdir(), *environment.glob("lib/*/site-packages")]
    times = (os.lstat(part).st_mtime for part in parts if part.name not in CACHES)
    return max(times, default=environment.stat().st_mtime)


def _checked_out_at(git: Git, moment: float) -> list[Oid]:
    """The commits that HEAD may have been at. The reflog has only whole seconds."""
    log = git.attempt(
        "log", "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gd"
    )
    found = []
    entries = re.findall(r"(?m)^(\w+) .*\{(\d+)\}$", log.stdout.decode(errors="replace"))
    for commit, second in entries:
        if int(second) <= moment:
            found.append(commit)
        if int(second) < int(moment):
            break
    return found


def _mentions(text: str, path: str) -> bool:
    is_cache = "cache" in path.rpartition("/")[2]
    pattern = rf"(?<![\w.-]){re.escape(path)}" + (r"(?![\w-])" if "." in path else "/")
    return not is_cache and re.search(pattern, text) is not None

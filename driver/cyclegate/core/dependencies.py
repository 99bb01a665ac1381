"""Files that say which packages a project is tested with."""

import json
import posixpath
import tomllib
from typing import Any

from cyclegate.core.patterns import fits

_MANIFESTS = (
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "*-requirements.txt"),
    *("requirements*.in", "constraints*.txt", "Pipfile", "environment.yml", "pylock*.toml"),
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "bun.lockb"),
    *("Cargo.toml", "go.mod", "go.sum", "Gemfile", "composer.json", "*.lock"),
)
_PACKAGE_KEYS = ("depend", "require", "overrides", "resolutions", "workspaces", "sources", "uv")


def is_manifest(path: str) -> bool:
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

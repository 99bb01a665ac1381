"""What ``init`` sees of a checkout, and what it makes of one ecosystem there."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from cyclegate.core import commands, limits
from cyclegate.core.commands import Command
from cyclegate.core.errors import BadInput
from cyclegate.core.patterns import matches_any
from cyclegate.effects.files import read_text
from cyclegate.effects.git import checkout
from cyclegate.effects.git.repository import Repository


class Gate(Struct, frozen=True):
    name: str
    run: Command
    timeout: str = "10m"
    junit: bool = False


class Recipe(Struct, frozen=True, kw_only=True):
    name: str
    gate: Gate
    criterion: tuple[str, ...]
    """How a cycle's criterion would begin."""
    runner: tuple[str, ...] = ()
    """The files that decide which tests run, and how."""
    manifests: tuple[str, ...] = ()
    """Those of them that also list dependencies."""
    share: tuple[str, ...] = ()
    setup: str = ""
    setup_env: tuple[str, ...] = ()
    """The variables that tell the installer of another package index."""
    env: Mapping[str, str] = {}
    notes: tuple[str, ...] = ()


class Survey:
    """The checkout as it is, committed or not, since a new project may have no commit yet."""

    def __init__(self, repo: Repository) -> None:
        self.root = repo.root
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        self.files = frozenset(repo.git.fields(*listing))
        self.tracked = frozenset(repo.git.fields("ls-files", "-z"))
        self.ignored = checkout.ignored(repo.git)

    def has(self, *patterns: str) -> bool:
        return any(matches_any(patterns, path) for path in self.files)

    def among(self, paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(path for path in paths if path in self.files)

    def scripts(self, command: str) -> tuple[str, ...]:
        """The project's files that a command runs. The driver guards only a gate's own."""
        return self.among(sorted(commands.scripts(command)))

    def text(self, path: str) -> str:
        file = self.root / path
        return read_text(file, limits.TEXT_BYTES) if path in self.files and file.is_file() else ""

    def table(self, path: str, *keys: str) -> Mapping[str, Any]:
        """The table under these keys in a TOML or JSON file, or an empty one."""
        text = self.text(path)
        try:
            found = json.loads(text or "{}") if path.endswith(".json") else tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{path} can't be read: {error}. Mend it, and run this again.") from None
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}

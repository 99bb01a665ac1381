"""Reads the owner's checkout for ``init`` and ``doctor``, without changing it."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cyclegate.config import commands, limits
from cyclegate.config.commands import Command
from cyclegate.config.patterns import matches_any
from cyclegate.config.policy import Head
from cyclegate.errors import BadInput
from cyclegate.files import read_text
from cyclegate.git import checkout
from cyclegate.git.repository import Repository
from cyclegate.text import unix_lines
from cyclegate.trust.changes import FILE, FOLDER, Entry
from cyclegate.trust.scripts import Tree, reach

_READS_COMMITS = re.compile(
    r"\bgit\b[^\n|;&]*\b(diff|log|rev-list)\b[^\n|;&]*(\w\.\.|[}\"]\.\.|HEAD[~^]|merge-base)"
    r"|\bgit (show|diff-tree)\b|--from-ref\b|\b(commitlint|gitlint)\b"
)
_READS_INDEX = re.compile(
    r"\bgit\b[^\n|;&]*\bdiff\b[^\n|;&]*(--cached|--staged|\sHEAD(\s|$))|\bgit diff-index\b"
    r"|\b(lint-staged|pretty-quick)\b|\b(pre-commit|prek) run\b(?![^\n|;&]*( -a\b|files|-ref))"
)
_HOOKS = ("pre-commit", "commit-msg", "pre-push")
"""The hooks that can reject a change."""


class Survey:
    """The files in the checkout, committed or not, since a new project may have no commit yet."""

    def __init__(self, repo: Repository) -> None:
        self.repo, self.root = repo, repo.root
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        self.files = frozenset(repo.git.fields(*listing))
        self.tracked = frozenset(repo.git.fields("ls-files", "-z"))
        self.ignored = checkout.ignored(repo.git)

    def matching(self, *patterns: str) -> list[str]:
        return sorted(path for path in self.files if matches_any(patterns, path))

    def existing(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if path in self.files]

    def text(self, *paths: str) -> str:
        """Return the text of those files that exist, one after another."""
        return "\n".join(text_or_empty(self.root / path) for path in self.existing(paths))

    def table(self, path: str, *keys: str) -> Mapping[str, Any]:
        """Return the table under these keys in a TOML or JSON file, or an empty one."""
        file = self.root / path
        text = read_text(file, limits.TEXT_BYTES) if path in self.files and file.is_file() else ""
        try:
            found = json.loads(text or "{}") if path.endswith(".json") else tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{path} can't be read: {error}. Fix it, and run this again.") from None
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}

    def with_scripts(self, command: Command) -> str:
        """Return a command together with the text of the scripts and tasks that it runs."""
        tree = Tree(self._children, lambda path: self.text(path).encode())
        found = reach(command, tree, {})
        tasks = [
            str(self.table(path, "scripts").get(name, ""))
            for path, names in found.tasks.items()
            for name in names
        ]
        scripts = self.text(*found.run, *found.suspected & found.named)
        return "\n".join([commands.written(command), *tasks, scripts])

    def _children(self, folder: str) -> dict[str, Entry]:
        prefix = folder and f"{folder}/"
        below = (x.removeprefix(prefix).partition("/") for x in self.files if x.startswith(prefix))
        return {name: Entry(FOLDER if slash else FILE, "") for name, slash, _ in below}

    def hooks(self) -> dict[str, Path]:
        """Return the owner's git hooks that can reject a change, by name."""
        # The last value is the driver's own, which switches hooks off.
        *chosen, _ = self.repo.git.fields("config", "-z", "--path", "--get-all", "core.hooksPath")
        folder = self.root / chosen[-1] if chosen else self.repo.common / "hooks"
        found = {name: folder / name for name in _HOOKS if os.access(folder / name, os.X_OK)}
        if folder.match(".husky/_"):  # Husky installs a stub for every hook, used or not.
            found = {name: folder.parent / name for name in found}
        return {name: path for name, path in found.items() if path.is_file()}


def text_or_empty(file: Path) -> str:
    """Return a file's text, or nothing if it is missing, binary or too large to be a script."""
    try:
        return unix_lines(read_text(file, limits.TEXT_BYTES)) if file.is_file() else ""
    except BadInput:
        return ""


def head_for(text: str) -> Head | None:
    """Return the only ``head`` under which a gate's diff shows the work, or None if either does."""
    code = re.sub(r"(?m)^\s*#.*", "", text)
    commits, index = _READS_COMMITS.search(code), _READS_INDEX.search(code)
    return None if bool(commits) == bool(index) else "work" if commits else "base"

"""Sorts new files into those that git would add and those that it ignores.

The rules are git's, applied by git, with one difference: a ``.gitignore`` can't hide itself. A new
one is always kept, and if it ignores itself its rules don't count. The exception is a new folder
that ignores all it holds, as tools' caches and virtual environments do: that folder is ignored.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable
from itertools import islice

from cyclegate.core import limits
from cyclegate.core.changes import decode_path, folders_above
from cyclegate.effects.git.command import Git, GitFailed, nul_terminated
from cyclegate.effects.workspace import fitness
from cyclegate.effects.workspace.disk import Reader, host, is_folder, is_storable, join, parent

_RULES = ".gitignore"
_GENERATED_FOLDERS = frozenset({"node_modules", "venv", "site-packages", "target", "dist"})
_GENERATED_ENDINGS = (".pyc", ".o", ".a", ".so", ".class", ".log", ".tmp", ".map")


class Sorter:
    """Goes down one level at a time, so that an ignored folder is never walked.

    ``git`` has an empty work tree, which gets the rules that count. ``locate`` tells which reader
    has a path as commands see it. ``tracked`` has the tracked files that were touched.
    """

    def __init__(
        self, git: Git, files: Reader, locate: Callable[[str], Reader], tracked: Collection[str]
    ) -> None:
        self.kept: dict[str, os.stat_result] = {}
        self.ignored: list[str] = []
        self._git = git
        self._files = files
        self._locate = locate
        self._tracked = tracked
        self._old_folders = {folder for path in tracked for folder in folders_above(path)}
        self._mirrored: set[str] = set()

    def sort(self, paths: Iterable[str]) -> None:
        level = {path: found for path in paths if (found := self._files.stat(path))}
        while level:
            admitted = self._admit(level)
            fitness.check_names(admitted)
            self.kept |= {path: found for path, found in admitted.items() if is_storable(found)}
            fitness.check_size(self.kept)
            folders = (path for path, found in admitted.items() if is_folder(found))
            level = dict(child for path in folders for child in self._files.children(path))

    def _admit(self, level: dict[str, os.stat_result]) -> dict[str, os.stat_result]:
        level = {
            path: found
            for path, found in level.items()
            if is_folder(found) or path not in self._tracked
        }
        folders = {path for path, found in level.items() if is_folder(found)}
        parents = {parent(path) for path in level}
        for folder in sorted({"", *parents, *(up for p in parents for up in folders_above(p))}):
            self._mirror(folder)
        for folder in folders:  # Some patterns match only folders.
            os.makedirs(host(self._git.folder, folder), exist_ok=True)
        sources = self._ask(level.keys() | parents - {""})
        if hiding := [path for path in level if sources.get(path) == path]:
            for path in hiding:
                os.unlink(host(self._git.folder, path))
            sources = self._ask(level.keys() | parents - {""})
        ignored = {
            path
            for path in level
            if parent(path) in sources
            or (path in sources and path.rpartition("/")[2] not in (_RULES, ".git"))
            or (path in folders and self._ignores_itself(path))
        }
        self.ignored += ignored
        return {path: found for path, found in level.items() if path not in ignored}

    def _mirror(self, folder: str) -> None:
        if folder not in self._mirrored:
            self._mirrored.add(folder)
            os.makedirs(host(self._git.folder, folder), exist_ok=True)
            if rules := self._rules(folder):
                with open(host(self._git.folder, join(folder, _RULES)), "wb") as file:
                    file.write(rules)

    def _rules(self, folder: str) -> bytes:
        path = join(folder, _RULES)
        files = self._locate(path)
        found = files.stat(path)
        if not found or not stat.S_ISREG(found.st_mode):
            return b""
        with open(files.readable(path), "rb") as file:
            return file.read(limits.TEXT_BYTES)

    def _ignores_itself(self, folder: str) -> bool:
        if folder in self._old_folders:
            return False
        lines = [line.rstrip() for line in self._rules(folder).splitlines()]
        excepts = any(line.startswith(b"!") for line in lines)
        return not excepts and not {b"*", b"/*", b"**", b"**/*"}.isdisjoint(lines)

    def _ask(self, paths: Collection[str]) -> dict[str, str]:
        """For each path that is ignored, the file with the rule that ignores it."""
        if not paths:
            return {}
        # check-ignore refuses --literal-pathspecs, and "./" does the same for it.
        answer = self._git.attempt(
            *("--no-literal-pathspecs", "check-ignore", "--no-index", "-v", "-z", "--stdin"),
            stdin=nul_terminated(f"./{path}" for path in paths),
        )
        if answer.status not in (0, 1):
            raise GitFailed("check-ignore", answer.stderr)
        fields = decode_path(answer.stdout).split("\0")[:-1]
        return {
            path.removeprefix("./"): source
            for source, pattern, path in zip(fields[::4], fields[2::4], fields[3::4], strict=True)
            if not pattern.startswith("!")
        }


def sample(files: Reader, ignored: Iterable[str], tracked: Collection[str]) -> list[str]:
    """Some of the files at or below these paths: first those that a check is likeliest to miss."""
    found: list[str] = []
    for path in sorted(ignored, key=_rank)[: limits.REASON_PATHS]:
        if files.enter(path):
            below = (leaf for leaf, _ in files.leaves(path) if leaf not in tracked)
            found += islice(below, limits.REASON_PATHS)
        else:
            found.append(path)
    return sorted(found, key=_rank)[: limits.REASON_PATHS]


def is_cache(path: str) -> bool:
    return "__pycache__" in path.split("/")


def _rank(path: str) -> tuple[bool, bool, int, str]:
    *folders, name = path.split("/")
    generated = (
        is_cache(path)
        or name.endswith(_GENERATED_ENDINGS)
        or not _GENERATED_FOLDERS.isdisjoint([*folders, name])
        or any(folder.startswith(".") or folder.endswith(".egg-info") for folder in folders)
    )
    return generated, name.startswith("."), len(folders), path

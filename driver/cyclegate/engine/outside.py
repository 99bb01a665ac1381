"""Notices a change to what a check uses from outside its tree: programs, packages and shares.

An earlier run stands in for a new one only while these are as they were. For example, installing a
package can wake a skipped test, which the earlier run doesn't list as having run.
"""

import glob
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import suppress

from cyclegate.config import commands
from cyclegate.sandbox import toolchains
from cyclegate.sandbox.environment import search_path
from cyclegate.sandbox.mounts import CACHES
from cyclegate.workspace.workspace import Task, WorkspaceFactory

_MOST_FILES = 1_000_000
_ALL_LEVELS = 100
_PACKAGE_LEVELS = 2
"""Installing a package always changes a file this near the top, and most files lie deeper."""

_LIBRARIES = ("", "lib", "lib64", "local/lib", "share", "local/share")
"""Where an installation keeps its package folders."""
_VERSIONS = {"versions": "*/lib", "installs": "*/*/lib", ".rustup": "toolchains/*/lib"}
"""The same, for the folder in which a version manager keeps several installations."""
_PACKAGES = (
    *("python*/*-packages", "pypy*/*-packages", "node_modules", "nodejs", "rustlib/components"),
    *("ruby/gems/*/specifications", "perl5", "R/*library/*/DESCRIPTION", "java"),
)
_SYSTEM_PACKAGES = ("/var/lib/dpkg/status", "/var/lib/rpm", "/var/lib/pacman/local", "/lib/apk/db")
_IMPORT_PATHS = ("PYTHONPATH", "NODE_PATH", "PERL5LIB", "GEM_PATH", "CLASSPATH")


class Outside:
    """The state of the machine, as one step of a cycle finds it."""

    def __init__(self) -> None:
        self._since = time.time_ns()
        self._stamps: dict[tuple[str, int], str | None] = {}

    def stamp(self, factory: WorkspaceFactory, task: Task) -> str | None:
        """Return a digest that changes when anything that the task may use does.

        It is None if there are too many files to look at, or if one has changed during this step,
        since a run may then have seen either version.
        """
        stamps = []
        for place in sorted(set(_places(factory, task))):
            if place not in self._stamps:
                self._stamps[place] = self._stamp_of(*place)
            if self._stamps[place] is None:
                return None
            stamps.append(self._stamps[place])
        return hashlib.sha256(ascii(stamps).encode()).hexdigest()

    def _stamp_of(self, top: str, levels: int) -> str | None:
        digest = hashlib.sha256(os.fsencode(top))
        for count, (path, found) in enumerate(_files(top, levels)):
            # A time in the future is a wrong clock's, and says nothing about this step.
            if count > _MOST_FILES or self._since <= found.st_mtime_ns <= time.time_ns():
                return None
            facts = path, found.st_mtime_ns, found.st_size, found.st_mode
            digest.update(ascii(facts).encode())
        return digest.hexdigest()


def _places(factory: WorkspaceFactory, task: Task) -> Iterator[tuple[str, int]]:
    """Yield each file or folder that a task may use, and how many levels of it count."""
    settings, root = factory.settings, str(factory.repo.root)
    shares = [os.path.join(root, path) for path in settings.share]
    given = {**settings.env, **factory.passed(task.pass_env)}
    imported = [path for name in _IMPORT_PATHS for path in given.get(name, "").split(":")]
    read = [os.path.join(root, os.path.expanduser(path)) for path in settings.read]
    for path in (*shares, *read, *filter(os.path.isabs, imported), *_SYSTEM_PACKAGES):
        yield path, _ALL_LEVELS

    # A relative folder is in the workspace, so it is part of the tree or of a share.
    named = [os.path.dirname(words[0]) for words in commands.calls(task.command)]
    folders = list(filter(os.path.isabs, [*search_path(given), *search_path({}), *named]))
    for folder in folders:
        yield os.path.realpath(folder), 1
    tools = toolchains.find_toolchains(root, (), shares, {"PATH": ":".join(folders)})
    for installation in tools.paths:
        for path in _package_folders(installation):
            yield os.path.realpath(path), _PACKAGE_LEVELS


def _package_folders(installation: str) -> Iterator[str]:
    name = os.path.basename(installation)
    if name == "node_modules" or os.path.isfile(installation):
        yield installation
        return
    for library in [_VERSIONS[name]] if name in _VERSIONS else _LIBRARIES:
        for packages in _PACKAGES:
            yield from glob.glob(os.path.join(glob.escape(installation), library, packages))


def _files(top: str, levels: int) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the files at a path, in a fixed order. A link stands for what it leads to.

    A folder's own time is left out, because it changes whenever a cache is written there.
    """
    if os.path.isfile(top):
        yield top, os.stat(top)
    for entry in sorted(toolchains.list_folder(top), key=lambda entry: entry.name):
        with suppress(OSError):
            if not entry.is_dir():
                yield entry.path, entry.stat()
            elif entry.is_symlink():
                yield entry.path, entry.stat(follow_symlinks=False)
            elif levels > 1 and entry.name not in CACHES:
                yield from _files(entry.path, levels - 1)

"""The two git directories of a checkout: the driver's own, and a throwaway one for commands.

Each is generated from a short list of the owner's settings, so neither has a remote, a
credential or a hook.
"""

import hashlib
import os
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.trust.changes import Oid, encode_path

HOME = ".git/home"
"""Where a workspace keeps the outputs that belong in a command's home. No tool searches there."""

_CONVERSIONS = ("core.autocrlf", "core.eol", "core.checkroundtripencoding")
_FILTER_COMMANDS = ("clean", "smudge", "process")
_PRIVATE = {
    "core.safecrlf": "false",
    "index.version": "2",
    "checkout.workers": "0",
    # These override a tree's .lfsconfig, which could skip files or name a server.
    "lfs.url": f"file://{os.devnull}",
    "lfs.fetchinclude": "",
    "lfs.fetchexclude": "",
    "lfs.skipdownloaderrors": "false",
}
# Where LFS isn't set up, git would check out pointers as if they were content.
_NO_LFS = {
    "filter.lfs.required": "true",
    "filter.lfs.clean": "false",
    "filter.lfs.smudge": "false",
}
_THROWAWAY = {
    "user.name": "cyclegate",
    "user.email": "cyclegate@localhost",
    "gc.auto": "0",
    "maintenance.auto": "false",
}


class History(NamedTuple):
    """The base and the refs that git shows in a workspace."""

    base: Oid
    refs: Mapping[str, Oid] = {}
    is_isolated: bool = False
    """Whether the base was made for this one workspace, so that its objects aren't kept."""


@lru_cache(maxsize=32)
def tags(git: Git, merged: Oid) -> dict[str, Oid]:
    """The tags in a commit's history, by their full names. Others would reveal other branches."""
    form = "--format=%(refname) %(objectname)"
    lines = git.line("for-each-ref", form, f"--merged={merged}", "refs/tags")
    return dict(line.split(" ") for line in lines.split("\n") if line)


def lfs_storage(repo: Repository) -> Path:
    return repo.common / repo.config.get("lfs.storage", "lfs")


def shallow_commits(repo: Repository) -> bytes:
    """The list of the commits at which a shallow clone's history ends."""
    return _read(repo.common / "shallow")


class GitDirs:
    """Writes the git directories for the checkouts of one repository."""

    def __init__(self, repo: Repository) -> None:
        self.repo = repo
        self._attributes = self._user_file("attributes", "core.attributesfile")
        self._excludes = self._user_file("ignore", "core.excludesfile")
        self._settings = {key: repo.config[key] for key in _CONVERSIONS if key in repo.config}

    @property
    def fingerprint(self) -> str:
        """A digest of everything, apart from the tree, that affects the checked-out files."""
        attributes = (self._attributes, _read(self.repo.common / "info/attributes"))
        facts = (self.repo.common, self._settings, self._filters(), attributes)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def write_private(self, folder: Path) -> Git:
        """Write the driver's git directory. It stores objects in the owner's repository."""
        places = {
            "lfs.storage": str(lfs_storage(self.repo)),
            "core.attributesfile": str(folder / "info/user-attributes"),
            "core.excludesfile": os.devnull,
        }
        self._write(folder, "ref: refs/heads/main", _NO_LFS | self._filters() | _PRIVATE | places)
        _write_file(folder / "info/user-attributes", self._attributes)
        return Git(folder).using(
            GIT_DIR=folder,
            GIT_OBJECT_DIRECTORY=self.repo.common / "objects",
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
            GIT_CONFIG_COUNT="0",
        )

    def write_throwaway(self, folder: Path, history: History, stores: Iterable[Path]) -> None:
        """Write a git directory for commands, without an index. It borrows from ``stores``."""
        lfs = {key: text for key, text in self._filters().items() if key.startswith("filter.lfs.")}
        settings = lfs | _THROWAWAY | {"core.attributesfile": ".git/info/user"}
        self._write(folder, history.base, settings)
        _write_file(folder / "info/user", self._attributes)
        packed = "".join(f"{oid} {name}\n" for name, oid in history.refs.items())
        _write_file(folder / "packed-refs", encode_path(packed))
        alternates = b"".join(bytes(store / "objects") + b"\n" for store in stores)
        _write_file(folder / "objects/info/alternates", alternates)

    def _write(self, folder: Path, head: str, settings: Mapping[str, str]) -> None:
        layout = {"core.repositoryformatversion": "0"}
        if self.repo.object_format != "sha1":
            layout["core.repositoryformatversion"] = "1"
            layout["extensions.objectformat"] = self.repo.object_format
        for name in ("refs/heads", "refs/tags", "objects/info", "info"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        common = self.repo.common
        _write_file(folder / "HEAD", f"{head}\n".encode())
        _write_file(folder / "config", _config(layout | self._settings | dict(settings)))
        _write_file(folder / "shallow", shallow_commits(self.repo))
        _write_file(folder / "info/attributes", _read(common / "info/attributes"))
        excludes = self._excludes + b"\n" + _read(common / "info/exclude")
        _write_file(folder / "info/exclude", excludes)

    def _filters(self) -> dict[str, str]:
        settings = {}
        for key, command in self.repo.config.items():
            section, _, kind = key.rpartition(".")
            if not (section.startswith("filter.") and kind in _FILTER_COMMANDS and command):
                continue
            # Git ignores an optional filter's failure, and a required one needs both directions.
            settings[f"{section}.required"] = "true"
            settings.setdefault(f"{section}.clean", "cat")
            settings.setdefault(f"{section}.smudge", "cat")
            if section == "filter.lfs":
                settings[key] = command.replace(" --skip", "")
            else:
                settings[key] = self._run_in_checkout(command, expands=kind != "process")
        return settings

    def _run_in_checkout(self, command: str, *, expands: bool) -> str:
        """Run a filter from the owner's checkout.

        Filters run outside the sandbox, so a relative path must not find a script in the work.
        """
        home = shlex.quote(str(self.repo.root))
        home = home.replace("%", "%%") if expands else home
        ours = "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_CONFIG_GLOBAL"
        return f"cd {home} || exit; unset {ours}; {command}"

    def _user_file(self, name: str, key: str) -> bytes:
        default = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/{name}"
        return _read(self.repo.root / os.path.expanduser(self.repo.config.get(key, default)))


def _config(settings: Mapping[str, str]) -> bytes:
    lines = []
    for key, value in settings.items():
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        header = f"{section} {quoted(subsection)}" if subsection else section
        lines.append(f"[{header}]\n\t{name} = {quoted(value)}\n")
    return encode_path("".join(lines))


def quoted(text: str) -> str:
    """Quote a value for git's settings, or a path for a list of alternates."""
    return '"' + text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") + '"'


def _read(path: Path) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return path.read_bytes()
    return b""


def _write_file(path: Path, data: bytes) -> None:
    """Write a file, or remove it if empty: even an empty ``shallow`` marks a shallow clone."""
    if data and _read(path) == data:
        return
    path.unlink(missing_ok=True)
    if data:
        path.write_bytes(data)

"""Lends workspaces."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cyclegate.core.changes import Oid
from cyclegate.core.errors import Refused
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.repository import Repository, state_home
from cyclegate.effects.sandbox.job import View


class Unfit(Refused):
    def __init__(self, message: str, paths: Sequence[str]) -> None:
        super().__init__(message)
        self.paths = tuple(paths)


class Snapshot(NamedTuple):
    tree: Oid
    ignored: tuple[str, ...]


class Workspace:
    def __init__(self, git: Git, view: View) -> None:
        self._git = git
        self.view = view

    def modified(self) -> list[str]:
        return self._git.fields("ls-files", "-z", "--modified")

    def snapshot(self, secrets: Sequence[str] = ()) -> Snapshot:
        shared = [f"--exclude=/{path}" for path in self.view.share]
        self._git.run("add", "--update")
        new = self._git.run("ls-files", "-zo", "--exclude-standard", *shared)
        self._git.run("update-index", "--add", "-z", "--stdin", stdin=new)
        ignored = self._git.fields("ls-files", "-zoi", "--exclude-standard")
        return Snapshot(self._git.line("write-tree"), tuple(ignored))


@contextmanager
def open_workspace(
    repo: Repository, tree: Oid, base: Oid, *, share: tuple[str, ...], overlays: bool
) -> Iterator[Workspace]:
    repo.state.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=repo.state) as name:
        slot = Path(name)
        files, objects = slot / "files", repo.common / "objects"
        Git(slot).run("init", f"--object-format={repo.object_format}", "files")
        (files / ".git/objects/info/alternates").write_text(f"{objects}\n")
        (files / ".git/HEAD").write_text(f"{base}\n")
        Git(files).run("read-tree", "--reset", "-u", tree)
        shutil.copytree(files / ".git", slot / "git")
        git = Git(files).using(
            GIT_DIR=slot / "git", GIT_WORK_TREE=files, GIT_OBJECT_DIRECTORY=objects
        )
        hidden = (repo.common, state_home())
        yield Workspace(git, View(files=files, owner=repo.root, share=share, hidden=hidden))

"""The owner's repository: where it is, its settings and its branches."""

import functools
import hashlib
import os
import pwd
from pathlib import Path

from cyclegate.core.changes import Oid, decode_path
from cyclegate.core.errors import BadInput, SetupError
from cyclegate.effects.git import trees
from cyclegate.effects.git.command import Git


class Repository:
    def __init__(self, root: Path, common: Path, object_format: str) -> None:
        self.root = root
        """The top of the owner's checkout."""
        self.common = common
        """The git directory that all of its worktrees share."""
        self.object_format = object_format
        self.git = Git(root)

    @classmethod
    def find(cls, folder: Path) -> "Repository":
        query = ("--path-format=absolute", "--show-object-format", "--git-common-dir")
        answer = Git(folder).attempt("rev-parse", *query, "--show-toplevel")
        lines = os.fsdecode(answer.stdout).removesuffix("\n").split("\n")
        if len(lines) == 2 and answer.status:  # A bare clone, which is all that an auditor needs.
            lines.append(lines[1])
        if "not a git repository" in answer.stderr:
            raise BadInput(
                f"{folder} isn't in a git repository. Go to one, or name one with -C DIR.",
                code="no-repository",
            )
        if len(lines) != 3:
            cause = answer.stderr.strip() or "its path has a line break, or git is older than 2.38"
            raise SetupError(f"The repository at {folder} can't be opened: {cause}")
        return cls(Path(lines[2]), Path(lines[1]), lines[0])

    @property
    def locks(self) -> Path:
        return self.common / "cyclegate"

    @functools.cached_property
    def state(self) -> Path:
        """This repository's folder for workspaces, raw output and caches. Safe to delete."""
        key = hashlib.sha256(os.fsencode(self.common)).hexdigest()[:16]
        return state_home() / key

    @functools.cached_property
    def config(self) -> dict[str, str]:
        """Git's settings from every scope. Section and key names are in lower case."""
        pairs = (field.partition("\n") for field in self.git.fields("config", "--list", "-z"))
        return {key: value if separator else "true" for key, separator, value in pairs}

    @property
    def is_bare(self) -> bool:
        return self.root == self.common

    @property
    def is_partial(self) -> bool:
        return any(key.endswith((".promisor", ".partialclone")) for key in self.config)

    def enabled(self, key: str) -> bool:
        return self.config.get(key, "").lower() in ("true", "yes", "on", "1")

    def resolve(self, revision: str) -> Oid | None:
        answer = self.git.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        return answer.stdout.decode().strip() if answer.status == 0 else None

    def head(self) -> Oid | None:
        return trees.commit_at(self.git, "HEAD")

    def branches(self) -> list[str]:
        return self.git.line("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split(
            "\n"
        )

    def tip(self, branch: str) -> Oid | None:
        return trees.commit_at(self.git, f"refs/heads/{branch}")

    def current_branch(self) -> str | None:
        answer = self.git.attempt("symbolic-ref", "--quiet", "HEAD")
        return decode_path(answer.stdout).removesuffix("\n").removeprefix("refs/heads/") or None

    def is_ancestor(self, older: Oid, newer: Oid) -> bool:
        return self.git.attempt("merge-base", "--is-ancestor", older, newer).status == 0


def state_home() -> Path:
    if chosen := os.environ.get("CYCLEGATE_HOME"):
        return Path(chosen).resolve()
    home = os.environ.get("HOME") or pwd.getpwuid(os.getuid()).pw_dir
    return Path(os.environ.get("XDG_STATE_HOME") or Path(home, ".local/state"), "cyclegate")

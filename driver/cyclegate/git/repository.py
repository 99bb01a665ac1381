"""The owner's repository: its location, settings and branches.

This module also writes commits with the owner's identity and signature, which only a landed commit
carries.
"""

import functools
import hashlib
import os
import pwd
import re
import subprocess
from pathlib import Path

from cyclegate.errors import BadInput, SetupError
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.text import well_formed
from cyclegate.trust.changes import Oid, decode_path


class Repository:
    """A git repository on disk."""

    def __init__(self, root: Path, common: Path, object_format: str) -> None:
        self.root = root
        """The top of the owner's checkout."""
        self.common = common
        """The git directory that all of its worktrees share."""
        self.object_format = object_format
        self.git = Git(root)

    @classmethod
    def find(cls, folder: Path) -> "Repository":
        """Open the repository that contains a folder. Raises BadInput if there is none."""
        query = ("--path-format=absolute", "--show-object-format", "--git-common-dir")
        answer = Git(folder).attempt("rev-parse", *query, "--show-toplevel")
        lines = os.fsdecode(answer.stdout).removesuffix("\n").split("\n")
        # A bare clone has no checkout, but is enough for an audit.
        if len(lines) == 2 and answer.status:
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
        """The folder for cyclegate's lock files."""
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

    @property
    def remotes(self) -> list[str]:
        urls = (re.fullmatch(r"remote\.(.+)\.url", key) for key in self.config)
        return [url[1] for url in urls if url]

    def enabled(self, key: str) -> bool:
        """Return whether a boolean git setting is true."""
        return self.config.get(key, "").lower() in ("true", "yes", "on", "1")

    def resolve(self, revision: str) -> Oid | None:
        answer = self.git.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        return answer.stdout.decode().strip() if answer.status == 0 else None

    def head(self) -> Oid | None:
        return trees.commit_at(self.git, "HEAD")

    def branches(self) -> list[str]:
        names = self.git.line("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")
        return names.split("\n")

    def tip(self, branch: str) -> Oid | None:
        return trees.commit_at(self.git, f"refs/heads/{branch}")

    def fetched_tip(self, remote: str, branch: str) -> Oid | None:
        """Return a remote's tip of a branch, as last fetched."""
        return trees.commit_at(self.git, f"refs/remotes/{remote}/{branch}")

    def current_branch(self) -> str | None:
        answer = self.git.attempt("symbolic-ref", "--quiet", "HEAD")
        return decode_path(answer.stdout).removesuffix("\n").removeprefix("refs/heads/") or None

    def is_ancestor(self, older: Oid, newer: Oid) -> bool:
        return self.git.attempt("merge-base", "--is-ancestor", older, newer).status == 0


def state_home() -> Path:
    """Return the folder that holds every repository's state folder."""
    if chosen := os.environ.get("CYCLEGATE_HOME"):
        return Path(chosen).resolve()
    home = os.environ.get("HOME") or pwd.getpwuid(os.getuid()).pw_dir
    return Path(os.environ.get("XDG_STATE_HOME") or Path(home, ".local/state"), "cyclegate")


def identity(repo: Repository) -> tuple[str, str]:
    """Return the owner's configured name and email. Git's guess from the host name is refused."""
    answer = repo.git.attempt("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT")
    found = re.match(r"(.+) <(.+)> ", well_formed(answer.stdout.decode(errors="surrogateescape")))
    if answer.status or not found:
        raise SetupError(
            "Git has no identity to land the commit with. Run `git config user.name NAME` and "
            "`git config user.email EMAIL`, and approve again."
        )
    return found[1], found[2]


def commit_as(repo: Repository, name: str, email: str, tree: Oid, parent: Oid, message: str) -> Oid:
    """Write a commit in a person's name, and sign it if ``commit.gpgsign`` is set."""
    person = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email}
    person |= {"GIT_COMMITTER_NAME": name, "GIT_COMMITTER_EMAIL": email}
    sign = ["-S"] if repo.enabled("commit.gpgsign") else []  # commit-tree ignores the setting.
    return repo.git.using(**person).line(
        "commit-tree", *sign, "-p", parent, tree, stdin=message.encode()
    )


def needs_a_person(repo: Repository) -> bool:
    """Return whether signing a commit may need a person at the keyboard.

    Only an SSH key without a passphrase is known to sign with no prompt and no touch.
    """
    if not repo.enabled("commit.gpgsign"):
        return False
    if repo.config.get("gpg.format") != "ssh" or "gpg.ssh.program" in repo.config:
        return True
    key = os.path.expanduser(repo.config.get("user.signingkey", "")).removesuffix(".pub")
    try:
        public = subprocess.run(
            ["ssh-keygen", "-y", "-P", "", "-f", repo.root / key],
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError:
        return True
    return public.returncode != 0 or public.stdout.startswith(b"sk-")

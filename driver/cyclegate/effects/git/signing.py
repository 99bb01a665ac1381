"""The owner's identity and signature, which only a landed commit carries."""

import os
import re
import subprocess

from cyclegate.core.changes import Oid
from cyclegate.core.errors import SetupError
from cyclegate.core.text import well_formed
from cyclegate.effects.git.repository import Repository


def identity(repo: Repository) -> tuple[str, str]:
    """The name and email that the owner has set. Git's guess from the host's name won't do."""
    answer = repo.git.attempt("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT")
    found = re.match(r"(.+) <(.+)> ", well_formed(answer.stdout.decode(errors="surrogateescape")))
    if answer.status or not found:
        raise SetupError(
            "Git has no identity to land the commit with. Run `git config user.name NAME` and "
            "`git config user.email EMAIL`, and approve again."
        )
    return found[1], found[2]


def commit_as(repo: Repository, name: str, email: str, tree: Oid, parent: Oid, message: str) -> Oid:
    person = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email}
    person |= {"GIT_COMMITTER_NAME": name, "GIT_COMMITTER_EMAIL": email}
    sign = ["-S"] if repo.enabled("commit.gpgsign") else []  # commit-tree ignores the setting.
    return repo.git.using(**person).line(
        "commit-tree", *sign, "-p", parent, tree, stdin=message.encode()
    )


def needs_a_person(repo: Repository) -> bool:
    """Only an SSH key with no passphrase is known to sign without a prompt or a touch."""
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

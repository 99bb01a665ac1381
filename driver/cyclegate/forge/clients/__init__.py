"""One client for each forge. ``base`` has what they return, which is the same for all."""

from cyclegate.config.forge import Forge
from cyclegate.forge import address
from cyclegate.forge.clients.base import Client
from cyclegate.forge.clients.gitea import Gitea
from cyclegate.forge.clients.github import GitHub
from cyclegate.forge.clients.gitlab import GitLab
from cyclegate.git.repository import Repository


def connect(repo: Repository, forge: Forge) -> Client | None:
    """Return the client for the policy's preset, or None if it has none."""
    if forge.preset is None:
        return None
    found = address.locate(repo, forge.remote, forge.repository)
    if forge.preset == "tea":
        return Gitea(repo.root, found, forge.remote)
    if forge.preset == "glab":
        return GitLab(repo.root, found)
    return GitHub(repo.root, found)

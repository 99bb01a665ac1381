"""Keeps a forge's tokens from every command, unless the policy's ``allow_tokens`` names them.

With such a token, an agent or the work's code could push without the owner's approval. Policies
often pass one for a harmless reason, or expose one by accident, as ``read = ["~/.config"]`` does.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from cyclegate.config.policy import WorkspaceSettings

TOKEN_VARIABLES = (
    *("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
    *("GITHUB_PAT", "GITHUB_PERSONAL_ACCESS_TOKEN", "ACTIONS_RUNTIME_TOKEN"),
    *("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "GITLAB_PRIVATE_TOKEN", "GL_TOKEN", "OAUTH_TOKEN"),
    *("CI_JOB_TOKEN", "CI_REPOSITORY_URL", "GITEA_TOKEN", "GITEA_SERVER_TOKEN", "FORGEJO_TOKEN"),
    *("BITBUCKET_TOKEN", "BITBUCKET_APP_PASSWORD", "AZURE_DEVOPS_EXT_PAT", "SYSTEM_ACCESSTOKEN"),
)
LOGIN_FILES = (
    *("~/.config/gh/hosts.yml", "~/.config/glab-cli/config.yml", "~/.config/tea/config.yml"),
    *("~/.git-credentials", "~/.config/git/credentials"),
    "~/.config/cyclegate",  # With the workers' key, a command could forge a verdict.
)
_SHORTEST_TOKEN = 8


def withheld_variables(settings: WorkspaceSettings, names: Sequence[str]) -> list[str]:
    """Return the variables that are a forge's token, or have one in their value."""
    if not names:
        return []
    tokens = [name for name in TOKEN_VARIABLES if name not in settings.allow_tokens]
    values = [os.environ.get(name, "") for name in tokens]
    values = [value for value in values if len(value) >= _SHORTEST_TOKEN]
    withheld = []
    for name in names:
        has_token = name in tokens or any(value in os.environ.get(name, "") for value in values)
        if has_token and name not in settings.allow_tokens:
            withheld.append(name)
    return withheld


def withheld_files(settings: WorkspaceSettings) -> list[Path]:
    """Return the real paths of the login files that no command may read."""
    config_home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    moved = [path.replace("~/.config", config_home) for path in LOGIN_FILES]
    allowed = set(map(real_path, settings.allow_tokens))
    return sorted(set(map(real_path, {*LOGIN_FILES, *moved})) - allowed)


def permitted_paths(settings: WorkspaceSettings, paths: Sequence[str]) -> list[str]:
    """Leave out the paths that name a withheld file."""
    if not paths:
        return []
    withheld = withheld_files(settings)
    return [path for path in paths if not any(map(real_path(path).is_relative_to, withheld))]


def real_path(path: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))

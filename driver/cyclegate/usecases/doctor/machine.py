"""Git, the state folder and the sandbox."""

import re
import shutil
import tempfile
from pathlib import Path

from cyclegate.core import limits
from cyclegate.core.errors import SetupError
from cyclegate.core.schema.policy import Policy
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.repository import Repository, state_home
from cyclegate.effects.sandbox.runner import choose
from cyclegate.usecases.doctor.diagnosis import Diagnosis, ok, warning

OLDEST_GIT = (2, 38)
ROOMY_DISK_BYTES = 500 * limits.MB


def git(folder: Path) -> Diagnosis:
    version = Git(folder).line("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise SetupError("{} is too old. Install git {}.{} or newer.".format(version, *OLDEST_GIT))
    return ok("git", f"{version}.")


def state(repo: Repository) -> Diagnosis:
    home, elsewhere = state_home(), "set CYCLEGATE_HOME to another folder"
    if home.resolve().is_relative_to(repo.root):
        raise SetupError(f"The state folder {home} is inside the checkout. To go on, {elsewhere}.")
    for folder, advice in ((repo.state, elsewhere), (repo.locks, "run as the repository's owner")):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise SetupError(
                f"{folder} can't be written: {error.strerror}. Mend that, or {advice}."
            ) from None
    if (free := shutil.disk_usage(repo.state).free) < ROOMY_DISK_BYTES:
        room = f"{free // limits.MB} MB"
        return warning("state", f"{home} has only {room} free. Make room, or {elsewhere}.")
    return ok("state", f"Workspaces and output go in {repo.state}.")


def sandbox(repo: Repository, policy: Policy) -> Diagnosis:
    setting, folder = policy.workspace.sandbox, repo.state / "sandbox"
    found = choose(setting, folder)
    message = f"{found.level}. {found.guarantees}"
    if found.isolates and found.shuts_network:
        return ok("sandbox", message)
    try:
        choose("bubblewrap", folder)
    except SetupError as error:
        return warning("sandbox", f"{message} {error.message}")
    return warning("sandbox", f'{message} bubblewrap works here: set sandbox = "auto" to use it.')

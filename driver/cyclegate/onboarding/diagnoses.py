"""The checks of ``doctor`` that run no gate: git, the repository, the policy and the sandbox."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cyclegate.agents.sessions import forecast
from cyclegate.config import limits
from cyclegate.config.policy import Policy
from cyclegate.engine import writer
from cyclegate.engine.project import Project, parse_policy
from cyclegate.engine.protection import reaches
from cyclegate.errors import BadInput, CyclegateError, Refused, SetupError
from cyclegate.files import read_bytes
from cyclegate.git import checkout, repository, trees
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository, state_home
from cyclegate.lifecycle.status import Status
from cyclegate.sandbox.runner import choose
from cyclegate.text import counted, listed
from cyclegate.trust.changes import SUBMODULE, Entry, Oid

OLDEST_GIT = (2, 38)
LOW_DISK_BYTES = 500 * limits.MB
_PATHS_SHOWN = 20


class Diagnosis(Struct, frozen=True):
    """One line of the doctor's report, good or bad."""

    topic: str
    level: Literal["ok", "warning", "problem"]
    message: str
    exit_code: int = 0
    output: str = ""
    """The end of what a command printed."""


def ok(topic: str, message: str) -> Diagnosis:
    return Diagnosis(topic, "ok", message)


def warning(topic: str, message: str) -> Diagnosis:
    return Diagnosis(topic, "warning", message)


def problem(topic: str, error: CyclegateError, output: str = "") -> Diagnosis:
    return Diagnosis(topic, "problem", error.message, error.exit_code, output)


def check_git(folder: Path) -> Diagnosis:
    version = Git(folder).line("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        raise SetupError("{} is too old. Install git {}.{} or newer.".format(version, *OLDEST_GIT))
    return ok("git", f"{version}.")


def check_head(project: Project) -> tuple[Oid, Diagnosis]:
    """Check that the repository has a commit to examine, and return it."""
    repo = project.repo
    if repo.is_bare:
        raise BadInput(
            "This repository is bare, so it can only be audited. Run this in a checkout of it."
        )
    if (tip := repo.head()) is None:
        raise BadInput("The branch has no commit. Run `cyclegate init`, and commit.")
    if branch := repo.current_branch():
        return tip, ok("repository", f"{repo.root}, on {branch} at {tip[:12]}.")
    return tip, warning(
        "repository",
        f"HEAD is detached, so {tip[:12]} is checked. Switch to a branch, or register cycles "
        "with --branch.",
    )


def check_missing_content(project: Project, tip: Oid) -> Iterator[Diagnosis]:
    """Warn about content that would be silently missing from a workspace."""
    repo = project.repo
    pinned = [path for path, entry in tree_files(project, tip).items() if entry.mode == SUBMODULE]
    initialised = checkout.initialised_submodules(repo, repo.git, tip, pinned)
    if empty := [path for path in pinned if path not in initialised]:
        yield warning(
            "repository",
            f"The submodule {listed(empty)} will be empty in workspaces, as you have no copy. "
            "Run `git submodule update --init --recursive`.",
        )
    if repo.is_partial:
        yield warning(
            "repository",
            "This is a partial clone, and the driver never fetches. If a cycle lacks a file, "
            "run `git fetch --refetch --no-filter`.",
        )


def tree_files(project: Project, tip: Oid) -> dict[str, Entry]:
    everything = trees.changes(project.git, trees.empty_tree(project.git), tip)
    return {change.path: change.new for change in everything if change.new}


def open_cycles(project: Project) -> list[Status]:
    try:
        return list(project.log.ledger.unfinished())
    except CyclegateError:  # `check_log` reports a damaged log.
        return []


def check_log(project: Project) -> Iterator[Diagnosis]:
    if project.repo.tip("cyclegate"):
        raise SetupError(
            f"The branch cyclegate prevents git from creating the log, {project.log.branch}. "
            "Rename it: `git branch -m cyclegate NAME`."
        )
    if fork := writer.fork_warning(project):
        raise Refused(fork, code="forked-log")
    ledger = project.log.read()
    if ledger.paused:
        yield warning("log", "The loop is paused, so no cycle will run. Run `cyclegate resume`.")
    else:
        events, cycles = counted(ledger.seq, "event"), counted(len(ledger.open), "open cycle")
        yield ok("log", f"{events}, and {cycles}.")


def check_identity(project: Project) -> Diagnosis:
    try:
        name, email = repository.identity(project.repo)
    except SetupError:
        return warning(
            "identity",
            "Git doesn't know your name and email, so you can't approve drafts. "
            "Run `git config user.name NAME` and `git config user.email EMAIL`.",
        )
    message = f"Commits land as {name} <{email}>."
    if repository.needs_a_person(project.repo):
        message += " Signing may prompt you, so only `approve` lands commits, and `run` doesn't."
    return ok("identity", message)


def check_state_folder(repo: Repository) -> Diagnosis:
    """Check that the state folder is outside the checkout, is writable and has free space."""
    home, elsewhere = state_home(), "set CYCLEGATE_HOME to another folder"
    if home.resolve().is_relative_to(repo.root):
        raise SetupError(f"The state folder {home} is inside the checkout. To fix it, {elsewhere}.")
    for folder, advice in ((repo.state, elsewhere), (repo.locks, "run as the repository's owner")):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise SetupError(
                f"Can't write to {folder}: {error.strerror}. Fix that, or {advice}."
            ) from None
    if (free := shutil.disk_usage(repo.state).free) < LOW_DISK_BYTES:
        room = f"{free // limits.MB} MB"
        return warning("state", f"{home} has only {room} free. Free some space, or {elsewhere}.")
    return ok("state", f"Workspaces and output go in {repo.state}.")


def check_policy(project: Project, tip: Oid) -> Iterator[Diagnosis]:
    """Check that the policy is valid, and has no uncommitted changes."""
    layout, policy = project.rules(tip)
    path = layout.policy
    yield ok("policy", f"{path} is committed and valid, with {counted(len(policy.gates), 'gate')}.")
    if project.policy_commit:
        branch = project.repo.config["cyclegate.policy"]
        yield ok("policy", f"It is read from the branch {branch}, which `sync` never moves.")
        return
    entries = trees.entries(project.git, tip, [path])
    local = checkout.file_entries(project.git, [path], entries, store=False)
    if not local or local[path].oid == entries[path].oid:
        return
    message = f"Your {path} has uncommitted changes, which cyclegate ignores. Commit them."
    try:
        parse_policy(read_bytes(project.repo.root / path, limits.CONFIG_BYTES), path)
    except BadInput as error:
        message += f" Fix this first: {error.message}"
    yield warning("policy", message)


def check_sandbox(repo: Repository, policy: Policy) -> Diagnosis:
    setting, folder = policy.workspace.sandbox, repo.state / "sandbox"
    found = choose(setting, folder)
    message = f"{found.level}. {found.guarantees}"
    strongest = "bubblewrap" if sys.platform == "linux" else "srt"
    is_enough = found.isolates and found.shuts_network
    if is_enough and (setting != "auto" or found.level == strongest):
        return ok("sandbox", message)
    try:
        choose(strongest, folder)
    except SetupError as error:
        return (ok if is_enough else warning)("sandbox", f"{message} {error.message}")
    return warning("sandbox", f'{message} {strongest} works here: set sandbox = "auto" to use it.')


def check_shares(project: Project, tip: Oid) -> Iterator[Diagnosis]:
    """Check that the paths in ``share`` and ``read`` exist, and that no share is tracked."""
    settings = project.rules(tip).policy.workspace
    tracked = trees.entries(project.git, tip, settings.share)
    for path in settings.share:
        if path in tracked:
            message = (
                f"{path} is tracked, so the gates would see your copy instead of the work's. "
                "Remove it from `share`."
            )
            yield problem("share", Refused(message))
        elif checkout.on_disk(project.repo.root, path).exists():
            yield ok("share", f"{path} is shared from your checkout.")
        elif settings.setup:
            message = f"Your checkout has no {path}, so every workspace may have to install it."
            yield warning("share", f"{message} Install it in your checkout to save time.")
        else:
            yield warning(
                "share", f"Your checkout has no {path}. Create it, or remove it from `share`."
            )
    for path in settings.read:
        if not (project.repo.root / os.path.expanduser(path)).exists():
            yield warning("share", f"{path} doesn't exist. Create it, or remove it from `read`.")


def check_ceilings(project: Project, tip: Oid) -> Iterator[Diagnosis]:
    """Check that each agent is allowed to build unattended."""
    policy = project.rules(tip).policy
    reviewers = {gate.agent for gate in policy.gates} - set(policy.proposals.agents)
    for name in policy.agents:
        ceiling = forecast(project, policy, name)
        conditions = ", ".join(f"{each.name}: {each.standing}" for each in ceiling.conditions)
        message = f"{ceiling.sentence} Its autonomy ceiling is {ceiling.rung} ({conditions})."
        if ceiling.misdeclared or not (ceiling.permits or name in reviewers):
            yield problem("ceiling", Refused(message))
        else:
            yield (warning if ceiling.is_exceeded else ok)("ceiling", message)


def protected(project: Project, tip: Oid) -> Iterator[Diagnosis]:
    """List what is protected for each command, and warn if it may run more than that."""
    policy = project.rules(tip).policy
    declared = {f"the gate {gate.name}": gate.files for gate in policy.gates}
    for user, found in reaches(project.git, tip, policy):
        files = declared.get(user, ())
        paths = [
            *sorted(found.run),
            *files,
            *(f"the scripts that it runs from {path}" for path in found.tasks),
            *(
                f"{path} (unless `allow` has its exact path)"
                for path in sorted(found.suspected & found.named - found.run)
            ),
        ]
        what = listed(paths, _PATHS_SHOWN) or "nothing, as it names no script in the repository"
        yield ok("protected", f"Protected for {user}: {what}.")
        if found.doubts and not files:
            key = "its `files`" if user in declared else "`protect`"
            yield warning(
                "protected",
                f"The work may be able to change what {user} runs: "
                f"{listed(sorted(found.doubts))}. List the files that it depends on in {key}.",
            )

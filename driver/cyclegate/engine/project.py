"""A repository together with its log, policy and locks. Every command starts from a ``Project``."""

import copy
import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cyclegate.config import commands, limits
from cyclegate.config.formats import decode_config
from cyclegate.config.layout import LAYOUTS, Layout
from cyclegate.config.patterns import composed
from cyclegate.errors import BadInput, SetupError
from cyclegate.git import catalog, history, refs, trees, worktrees
from cyclegate.git.repository import Repository
from cyclegate.lifecycle.definition import Definition
from cyclegate.lifecycle.log import Log, is_log
from cyclegate.locks import Busy, is_marked, locked, marked
from cyclegate.text import well_formed
from cyclegate.trust.changes import Oid
from cyclegate.trust.rulings import Ruling, parse_rulings

if TYPE_CHECKING:
    from cyclegate.config.cycle import Cycle
    from cyclegate.config.forge import Forge
    from cyclegate.config.policy import Policy


class Rules(NamedTuple):
    """The policy and the folder layout at one commit."""

    layout: Layout
    policy: "Policy"


class Project:
    """A repository with its log. It reads policies from commits, and holds the driver's locks."""

    def __init__(self, repo: Repository) -> None:
        self.repo = repo
        self.git = repo.git
        self.log = Log(repo, self._log_source, lambda: self.policy_commit)
        self._rules: dict[Oid, Rules] = {}
        self._rulings: dict[tuple[Oid, str], list[Ruling]] = {}
        self._remotes: dict[Oid, str | None] = {}

    @classmethod
    def find(cls, folder: Path | None = None) -> "Project":
        repo = Repository.find(folder or Path.cwd())
        catalog.warm_up(repo.git)
        return cls(repo)

    def target(self, branch: str) -> Oid | None:
        """Return the commit that work for this branch is based on. The engine reads no other.

        With ``[forge]`` it is the remote's tip, as last fetched.
        """
        return self.target_on(self.remote(branch), branch)

    def target_on(self, remote: str | None, branch: str) -> Oid | None:
        fetched = remote and self.repo.fetched_tip(remote, branch)
        return fetched or self.repo.tip(branch)

    def remote(self, branch: str) -> str | None:
        """Return the remote that this clone's copy of the policy names in ``[forge]``, if any."""
        local = self.policy_commit or self.repo.tip(branch)
        if local and local not in self._remotes:
            found = self.policy_file(local)
            self._remotes[local] = _forge_remote(found[1]) if found else None
        return self._remotes[local] if local else None

    def forge(self, branch: str) -> "Forge | None":
        """Return the ``[forge]`` of the target's policy, or else of this clone's copy."""
        if self.remote(branch) is None:
            return None
        tips = filter(None, (self.target(branch), self.repo.tip(branch)))
        return next(filter(None, (self.rules(tip).policy.forge for tip in tips)), None)

    @functools.cached_property
    def home_branch(self) -> str:
        """The branch whose policy says what `sync` does, and whose keys other clones must use."""
        return main_branch(self) or self.repo.current_branch() or ""

    def log_remote(self) -> str | None:
        forge = self.forge(self.home_branch)
        return forge.log_remote if forge else None

    def _log_source(self) -> str | None:
        """Return the remote to fetch the log from: ``log_remote``, or else the forge's own."""
        return self.log_remote() or self.remote(self.home_branch)

    def tip(self, branch: str) -> Oid:
        """Like ``target``, but raises SetupError if the branch doesn't exist."""
        if tip := self.target(branch):
            return tip
        raise SetupError(f"The branch {branch} is gone. Bring it back, or withdraw its cycles.")

    @functools.cached_property
    def policy_commit(self) -> Oid | None:
        """The tip of the branch that ``cyclegate.policy`` names, as this command first saw it."""
        branch = self.repo.config.get("cyclegate.policy")
        tip = self.repo.tip(branch) if branch else None
        if branch and not (tip and self.policy_file(tip)):
            raise BadInput(
                f"Git's cyclegate.policy names the branch {branch}, which has no policy here. "
                "Commit one to it, or run `git config --unset cyclegate.policy`.",
                code="no-policy",
            )
        return tip

    def under(self, policy_commit: Oid | None) -> "Project":
        """Return this project with the policy that a log's event records."""
        project = copy.copy(self)
        project.policy_commit = policy_commit
        return project

    def rules(self, commit: Oid) -> Rules:
        """Read the policy from a commit, never from files that a builder could have written.

        A policy on a branch of its own applies to every commit.
        """
        commit = self.policy_commit or commit
        if commit not in self._rules:
            self._rules[commit] = self._read_rules(commit)
        return self._rules[commit]

    def rulings(self, commit: Oid) -> list[Ruling]:
        """Read the rulings that a commit holds."""
        path = self.rules(commit).layout.adjudications
        if (commit, path) not in self._rulings:
            self._rulings[commit, path] = parse_rulings(trees.read(self.git, commit, path), path)
        return self._rulings[commit, path]

    def store_output(self, text: str) -> Oid | None:
        """Store the end of a command's output as a blob, for an event to refer to."""
        if not text.strip():
            return None
        return trees.write_blob(self.git, well_formed(text).encode())

    def read_output(self, blob: Oid | None) -> str:
        """Return a stored output. It is empty in a clone that has only the log."""
        if blob is None or not history.has_all(self.git, [blob]):
            return ""
        return trees.read_blobs(self.git, [blob])[0].decode(errors="replace")

    def policy_file(self, commit: Oid) -> tuple[Layout, bytes] | None:
        for layout in LAYOUTS:
            if (data := trees.read(self.git, commit, layout.policy)) is not None:
                return layout, data
        return None

    def _read_rules(self, commit: Oid) -> Rules:
        if found := self.policy_file(commit):
            layout, data = found
            try:
                return Rules(layout, parse_policy(data, layout.policy))
            except BadInput:
                if self._is_in_force(commit):
                    raise
                return Rules(layout, parse_policy(data, layout.policy, is_history=True))
        local = [each.policy for each in LAYOUTS if (self.repo.root / each.policy).exists()]
        raise BadInput(
            f"{local[0]} isn't committed on the target branch, and only what is committed counts. "
            f"Run `git add {local[0]}` and commit it."
            if local
            else "The target branch has no gates/policy.toml. Run `cyclegate init`, and commit it.",
            code="no-policy",
        )

    def _is_in_force(self, commit: Oid) -> bool:
        """Whether new work would be judged by this commit's policy."""
        branches = {status.branch for status in self.log.ledger.unfinished()}
        branches.add(self.repo.current_branch() or self.home_branch)
        policy_branch = self.repo.config.get("cyclegate.policy")
        if policy_branch:
            return commit == self.repo.tip(policy_branch)
        return commit in map(self.target, branches)

    @contextmanager
    def driving(self, cycle_id: str, wait: float = 0) -> Iterator[None]:
        """Hold the lock that a process needs to run this cycle's steps."""
        mark = self.repo.locks / "driven" / cycle_id
        with locked(self.repo.locks / "cycles" / f"{cycle_id}.lock", wait), marked(mark):
            try:
                yield
            finally:
                with suppress(OSError):
                    mark.unlink()

    def driven(self) -> frozenset[str]:
        """Return the cycles whose steps some process is running now."""
        marks = (self.repo.locks / "driven").glob("*")
        return frozenset(composed(mark.name) for mark in marks if is_marked(mark))

    def landing(self, wait: float = limits.LOCK_WAIT_SECONDS) -> AbstractContextManager[None]:
        """Return the lock that lets one cycle land at a time."""
        return locked(self.repo.locks / "landing.lock", wait)

    def clear_locks(self) -> None:
        """Remove the git lock files that a killed driver left behind."""
        if refs.was_interrupted(self.repo):
            with self.log.exclusive():
                refs.clear_stale_locks(self.repo)
        if worktrees.stale_index_locks(self.repo):
            with suppress(Busy), self.landing(wait=0):
                worktrees.clear_index_locks(self.repo)


# The parsers are imported on first use: loading pydantic takes longer than a whole idle tick.


@functools.lru_cache(maxsize=8)
def parse_policy(data: bytes, name: str, *, is_history: bool = False) -> "Policy":
    from cyclegate.config.parsing import parse, text_of
    from cyclegate.config.policy import Policy

    return parse(Policy, text_of(data, name), name, is_history=is_history)


def _forge_remote(policy: bytes) -> str | None:
    """Return a policy's ``forge.remote``, without validating the rest."""
    import tomllib

    try:
        remote = tomllib.loads(decode_config(policy, "The policy"))["forge"]["remote"]
    except (BadInput, ValueError, LookupError, TypeError, RecursionError):
        return None  # If the policy is invalid, whatever needs it says why.
    return remote if isinstance(remote, str) else None


def cycle_of(definition: Definition) -> "Cycle":
    """Return a cycle as it was registered, whatever its file says now.

    Once a test reproduces the cycle's report, the criterion names that test's files.
    """
    cycle = parse_cycle(definition.registration.text, definition.registration.file.path)
    if definition.reproduction is None:
        return cycle
    test = definition.reproduction
    filled = {
        "run": commands.with_files(cycle.acceptance.run, test.runner_files),
        "files": test.paths,
    }
    return cycle.model_copy(update={"acceptance": cycle.acceptance.model_copy(update=filled)})


@functools.lru_cache(maxsize=64)
def parse_cycle(text: str, name: str) -> "Cycle":
    from cyclegate.config.cycle import Cycle
    from cyclegate.config.parsing import parse

    return parse(Cycle, text, name, is_history=True)


def main_branch(project: Project) -> str | None:
    """Return the repository's main branch, or None if that is ambiguous.

    It is the remote's default branch, or else the only branch with a usual default name, or else
    the only branch.
    """
    branches = {name for name in project.repo.branches() if not is_log(name)}
    head = project.git.attempt("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD").stdout
    remote = head.decode(errors="replace").strip().removeprefix("refs/remotes/origin/")
    usual = {project.repo.config.get("init.defaultbranch", "main"), "main", "master"}
    found = branches & {remote} or branches & usual or branches
    return found.pop() if len(found) == 1 else None


def is_owners_branch(project: Project, branch: str) -> bool:
    """Return whether this is the main branch, or one on which the owner has registered a cycle.

    Anybody can create a branch with a policy of their own. So until the owner has seen a cycle,
    only the policy on one of these branches is trusted.
    """
    if branch == main_branch(project):
        return True
    definitions = (each.definition for each in project.log.ledger.everything())
    return any(
        each.registration.branch == branch and not each.objections and not each.preapproved
        for each in definitions
    )

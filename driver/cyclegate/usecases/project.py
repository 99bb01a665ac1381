"""A repository under the driver: what every use case starts from."""

import functools
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cyclegate.core import limits
from cyclegate.core.changes import Oid
from cyclegate.core.errors import BadInput, SetupError
from cyclegate.core.layout import LAYOUTS, Layout
from cyclegate.core.status import Status
from cyclegate.effects.git import refs, trees, worktrees
from cyclegate.effects.git.repository import Repository
from cyclegate.effects.locks import Busy, locked
from cyclegate.effects.log import Log

if TYPE_CHECKING:
    from cyclegate.core.schema.cycle import Cycle
    from cyclegate.core.schema.policy import Policy


class Rules(NamedTuple):
    """The policy as one commit has it."""

    layout: Layout
    policy: "Policy"


class Project:
    def __init__(self, repo: Repository) -> None:
        self.repo = repo
        self.git = repo.git
        self.log = Log(repo)
        self._rules: dict[Oid, Rules] = {}

    @classmethod
    def find(cls, folder: Path | None = None) -> "Project":
        return cls(Repository.find(folder or Path.cwd()))

    def tip(self, branch: str) -> Oid:
        if tip := self.repo.tip(branch):
            return tip
        raise SetupError(f"The branch {branch} is gone. Bring it back, or withdraw its cycles.")

    def rules(self, commit: Oid) -> Rules:
        """Never from the checkout or the work, where a builder could have written them."""
        if commit not in self._rules:
            self._rules[commit] = self._read_rules(commit)
        return self._rules[commit]

    def _read_rules(self, commit: Oid) -> Rules:
        for layout in LAYOUTS:
            if (data := trees.read(self.git, commit, layout.policy)) is not None:
                return Rules(layout, parse_policy(data, layout.policy))
        local = [each.policy for each in LAYOUTS if (self.repo.root / each.policy).exists()]
        raise BadInput(
            f"{local[0]} isn't committed on the target branch, and only what is committed counts. "
            f"Run `git add {local[0]}` and commit it."
            if local
            else "The target branch has no gates/policy.toml. Run `cyclegate init`, and commit it.",
            code="no-policy",
        )

    def driving(self, cycle_id: str, wait: float = 0) -> AbstractContextManager[None]:
        return locked(self.repo.locks / "cycles" / f"{cycle_id}.lock", wait)

    def landing(self, wait: float = limits.LOCK_WAIT_SECONDS) -> AbstractContextManager[None]:
        return locked(self.repo.locks / "landing.lock", wait)

    def clear_locks(self) -> None:
        """Take away what a killed driver left that would stand in git's way."""
        if refs.was_interrupted(self.repo):
            with self.log.exclusive():
                refs.clear_stale_locks(self.repo)
        if worktrees.stale_index_locks(self.repo):
            with suppress(Busy), self.landing(wait=0):
                worktrees.clear_index_locks(self.repo)


# These import late: pydantic takes longer to load than an idle tick takes to run.


@functools.lru_cache(maxsize=8)
def parse_policy(data: bytes, name: str) -> "Policy":
    from cyclegate.core.schema.parsing import parse, text_of
    from cyclegate.core.schema.policy import Policy

    return parse(Policy, text_of(data, name), name)


def cycle_of(status: Status) -> "Cycle":
    """As it was registered."""
    return parse_cycle(status.registration.text, status.registration.file.path)


def parse_cycle(text: str, name: str) -> "Cycle":
    from cyclegate.core.schema.cycle import Cycle
    from cyclegate.core.schema.parsing import parse

    return parse(Cycle, text, name)

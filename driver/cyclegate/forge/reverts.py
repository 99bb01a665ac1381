"""Notices when the target reverts a cycle that was merged, or brings it back."""

import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec import field

from cyclegate.forge import tracking
from cyclegate.forge.context import Followed, Link
from cyclegate.git import diffs, history, trees
from cyclegate.git.command import Git
from cyclegate.git.history import Commit
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.state_files import StateFile, read_state, write_state
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid

_REVERTS = re.compile(r"^This reverts commit ([0-9a-f]{40,64})\b", re.MULTILINE)


class _Searched(StateFile, frozen=True):
    up_to: dict[Oid, Oid] = field(default_factory=dict)
    """For each merged cycle's commit, the target's tip at the last search."""


def notice_reverts(link: Link, statuses: Sequence[Status]) -> None:
    """Search the targets' new commits, and log each merged cycle that they revert or restore."""
    path = link.project.repo.state / "reverts"
    before, after = read_state(path, _Searched).up_to, {}
    due: dict[tuple[Oid, Oid], list[Followed]] = defaultdict(list)
    tips = {branch: link.tip(branch) for branch in {status.branch for status in statuses}}
    for status in statuses:
        pull, commit, tip = status.landing.pull, status.landing.commit, tips[status.branch]
        if pull and pull.was_merged and commit and status.draft and tip:
            after[commit] = tip
            if before.get(commit) != tip:
                due[before.get(commit, status.draft.base), tip].append(Followed(link, status))
    search = _Search(link.project.git)
    for (since, tip), cycles in due.items():
        if history.has_all(search.git, [since]):
            commits = list(history.commits(search.git, "--first-parent", tip, f"^{since}"))
            for cycle in cycles:
                _log_outcome(cycle, search, commits)
    if after != before:
        write_state(path, _Searched(after))


def _log_outcome(cycle: Followed, search: "_Search", commits: Sequence[Commit]) -> None:
    status, pull = cycle.status, cycle.status.landing.pull
    assert pull and status.draft
    state = pull.state
    for commit in filter(lambda commit: commit.parents, commits):
        makes, undoes, named = search.effects(commit)
        if status.draft.change == undoes or status.id in named:
            state = "reverted"
        elif status.draft.change == makes:
            state = "merged"
    tracking.follow(cycle, replace(pull, state=state))


class _Search:
    """Works out what each commit does only once, however many cycles there are."""

    def __init__(self, git: Git) -> None:
        self.git = git
        self._effects: dict[Oid, tuple[str, str, set[str]]] = {}

    def effects(self, commit: Commit) -> tuple[str, str, set[str]]:
        """Return the fingerprints of its change and of the opposite, and the cycles that it names.

        The opposite finds a revert with any message. The names find one that needed changes.
        """
        if commit.oid not in self._effects:
            parent = trees.tree_of(self.git, commit.parents[0])
            self._effects[commit.oid] = (
                diffs.fingerprint(self.git, parent, commit.tree, context=0),
                diffs.fingerprint(self.git, commit.tree, parent, context=0),
                self._cycles_reverted_by(commit),
            )
        return self._effects[commit.oid]

    def _cycles_reverted_by(self, commit: Commit) -> set[str]:
        found: set[str] = set()
        for each in self._brought_in_by(commit.oid):
            for reverted in _REVERTS.findall(each.message):
                for original in self._brought_in_by(reverted):
                    found.update(cited.cycle for cited in trailers.citations(original.message))
        return found

    def _brought_in_by(self, name: Oid) -> list[Commit]:
        """Return a commit, and if it is a merge, the commits that it merges."""
        if None in history.look_up(self.git, [f"{name}^"]):
            return []
        return list(history.commits(self.git, name, f"^{name}^"))

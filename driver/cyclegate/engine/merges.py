"""Finds out from git alone whether a cycle that landed on its own branch has been merged."""

from cyclegate.engine.messages import body_of
from cyclegate.engine.project import Project
from cyclegate.git import history, trees
from cyclegate.lifecycle.status import Status
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid


def is_merged(project: Project, landed: Status, tip: Oid) -> bool:
    """Whether the history of ``tip`` has the cycle's change: merged, squashed or rebased."""
    mentions = history.commits(project.git, "-F", f"--grep={landed.id}", tip)
    is_cited = any(_is_copy(project, commit, landed) for commit in mentions)
    return is_cited or _has_change(project, landed, tip)


def _is_copy(project: Project, commit: history.Commit, landed: Status) -> bool:
    """Whether a commit is a cycle's own, or a copy that cites it and changes its files."""
    if commit.oid == landed.landed:
        return True
    if not commit.parents or landed.id not in _cited_cycles(project, commit):
        return False
    if landed.earlier_commits:  # The copy could be of the commit from before a revision.
        return False
    return _drafted_paths(project, landed) <= changed_paths(project, commit.parents[0], commit.oid)


def _cited_cycles(project: Project, commit: history.Commit) -> set[str]:
    """Return the cycles that a commit claims to come from, without those that it only quotes."""

    def cited_body(citation: trailers.Citation) -> str:
        status = project.log.ledger.get(citation.cycle)
        return body_of(status) if status else ""

    cited = trailers.unquoted(trailers.citations(commit.message), cited_body)
    return {each.cycle for each in cited if each.anchor}


def _has_change(project: Project, landed: Status, tip: Oid) -> bool:
    """Whether a later commit already has all of the change, as after a squash with no trailers."""
    git, draft, paths = project.git, landed.draft, _drafted_paths(project, landed)
    if not (draft and paths):
        return False
    old = trees.tree_of(git, draft.base)
    for commit in history.commits(git, tip, f"^{draft.base}", paths=sorted(paths)[:100]):
        if (cited := _cited_cycles(project, commit)) and landed.id not in cited:
            continue  # It is another cycle's own work.
        tree, conflicts = trees.merge(git, old, draft.tree, commit.tree)
        if tree == commit.tree and not conflicts:
            return True
    return False


def _drafted_paths(project: Project, landed: Status) -> set[str]:
    """Return the paths that a draft changes, or none if this clone doesn't have the draft."""
    assert landed.draft
    sides = (landed.draft.base, landed.draft.tree)
    return changed_paths(project, *sides) if history.has_all(project.git, sides) else set()


def changed_paths(project: Project, old: Oid, new: Oid) -> set[str]:
    return {change.path for change in trees.changes(project.git, old, new)}

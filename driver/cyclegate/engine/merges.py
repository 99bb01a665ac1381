"""Searches a branch for a cycle that landed elsewhere. ``matching`` judges each commit."""

from cyclegate.engine.matching import Answer, Landed, compare
from cyclegate.engine.messages import body_of
from cyclegate.engine.project import Project
from cyclegate.git import history, trees
from cyclegate.lifecycle.events import Draft
from cyclegate.lifecycle.status import Status
from cyclegate.text import well_formed
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid

_PATHS_SEARCHED = 100
"""Keeps git's command line short. A commit with the whole change touches any of its paths."""


def is_merged(project: Project, status: Status, tip: Oid) -> bool:
    """Whether the history of ``tip`` has the cycle's change: merged, squashed or rebased."""
    assert status.draft and status.landing.commit
    return has_change(project, status, status.draft, status.landing.commit, tip)


def has_change(project: Project, status: Status, draft: Draft, approved: Oid, tip: Oid) -> bool:
    """Like ``is_merged``, for any of a cycle's drafts and the commit that it was approved as."""
    git, paths = project.git, []
    if history.has_all(git, [draft.base, draft.tree]):  # Another clone may have made the draft.
        paths = sorted(trees.changed_paths(git, draft.base, draft.tree))
    landed = Landed(status.id, approved, draft, tuple(map(well_formed, paths)))

    # A cycle that was retried after a revert has its first merge below its base.
    since = [f"^{draft.base}"] if paths and status.landing.reverted_at else []
    mentions = history.commits(git, "-F", f"--grep={status.id}", tip, *since)
    candidates = [each for each in mentions if status.id in _cited_cycles(project, each)]
    if paths:  # A squash may have lost its trailers.
        candidates += history.commits(git, tip, f"^{draft.base}", paths=paths[:_PATHS_SEARCHED])
    for commit in candidates:
        cited = _cited_cycles(project, commit)
        if cited and status.id not in cited:
            continue  # It is another cycle's own work.
        # After a revision, the trailers could be those of the earlier commit.
        is_cited = bool(cited) and not status.landing.earlier_commits
        if compare(git, commit, landed, is_cited=is_cited) is not Answer.UNRELATED:
            return True
    return False


def _cited_cycles(project: Project, commit: history.Commit) -> set[str]:
    """Return the cycles that a commit claims to come from, without those that it only quotes."""

    def cited_body(citation: trailers.Citation) -> str:
        status = project.log.ledger.get(citation.cycle)
        return body_of(status.definition) if status else ""

    cited = trailers.unquoted(trailers.citations(commit.message), cited_body)
    return {each.cycle for each in cited if each.anchor}

"""Finds pull requests that were merged with something other than what was approved.

Anybody who can push can add to a pull request, and a forge may then squash it under a message of
its own. So the evidence here comes from the content, the history and the log.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from cyclegate.audit.commits import is_plain_merge
from cyclegate.audit.logs import Fault, Landing, Remark, VerifiedLog
from cyclegate.engine import matching
from cyclegate.git import history, trees
from cyclegate.git.command import Git
from cyclegate.git.history import Commit
from cyclegate.lifecycle.values import replace
from cyclegate.text import well_formed
from cyclegate.trust.changes import Change, Oid

_PATHS_SEARCHED = 100
"""Keeps git's command line short."""


def find_altered_squash(
    git: Git,
    landing: Landing,
    tips: Sequence[Oid],
    heads: Sequence[Oid],
    accounted: Collection[Oid],
) -> Remark | None:
    """Look for an inexact copy of a landing, of which its target has no exact one.

    Args:
        git: The repository.
        landing: A landing on a branch of its own.
        tips: The copies of its target branch.
        heads: The copies of its own branch, which may have more commits by now.
        accounted: The commits that are known to be some cycle's work.
    """
    pull = landing.status.landing.pull
    if pull and pull.number and pull.state == "closed":
        return None  # The forge says that it wasn't merged, so any likeness is somebody's own work.
    base = landing.draft.base
    if landing.paths and history.has_all(git, [base]):
        versions = [each for each in (landing.draft.tree, *heads) if history.has_all(git, [each])]
        since = ("--no-merges", "--full-history", *tips, f"^{base}")
        for commit in history.commits(git, *since, paths=landing.paths[:_PATHS_SEARCHED]):
            if commit.oid not in accounted and _comes_from(git, commit, landing, versions):
                return _fault(landing, commit.oid, "it differs from the change that was approved")
    if pull and pull.state == "merged":
        message = (
            f"The pull request of {landing.cycle} was merged, but no commit on {landing.branch} is "
            "the change that was approved. See what the forge merged, or fetch the branch."
        )
        return Remark(Fault.ALTERED_COMMIT, message, landing.commit, landing.cycle)
    return None


def _comes_from(git: Git, commit: Commit, landing: Landing, versions: Sequence[Oid]) -> bool:
    """Whether a commit has some of the pull request's work, or says that it merges it."""
    if not commit.parents:
        return False
    if _is_named_as_a_squash(commit, landing):
        return True
    changes = trees.changes(git, commit.parents[0], commit.oid)
    own = [change for change in changes if well_formed(change.path) in landing.paths]
    # This needs only the log, so it works in a clone that never had the pull request's branch.
    tree = trees.edit(git, commit.parents[0], {change.path: change.new for change in own})
    if matching.match_exactly(git, replace(commit, tree=tree), [landing.change]):
        return True
    return any(_shares_an_edit(git, commit, own, landing.draft.base, each) for each in versions)


def _is_named_as_a_squash(commit: Commit, landing: Landing) -> bool:
    subject = landing.message.body.partition("\n")[0]
    return bool(re.match(rf"{re.escape(subject)} \([#!]\d+\)", commit.message))


def _shares_an_edit(
    git: Git, commit: Commit, changes: Sequence[Change], base: Oid, version: Oid
) -> bool:
    """Whether a commit brings in all that a version of the work does to one of its files."""
    base_tree, version_tree = trees.tree_of(git, base), trees.tree_of(git, version)
    edited = {change.path for change in trees.changes(git, base_tree, version_tree)}

    def files_lacking_it(tree: Oid) -> set[str]:
        merged, conflicts = trees.merge(git, base_tree, version_tree, onto=tree)
        return {*conflicts, *(change.path for change in trees.changes(git, tree, merged))}

    before = files_lacking_it(trees.tree_of(git, commit.parents[0]))
    gained = edited & before - files_lacking_it(commit.tree)
    return any(change.path in gained for change in changes)


def find_altered_merge(
    git: Git, landing: Landing, tip: Oid, accounted: Collection[Oid]
) -> Remark | None:
    """Check that the merge which brought a landed commit into ``tip`` brought nothing with it."""
    merge, side = None, _line_to(git, landing.commit, tip)
    while side and side[0].parents[0] != landing.commit:
        merge = side[0]
        lacking = history.outside(git, [landing.commit], merge.parents[1:2])
        side = [] if lacking else _line_to(git, landing.commit, merge.parents[1])
    if merge is None or _is_a_pull(merge, landing.branch):
        return None
    for commit in side:
        if commit.oid not in accounted and not is_plain_merge(git, commit):
            return _fault(
                landing, merge.oid, f"it also has {commit.oid[:12]}, which nobody approved"
            )
    return None


def _line_to(git: Git, commit: Oid, tip: Oid) -> list[Commit]:
    """Return the first parents of ``tip`` that descend from a commit, oldest first."""
    descendants = {
        each.oid: each for each in history.commits(git, "--ancestry-path", f"{commit}..{tip}")
    }
    line = []
    while tip in descendants:
        line.append(descendants[tip])
        tip = descendants[tip].parents[0]
    return line[::-1]


def _is_a_pull(merge: Commit, branch: str) -> bool:
    """`git pull` makes the target itself the second parent, with everybody's commits on it."""
    return bool(
        re.match(rf"Merge (remote-tracking )?branch '(\S+/)?{re.escape(branch)}'", merge.message)
    )


def find_unapproved_merges(log: VerifiedLog) -> Iterator[Remark]:
    """Yield a fault for each draft that was published for review, and merged with no approval."""
    for status in log.ledger.everything():
        pull = status.landing.pull
        if pull and pull.state == "merged" and not status.landing.commit:
            message = (
                f"The pull request of {status.id} was merged, but no maintainer approved a "
                f"verified commit of it. See `cyclegate log {status.id}`."
            )
            yield Remark(Fault.UNAPPROVED, message, pull.commit, status.id)


def _fault(landing: Landing, commit: Oid, cause: str) -> Remark:
    message = (
        f"{commit[:12]} merges {landing.cycle} into {landing.branch}, but {cause}. "
        f"See `git diff {commit[:12]}^ {commit[:12]}`."
    )
    return Remark(Fault.ALTERED_COMMIT, message, commit, landing.cycle)

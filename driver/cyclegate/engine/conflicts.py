"""Finds the undecided cycles whose work conflicts with a cycle's own."""

import itertools
from collections.abc import Sequence

from cyclegate.engine.project import Project
from cyclegate.engine.waiting import is_ahead
from cyclegate.git import history, trees, union
from cyclegate.lifecycle.status import Status
from cyclegate.trust.changes import Oid, paths_overlap


def conflicting(
    project: Project,
    status: Status,
    known_to_merge: Sequence[Status] = (),
    most_merges: int | None = None,
) -> tuple[str, ...]:
    """Return the undecided cycles that are ahead of this one, and whose work conflicts with it.

    With ``most_merges``, only that many of those that share a path with it are tried.
    """
    ledger, git = project.log.read(), project.git
    own_stack = (*ledger.steps_under(status), *ledger.steps_above(status))
    left_out = {each.id for each in (*own_stack, *known_to_merge)}
    others = [other for other in ledger.unfinished() if other.id not in left_out]
    others = [other for other in others if is_ahead(other, status)]
    if not others:
        return ()
    # A cycle whose work is missing ran in another clone. If it lands, a replay finds any conflict.
    present = set(history.look_up(git, list({oid for other in others for oid in _sides(other)})))
    others = [other for other in others if present.issuperset(_sides(other))]
    ours, *theirs = trees.changed_paths_of_each(git, [_sides(each) for each in (status, *others)])
    pairs = zip(others, theirs, strict=True)
    overlapping = (other for other, paths in pairs if paths_overlap(ours, paths))
    tried = itertools.islice(overlapping, most_merges)
    return tuple(other.id for other in tried if _conflicts(project, other, status))


def _sides(status: Status) -> tuple[Oid, Oid]:
    """Return the base of a cycle's work, and its tree."""
    assert status.latest and status.latest.base
    return status.latest.base, status.latest.work.tree


def _conflicts(project: Project, other: Status, status: Status) -> bool:
    git = project.git
    (our_base, ours), (their_base, theirs) = _sides(status), _sides(other)
    patterns = project.rules(our_base).policy.landing.union
    _, conflicts = union.merge(git, trees.tree_of(git, their_base), theirs, ours, patterns)
    if conflicts and other.registration.on:  # Our tree may only lack the steps under that one.
        _, conflicts = union.merge(git, trees.tree_of(git, our_base), ours, theirs, patterns)
    return bool(conflicts)

"""Stacks: a cycle with ``on`` is built on the draft of another, the *step under it*.

Such a cycle follows that draft as any other follows its branch, so the ordinary replays and rebases
keep its work and its approval. What this module adds is when it has to wait. Once the step under
it is on the branch, it is an ordinary cycle. An idle tick calls this, so the module stays light.
"""

from msgspec import Struct

from cyclegate.engine import provenance, waiting
from cyclegate.engine.project import Project
from cyclegate.git import history, trees
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Delay


class Footing(Struct, frozen=True):
    """What a cycle should be based on now."""

    commit: Oid | None
    """None if the branch is gone, or if the step has nothing to build on."""
    step: str | None = None
    """The step under the cycle, unless that is on the branch."""


def footing_of(project: Project, status: Status) -> Footing:
    step = status.registration.on
    if step is None or waiting.has_landed(project, step, status.branch):
        return Footing(project.target(status.branch))
    return Footing(_commit_to_build_on(project, step, status.branch), step)


def tip(project: Project, status: Status) -> Oid:
    """Return the commit to base a cycle on. Raises Delay or SetupError if there is none."""
    footing = footing_of(project, status)
    if footing.commit:
        return footing.commit
    if footing.step:
        raise Delay(Code.CONFLICT, f"The step under it, {footing.step}, has no draft.")
    return project.tip(status.branch)


def _commit_to_build_on(project: Project, step: str, branch: str) -> Oid | None:
    lower = project.log.ledger.get(step)
    if lower is None or lower.branch != branch or not lower.has_standing_draft:
        return None
    if provenance.is_foreign(project, step):  # Its tree could have any policy, and so run anything.
        return None
    assert lower.draft
    commit = lower.landing.commit or lower.draft.commit
    if not history.has_all(project.git, [commit]):
        return None
    under = footing_of(project, lower)
    if under.step and not stands_on(project, lower, under.commit):
        return None
    return commit


def stands_on(project: Project, status: Status, commit: Oid | None) -> bool:
    """Whether a cycle's base has this commit's files. An approval changes only the commit."""
    if commit is None or status.base is None:
        return False
    if commit == status.base:
        return True
    return trees.tree_of(project.git, commit) == trees.tree_of(project.git, status.base)


def must_wait(project: Project, status: Status, footing: Footing) -> bool:
    """Whether the step under a cycle keeps it from being built, or from landing."""
    if footing.step is None:
        return False
    if footing.commit is None:
        return True
    if status.state is not State.APPROVED or status.base != footing.commit:
        return False
    # On a branch of its own, it may follow a step that has also been approved onto one.
    is_approved = project.log.ledger[footing.step].state is State.LANDED
    return not (is_approved and status.lands_on != status.branch)

"""Makes a commit that somebody pushed onto a pull request part of its cycle, as a person's edit.

A cycle's pull request has one commit. So the edit is folded into the next draft, which names its
author, and the branch is replaced only once that draft has passed the checks.
"""

from cyclegate.engine.messages import body_of
from cyclegate.engine.terms import Terms
from cyclegate.errors import Refused
from cyclegate.forge.clients.base import PullRequest
from cyclegate.forge.context import Followed
from cyclegate.git import history, trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import timeline
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.values import replace
from cyclegate.review import revising
from cyclegate.review.edits import with_edit_placed
from cyclegate.text import listed, one_line
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid
from cyclegate.trust.defusing import defused
from cyclegate.trust.reasons import Refusal


def unadopted(cycle: Followed) -> Oid | None:
    """Return the tip of the cycle's branch, if it has a change that the cycle's work lacks."""
    head, landing = cycle.head, cycle.status.landing
    if head is None or head in (landing.adopted, landing.pull and landing.pull.commit):
        return None
    if head in _own_commits(cycle):
        return None
    # Merging the target into the branch, or rebasing it, changes nothing of its own.
    is_only_updated = _tree_without_edit(cycle, head) == trees.tree_of(cycle.project.git, head)
    return None if is_only_updated else head


def _own_commits(cycle: Followed) -> set[Oid]:
    found = set()
    for event in timeline(cycle.project.git, cycle.status):
        if isinstance(event, ev.Drafted):
            found.add(event.draft.commit)
        elif isinstance(event, ev.Land):
            found.add(event.commit)
    return found


def _fork_point(cycle: Followed, head: Oid) -> Oid | None:
    base = cycle.base_tip
    if base is None:
        return None
    answer = cycle.project.git.attempt("merge-base", head, base)
    return answer.stdout.decode().strip() or None


def _tree_without_edit(cycle: Followed, head: Oid) -> Oid | None:
    """Return what ``head`` would hold if it had only caught up with its base, or else None."""
    project, landing = cycle.project, cycle.status.landing
    known = landing.adopted or (landing.pull and landing.pull.commit)
    fork = _fork_point(cycle, head)
    if not (known and fork and history.has_all(project.git, [known])):
        return None
    earlier_fork = _fork_point(cycle, known)
    if not (earlier_fork and project.repo.is_ancestor(earlier_fork, fork)):
        return None
    return history.merged(project.git, known, fork)


def was_merged_unchanged(cycle: Followed, found: PullRequest) -> bool:
    """Whether a merge brought in the published commit's change, and nothing else."""
    git, pull = cycle.project.git, cycle.status.landing.pull
    assert pull
    if found.head == pull.commit:
        return True
    [merge] = history.commits(git, "-1", found.merged_as or found.head)
    if not (merge.parents and history.has_all(git, [pull.commit])):
        return False
    # After a rebase, the parent may be another commit of the pull request. The audit reports those.
    return history.merged(git, merge.parents[0], pull.commit) == merge.tree


def adopt(cycle: Followed) -> None:
    """Log a teammate's commit on an open pull request as a revision, in their name."""
    status, pull = cycle.status, cycle.status.landing.pull
    if not (pull and pull.state == "open" and revising.can_revise(status)):
        return
    head = unadopted(cycle)
    if head is None or cycle.has_handled(f"commit-{head}") or cycle.is_foreign:
        return
    earlier = status.decision.revision
    if earlier and earlier.is_edited and status.state is not State.FAILED:
        return  # One edit is checked at a time.
    people = _authors(cycle, head)
    event = replace(
        _on_top(cycle, head) or _whole_branch(cycle, head),
        message=_crediting(cycle, people),
        pushed=head,
        handles=(f"commit-{head}",),
        actor=people[-1].rpartition("<")[2].removesuffix(">") or "unknown",
    )
    cycle.log(event)
    cycle.link.say(f"{status.id}: took {head[:12]}, by {listed(people)}, as an edit to check.")


def _on_top(cycle: Followed, head: Oid) -> ev.Revise | None:
    """Return the revision that adds the teammate's edit to the work, or None if that conflicts."""
    project, status, earlier = cycle.project, cycle.status, cycle.status.decision.revision
    work = (earlier or revising.draft_to_revise(project, status, None)).work
    before = _tree_without_edit(cycle, head)
    if before is None or (earlier and earlier.is_whole):
        return None
    tree, conflicts = trees.merge(project.git, before, trees.tree_of(project.git, head), work.tree)
    if conflicts:
        return None
    revision = revising.build_revision(status, work, replace(work, tree=tree), None)
    return with_edit_placed(project, status, ev.Revise(revision=revision))


def _whole_branch(cycle: Followed, head: Oid) -> ev.Revise:
    """Return the revision that takes the branch as it is, as after a conflict was resolved."""
    git, status, fork = cycle.project.git, cycle.status, _fork_point(cycle, head)
    published = status.landing.published
    # An edit that the owner has made since the branch was published isn't on it.
    has_every_edit = published and status.decision.edits == published.version.edits
    if fork and published and (has_every_edit or status.landing.adopted):
        work, draft = published.version.work, published.version.draft
        # A draft also holds the records, which the driver writes again on top of the work.
        tree, conflicts = trees.merge(git, draft.tree, work.tree, trees.tree_of(git, head))
        try:
            start = Terms.of(cycle.project, status).moved_to(fork).start
        except Refusal:
            start = None
        if start and not conflicts:
            whole = ev.Work(start, tree, statement=work.statement, is_revised=True)
            revision = revising.build_revision(status, whole, whole, None)
            return ev.Revise(revision=replace(revision, is_whole=True))
    raise Refused(
        f"{status.id} can't take {head[:12]} from {status.pull_branch}: it conflicts with the "
        "frozen test, the owner's edit or the records. The branch is left as it is. Push a commit "
        "that leaves those files alone, or close the pull request.",
        code="foreign-commit",
    )


def _authors(cycle: Followed, head: Oid) -> list[str]:
    """Return ``Name <email>`` for each person who added to the branch, the latest last."""
    git, pull = cycle.project.git, cycle.status.landing.pull
    assert pull
    people = []
    commits = list(history.commits(git, head, f"^{pull.commit}", f"^{cycle.base_tip}"))
    for commit in commits or history.commits(git, "-1", head):
        # Amending the cycle's own commit keeps its author.
        who = "%cn <%ce>" if trailers.citations(commit.message) else "%an <%ae>"
        shown = git.line("rev-list", "-1", "--no-commit-header", f"--format={who}", commit.oid)
        people.append(defused(one_line(shown)))
    latest_first = dict.fromkeys(reversed(people))
    return list(reversed(latest_first))


def _crediting(cycle: Followed, people: list[str]) -> str:
    """Return the cycle's commit message, with these people as co-authors."""
    definition = cycle.status.definition
    _, own = trailers.split(definition.message or "")
    lines = dict.fromkeys([*own, *(f"Co-authored-by: {person}" for person in people)])
    return "\n".join([body_of(definition), *lines])

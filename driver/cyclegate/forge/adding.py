"""`add --issue` and `add --label`, which take issues on the owner's word."""

from collections.abc import Collection, Sequence

from cyclegate.backlog import registration
from cyclegate.backlog.reports import Added
from cyclegate.engine import writer
from cyclegate.engine.project import Project, cycle_of
from cyclegate.errors import BadInput
from cyclegate.forge.clients import connect
from cyclegate.forge.clients.base import Issue
from cyclegate.forge.issue_reports import (
    cycles_by_issue,
    define,
    has_no_draft,
    redefinition,
    text_of,
    with_comments,
)
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import person
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.text import listed
from cyclegate.trust.conversations import Comment, worth_reading


def add(
    project: Project,
    branch: str | None,
    numbers: Collection[int],
    labels: Collection[str],
    *,
    no_test: bool,
) -> list[Added]:
    """Add issues for `add`. One that is named again updates its cycle, if that has no draft."""
    branch, _ = registration.target(project, branch)
    forge = project.forge(branch)
    client = connect(project.repo, forge) if forge else None
    if client is None:
        raise BadInput(
            "Nothing was added: --issue and --label need [forge] with a preset in the policy.",
            code="no-forge",
        )
    named = {issue.number: issue for issue in client.issues(list(numbers))}
    if missing := [f"#{number}" for number in numbers if number not in named]:
        raise BadInput(f"Nothing was added: the repository has no issue {listed(missing)}.")
    known = cycles_by_issue(project)
    labelled = sorted(issue for label in labels for issue in client.labelled(label))
    new = {issue.number: issue for issue in labelled if issue.number not in known}
    added = []
    for issue in (named | new).values():
        said = client.read_issue(issue, None).comments
        added.append(
            _add_one(project, branch, issue, said, known.get(issue.number), no_test=no_test)
        )
    return added


def _add_one(
    project: Project,
    branch: str,
    issue: Issue,
    said: Sequence[Comment],
    known: Status | None,
    *,
    no_test: bool,
) -> Added:
    text, _ = with_comments(text_of(issue), worth_reading(said))
    actor, handles = person(project.repo), tuple(comment.id for comment in said)
    if known is None or known.branch != branch or known.state is State.WITHDRAWN:
        cycle_id, defined = define(project, branch, ev.Issue(issue.number), text)
        defined = replace(defined, no_test=no_test)
        writer.take_over(project)
        event = ev.Register(registration=defined, actor=actor, handles=handles)
        return Added(registration.open_cycle(project, cycle_id, event), is_new=True)
    if has_no_draft(known) and text != cycle_of(known.definition).goal:
        update = replace(redefinition(project, known, text), actor=actor)
        known = registration.redefine(project, known.id, update, seen=known)
    return Added(known, is_new=False)

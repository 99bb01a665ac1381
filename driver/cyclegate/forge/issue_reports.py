"""An issue as a cycle's report: its text with its comments, and the cycle that it defines."""

from collections.abc import Sequence

from cyclegate.backlog import registration, reports
from cyclegate.config import limits
from cyclegate.engine.project import Project, cycle_of
from cyclegate.forge.clients.base import Issue
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import FINISHED
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.review import comments
from cyclegate.trust.conversations import Comment

_COMMENTS = "\n\n## Comments on the issue\n\n"


def cycles_by_issue(project: Project) -> dict[int, Status]:
    """Return the latest cycle for each issue."""
    found = {}
    for status in sorted(project.log.read().everything(), key=lambda status: status.opened):
        name, _, number = status.id.partition("-")
        if status.registration.issue:
            found[status.registration.issue.number] = status
        elif name == "issue" and number.isdecimal():  # Before format 3, only the id named it.
            found[int(number)] = status
    return found


def has_no_draft(status: Status) -> bool:
    return status.decision.last_draft is None and status.state not in FINISHED


def text_of(issue: Issue) -> str:
    """Return an issue's title and text, shortened to leave room for its comments."""
    body = issue.body.replace(_COMMENTS.strip(), "Comments")  # That heading marks where it ends.
    text = f"{' '.join(issue.title.split())}\n\n{body}"
    return text[: limits.BUG_REPORT_BYTES // 2].strip()


def with_comments(own_text: str, said: Sequence[Comment]) -> tuple[str, list[Comment]]:
    """Return an issue's text with as many of these comments as fit, and those comments."""
    quotes, quoted = comments.quote_all(said, limits.BUG_REPORT_BYTES // 4)
    return f"{own_text}{_COMMENTS}{quotes}" if quoted else own_text, quoted


def without_comments(status: Status) -> str:
    """Return the issue's own text, as its cycle has it."""
    return cycle_of(status.definition).goal.partition(_COMMENTS)[0]


def define(
    project: Project, branch: str, issue: ev.Issue | None, text: str, cycle_id: str | None = None
) -> tuple[str, ev.Registration]:
    """Return the id and the registration of a cycle for a report, under the policy's backlog."""
    name = cycle_id or f"issue-{issue.number if issue else ''}"
    report = reports.Report(name, text, text.partition("\n")[0])
    source = reports.cycle_file(project, report, reports.policy_with_backlog(project, branch))
    source = source._replace(id=cycle_id or source.id)
    prepared = registration.prepare(project, source, branch)
    return source.id, replace(prepared.registration, issue=issue)


def redefinition(project: Project, status: Status, text: str) -> ev.Replace:
    """Return the event that starts a cycle again from a new text, and keeps its note."""
    _, defined = define(project, status.branch, status.registration.issue, text, status.id)
    updated = replace(
        status.registration, text=defined.text, file=defined.file, title=defined.title
    )
    return ev.Replace(registration=updated, note=status.decision.note)

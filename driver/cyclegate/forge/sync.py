"""The steps of ``cyclegate sync``, in order. Each is safe to repeat after a failure."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, CyclegateError, combined_exit_code
from cyclegate.forge import (
    commands,
    issues,
    publishing,
    remotes,
    stacks,
    teammates,
    tracking,
    upkeep,
)
from cyclegate.forge.clients import connect
from cyclegate.forge.clients.base import Issue
from cyclegate.forge.context import Followed, Link
from cyclegate.forge.issue_reports import cycles_by_issue
from cyclegate.forge.reverts import notice_reverts
from cyclegate.forge.sharing import SharedLog
from cyclegate.lifecycle.log import Superseded
from cyclegate.lifecycle.states import FINISHED
from cyclegate.lifecycle.status import Status
from cyclegate.locks import Busy, locked

Step = Callable[[Followed], None]

_READING: Sequence[Step] = (
    teammates.adopt,  # Before any other revision, which then builds on their edit.
    issues.withdraw_if_closed,
    commands.obey,  # Before a review, so that a request for changes beats an approval.
    issues.update,
    tracking.take_review,
    stacks.restack,  # Before a conflict or a failing check is blamed on the step's own work.
    upkeep.look_after,
    commands.keep_comments,
)
_WRITING: Sequence[Step] = (publishing.publish, publishing.reply)


@dataclass
class SyncResult:
    done: list[str] = field(default_factory=list)
    """A sentence for each thing that changed."""
    warnings: list[str] = field(default_factory=list)
    faults: list[CyclegateError] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return combined_exit_code(fault.exit_code for fault in self.faults)

    @contextmanager
    def continue_on_error(self) -> Iterator[None]:
        """Record an expected error, so that it doesn't stop the rest of the sync."""
        try:
            yield
        except Superseded:
            pass  # Somebody has just decided something. The next sync starts from that.
        except CyclegateError as fault:
            if fault not in self.faults:  # After a rate limit, every request raises the same one.
                self.faults.append(fault)


def sync(project: Project, *, push: bool) -> SyncResult:
    """Fetch from the forge, and act on what has happened there. With ``push``, also write to it."""
    remote = project.remote(project.home_branch)
    if remote is None:
        raise BadInput(
            'There is nothing to sync with. Add [forge] with remote = "origin" to the policy, '
            "and commit it.",
            code="no-forge",
        )
    result, shared = SyncResult(), None
    say, warn = result.done.append, result.warnings.append
    with locked(project.repo.locks / "sync.lock"):
        remotes.fetch(project.repo, remote, f"+refs/heads/*:refs/remotes/{remote}/*")
        forge = project.forge(project.home_branch)
        assert forge
        project.clear_locks()
        if forge.log_remote:
            shared = SharedLog(project, forge.log_remote, say, warn)
            shared.receive()
        with result.continue_on_error():
            settings = forge.model_copy(update={"remote": remote})
            link = Link(project, settings, connect(project.repo, settings), say, warn)
            _sync_cycles(link, result, push=push)
            link.conversations.save()
        if shared and push:
            with result.continue_on_error():
                shared.send()
    return result


def _sync_cycles(link: Link, result: SyncResult, *, push: bool) -> None:
    if link.project.log.is_followed():  # Only the clone that writes the log may decide anything.
        for cycle in _look_up(link, {}):
            with result.continue_on_error():
                commands.keep_comments(cycle)
        return
    # These need only git, so they work even if the forge's API doesn't.
    for status in _followed(link):
        _take_steps(Followed(link, status), tracking.notice_merge, (), result)
    with result.continue_on_error():
        notice_reverts(link, list(link.project.log.read().everything()))

    # Issues are read before pull requests. So if a merge has closed one, the merge is seen too.
    found: dict[int, Issue] = {}
    with result.continue_on_error():
        _read_issues(link, result, found)
    latest = cycles_by_issue(link.project)
    by_cycle = {latest[number].id: issue for number, issue in found.items() if number in latest}
    steps = [*_READING, *_WRITING] if push else _READING
    for cycle in _look_up(link, by_cycle):
        _take_steps(cycle, tracking.refresh, steps, result)


def _read_issues(link: Link, result: SyncResult, found: dict[int, Issue]) -> None:
    """Add the labelled issues that are new, and collect every issue that a cycle needs."""
    client, label = link.client, link.settings.label
    if client is None:
        return
    known = cycles_by_issue(link.project)
    for issue in sorted(client.labelled(label)) if label else ():
        found[issue.number] = issue
        with result.continue_on_error():
            issues.take(link, issue, known.get(issue.number))
    sources = filter(None, (status.registration.issue for status in _followed(link)))
    others = sorted({source.number for source in sources} - found.keys())
    found.update((issue.number, issue) for issue in client.issues(others))


def _followed(link: Link) -> list[Status]:
    statuses = list(filter(_is_followed, link.project.log.read().everything()))
    return stacks.bottom_up(statuses)


def _is_followed(status: Status) -> bool:
    pull, issue = status.landing.pull, status.registration.issue
    if status.state not in FINISHED:
        return bool(pull or issue)
    if status.awaits_merge or (pull and pull.state in ("pushed", "open", "reverted")):
        return True
    # The comment on its issue is brought up to date by the next `sync --push`.
    age = datetime.now(UTC) - datetime.fromisoformat(status.at)
    return bool(issue and issue.is_labelled and age < timedelta(days=1))


def _look_up(link: Link, found: dict[str, Issue]) -> list[Followed]:
    """Return the cycles to follow, each with its issue and its pull request."""
    cycles = [Followed(link, status, found.get(status.id)) for status in _followed(link)]
    by_number = {}
    for cycle in cycles:
        pull = cycle.status.landing.pull
        if pull is None or pull.number is None or pull.state == "merged":
            continue
        if pull.state != "closed" or cycle.head:  # It can be reopened while its branch exists.
            by_number[pull.number] = cycle
    for each in link.client.pulls(list(by_number)) if link.client else ():
        by_number[each.number].found = each
    return cycles


def _take_steps(cycle: Followed, first: Step, rest: Sequence[Step], result: SyncResult) -> None:
    """Take one cycle's steps. If the first fails, the rest are skipped.

    A cycle that a run is busy with is left for the next sync, since an event in the middle of a
    build would make the driver start it again.
    """
    project, cycle_id = cycle.project, cycle.status.id
    with result.continue_on_error(), suppress(Busy, tracking.NotFetched), project.driving(cycle_id):
        cycle.status = project.log.read()[cycle_id]
        if cycle.status.is_landing:
            return
        first(cycle)
        for step in rest:
            with result.continue_on_error():
                step(cycle)

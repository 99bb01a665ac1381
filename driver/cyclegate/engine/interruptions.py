"""Keeps the work of a build that didn't finish, so that the next attempt is shown it."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from cyclegate.engine.context import CycleContext, Journal
from cyclegate.errors import CyclegateError
from cyclegate.git import history, trees
from cyclegate.git.repository import Repository
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Refusal
from cyclegate.workspace import rescue
from cyclegate.workspace.gitdirs import History
from cyclegate.workspace.pool import Provisions, open_workspace
from cyclegate.workspace.snapshot import InvalidSnapshot
from cyclegate.workspace.workspace import Workspace


def keep_unfinished(journal: Journal, take: Callable[[], ev.Work]) -> None:
    """Log what a build had done when it was cut short, unless it can't be committed."""
    with suppress(Refusal):
        work = take()
        if work.tree != work.start or work.statement:
            journal.append(ev.Keep(work=work))


def keep_interrupted(
    journal: Journal, take: Callable[[Sequence[str]], ev.Work], secrets: Sequence[str]
) -> None:
    """Log what a build had done when something else stopped it. No error here hides that cause."""
    with suppress(CyclegateError, OSError):
        keep_unfinished(journal, lambda: take(secrets))


def insure(
    context: CycleContext, workspace: Workspace, first: Oid, prepared: Oid
) -> AbstractContextManager[None]:
    """Note what ``recover`` will need if the driver is killed during the build that comes next."""
    build = rescue.Build(
        files=workspace.working_copy.files,
        number=context.status.attempts.total + 1,
        latest=_latest_tree(context.status),
        start=context.terms.start,
        first=first,
        prepared=prepared,
        checked_out=workspace.tree,
    )
    return rescue.insured(context.project.repo, context.id, build)


def recover(context: CycleContext) -> CycleContext:
    """Log the last build's work if its driver was killed, and return the context after that."""
    repo, status = context.project.repo, context.status
    if not (found := rescue.find(repo, context.id)):
        return context
    build, folder = found
    is_unlogged = _latest_tree(status) in (None, build.latest)
    is_readable = history.has_all(repo.git, [build.first, build.prepared, build.checked_out])
    if build.number == status.attempts.total and is_unlogged and is_readable:
        with suppress(InvalidSnapshot):
            tree = _read_work(repo, build, folder, _secrets(context))
            if tree not in (build.first, _latest_tree(status)):
                context.journal.append(ev.Keep(work=ev.Work(build.start, tree)))
    rescue.forget(repo, context.id)
    # In a round, the terms stand on the last kept round, which the status alone doesn't say.
    return replace(context.at(context.journal.status), terms=context.terms)


def _latest_tree(status: Status) -> Oid | None:
    return status.latest.work.tree if status.latest else None


def _secrets(context: CycleContext) -> Sequence[str]:
    """Return the secrets that the build was given, which its work may not contain."""
    build = context.terms.cycle.build
    secrets = context.base().factory.secrets(build.pass_env if build else ())
    if build and build.agent:
        return (*secrets, *context.plugins.builder().secrets(context, build.agent))
    return secrets


def _read_work(repo: Repository, build: rescue.Build, folder: Path, secrets: Sequence[str]) -> Oid:
    git, tree = repo.git, build.checked_out
    alone = History(trees.commit(git, tree, [], "An interrupted build\n"), is_isolated=True)
    with open_workspace(repo, tree, alone, Provisions(), kind="fill") as copy:
        left = copy.with_files(build.files, folder).snapshot(secrets).tree
    edits = {change.path: change.new for change in trees.changes(git, build.prepared, left)}
    return trees.edit(git, build.first, edits)

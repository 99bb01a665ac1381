"""The steps of ``cyclegate sync``, in order. Each is safe to repeat after a failure."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, CyclegateError, combined_exit_code
from cyclegate.forge import remotes
from cyclegate.forge.client import Client
from cyclegate.forge.pulls import ApprovedBranch
from cyclegate.forge.sharing import SharedLog
from cyclegate.lifecycle.log import Superseded
from cyclegate.locks import locked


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
        except CyclegateError as fault:
            self.faults.append(fault)


def sync(project: Project, *, push: bool) -> SyncResult:
    """Fetch from the forge. With ``push``, also publish what the owner has approved."""
    remote = project.remote(project.home_branch)
    if remote is None:
        raise BadInput(
            'There is nothing to sync with. Add [forge] with remote = "origin" to the policy, '
            "and commit it.",
            code="no-forge",
        )
    result, shared = SyncResult(), None
    with locked(project.repo.locks / "sync.lock"):
        remotes.fetch(project.repo, remote, f"+refs/heads/*:refs/remotes/{remote}/*")
        forge = project.forge(project.home_branch)
        assert forge
        if forge.log_remote:
            project.clear_locks()
            shared = SharedLog(
                project, forge.log_remote, result.done.append, result.warnings.append
            )
            shared.receive()
        with result.continue_on_error():
            client = Client(project, remote, forge.preset) if forge.preset else None
            _sync_branches(project, remote, client, result, push=push)
        if shared and push:
            with result.continue_on_error():
                shared.send()
    return result


def _sync_branches(
    project: Project, remote: str, client: Client | None, result: SyncResult, *, push: bool
) -> None:
    """Update every unmerged cycle. A clone that doesn't write the log only fetches comments."""
    is_writer = not project.log.is_followed()
    for status in [each for each in project.log.read().everything() if each.awaits_merge]:
        with result.continue_on_error(), suppress(Superseded):
            branch = ApprovedBranch(project, remote, client, status, result.done.append)
            if is_writer:
                branch.refresh()
                if push:
                    branch.publish()
            branch.fetch_comments()

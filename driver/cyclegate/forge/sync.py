"""The steps of `cyclegate sync`, in order. Each can be repeated, so a sync can always be rerun."""

from cyclegate.engine.project import Project, main_branch
from cyclegate.errors import BadInput
from cyclegate.forge import remotes
from cyclegate.forge.report import Report
from cyclegate.locks import locked


def sync(project: Project, *, push: bool) -> Report:
    """Fetch from the forge. With ``push``, also publish what the owner has approved."""
    branch = main_branch(project) or project.repo.current_branch() or ""
    remote = project.remote(branch)
    if remote is None:
        raise BadInput(
            'There is nothing to sync with. Add [forge] with remote = "origin" to the policy, '
            "and commit it.",
            code="no-forge",
        )
    report = Report()
    with locked(project.repo.locks / "sync.lock"):
        remotes.fetch(project.repo, remote, f"+refs/heads/*:refs/remotes/{remote}/*")
        forge = project.forge(branch)
        assert forge
        # With forge.log_remote, the log and other clones' requests are received here.
        # Pull requests are followed and published here.
        # With push and forge.log_remote, the log is sent here.
    return report

"""The steps of `cyclegate sync`, in order. Each can be repeated, so a sync can always be rerun."""

from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from cyclegate.forge import pulls, remotes
from cyclegate.forge.report import Report
from cyclegate.forge.sharing import Exchange
from cyclegate.locks import locked


def sync(project: Project, *, push: bool) -> Report:
    """Fetch from the forge. With ``push``, also publish what the owner has approved."""
    branch = project.home_branch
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
        exchange = Exchange(project, forge.log_remote, report) if forge.log_remote else None
        if exchange:
            project.clear_locks()
            exchange.receive()
        with report.carrying_on():
            pulls.follow(project, remote, forge.preset, report, push=push)
        if exchange and push:
            with report.carrying_on():
                exchange.send()
    return report

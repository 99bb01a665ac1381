"""The command that talks to a forge: sync."""

from typing import Annotated

import typer

from cyclegate.cli.arguments import Json
from cyclegate.cli.output import show, tell
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.forge.sync import sync
from cyclegate.review.documents import document, fault_document


def sync_command(
    push: Annotated[
        bool, typer.Option("--push", help="Also push approved branches, and open pull requests.")
    ] = False,
    quiet: Annotated[
        bool, typer.Option("--quiet", help="Print nothing if nothing changed, as cron needs.")
    ] = False,
    as_json: Json = False,
) -> int:
    """Fetch from the forge, and learn what became of each pull request."""
    project = Project.find()
    before = project.log.read().seq
    report = sync(project, push=push)
    changed = [status for status in project.log.read().everything() if status.seq > before]
    answer = {
        "format": FORMAT,
        "done": report.done,
        "warnings": report.warnings,
        "faults": [fault_document(fault) for fault in report.faults],
        "cycles": [document(status) for status in changed],
    }
    show(
        as_json, answer, "\n".join(report.done) or ("" if report.faults or quiet else "Up to date.")
    )
    for text in (*report.warnings, *(fault.message for fault in report.faults)):
        tell(text)
    return report.exit_code

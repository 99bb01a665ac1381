from typing import Annotated

import typer

from cyclegate.audit.audit import audit
from cyclegate.audit.logs import Remark
from cyclegate.audit.report import Report
from cyclegate.cli.output import Json, print_json, show
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from cyclegate.text import counted, listed, one_line

_SHOWN = 10


def command(
    require: Annotated[
        str | None,
        typer.Option(metavar="RANGE", help="Fail unless all of these came through a cycle."),
    ] = None,
    rerun: Annotated[
        str | None, typer.Option(metavar="ID", help="Run the checks again on its landed tree.")
    ] = None,
    attest: Annotated[
        str | None, typer.Option(metavar="ID", help="Print an in-toto Statement of its landing.")
    ] = None,
    as_json: Json = False,
) -> int:
    """Check the log, and the branch against it. Any clone will do."""
    if [require, rerun, attest].count(None) < 2:
        raise BadInput("Give only one of --require, --rerun and --attest.", code="usage")
    project = Project.find()
    report = audit(project, require)
    if attest is not None:
        from cyclegate.audit.report import statement

        print_json(statement(project.repo, report, attest))
        return 0
    if rerun is not None:
        return _rerun(project, report, rerun, as_json)
    show(as_json, _document(report), _text(report))
    return 1 if report.faults else 0


def _document(report: Report) -> dict[str, object]:
    return {
        "format": FORMAT,
        "verdict": "fail" if report.faults else "pass",
        "faults": report.faults,
        "notes": report.notes,
        "logs": {book.tip.name: book.tip.commit for book in report.books},
        "events": report.events,
        "landings": len(report.carriers),
        "signers": report.signed,
        "required": report.required,
    }


def _text(report: Report) -> str:
    if report.faults:
        first, *others = report.faults
        verdict = f"The audit fails ({first.code}). {first.message}"
        return "\n".join([verdict, *_lines(others), *_lines(report.notes)])
    logs = listed([book.tip.name for book in report.books])
    lines = [
        f"The audit passes: {counted(len(report.carriers), 'landed cycle')}, "
        f"and {counted(report.events, 'event')} in {logs}."
    ]
    if report.required is not None:
        lines.append(f"The range has {counted(report.required, 'commit')}, none without a cycle.")
    lines += [f"{key} signed {counted(n, 'approval')}." for key, n in report.signed.items()]
    if unsigned := len(report.carriers) - report.signed.total():
        lines.append(f"No signature backs {counted(unsigned, 'approval')}: only the log's word.")
    return "\n".join([*lines, *_lines(report.notes)])


def _lines(remarks: list[Remark]) -> list[str]:
    lines = [f"  {each.code}: {one_line(each.message)}" for each in remarks[:_SHOWN]]
    more = len(remarks) - _SHOWN
    return [*lines, f"  And {more} more, which --json lists."] if more > 0 else lines


def _rerun(project: Project, report: Report, cycle_id: str, as_json: bool) -> int:
    from cyclegate.audit.rerun import rerun
    from cyclegate.cli import live

    with live.progress() as progress:
        ran = rerun(project, report.carrier(cycle_id), progress)
    lines = [f"{ran.cycle} gives {ran.verdict} on {ran.commit[:12]} (sandbox: {ran.sandbox})."]
    lines += [f"  {one_line(result.name)}: {result}" for result in ran.results]
    lines += [f"  {one_line(name)}: not run, as an agent judges it" for name in ran.skipped]
    if ran.exit_code:
        lines.append(f"See `cyclegate logs {ran.cycle}`.")
    show(as_json, ran, "\n".join(lines))
    return ran.exit_code

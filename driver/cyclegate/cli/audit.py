"""Commands for an auditor: log and audit."""

import csv
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable
from datetime import time
from enum import StrEnum
from typing import Annotated

import msgspec
import typer

from cyclegate.audit.audit import audit
from cyclegate.audit.logs import Note, Remark
from cyclegate.audit.query import Cycles, Entry, Filter, History, detail, document, moment
from cyclegate.audit.report import Report, statement
from cyclegate.cli import live
from cyclegate.cli.arguments import Json, parsing, require_at_most_one
from cyclegate.cli.output import aligned, print_json, say, show, tell
from cyclegate.config.formats import FORMAT
from cyclegate.config.patterns import clean_pattern
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from cyclegate.lifecycle.states import State
from cyclegate.text import counted, listed, one_line

_COLUMNS = ("at", "cycle", "step", "state", "actor", "detail")
_REMARKS_SHOWN = 10


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


def log_command(
    name: Annotated[
        str | None,
        typer.Argument(metavar="ID|COMMIT", help="Only this cycle, or the one behind this commit."),
    ] = None,
    state: Annotated[
        list[State] | None,
        typer.Option("--state", metavar="STATE", help="Only events that led to this state."),
    ] = None,
    path: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Only cycles that changed a matching path."),
    ] = None,
    actor: Annotated[
        str | None,
        typer.Option(metavar="WHO", help="Only events by this email address, or by `driver`."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="From this ISO date or time, in UTC.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Up to and including this date.")
    ] = None,
    form: Annotated[Format | None, typer.Option("--format", help="Default: table.")] = None,
    as_json: Json = False,
) -> None:
    """Show who did what and when, and every verdict, oldest first."""
    require_at_most_one(json=as_json, format=form)
    span = _parse_time("--since", since, time.min), _parse_time("--until", until, time.max)
    wanted = Filter(state or (), actor, *span)
    history = History(Project.find().repo)
    entries = history.entries(_select_cycles(history, name, path))
    chosen = (entry for entry in entries if wanted.admits(entry.event))
    if as_json:
        events = [msgspec.Raw(msgspec.json.encode(document(entry))) for entry in chosen]
        print_json({"format": FORMAT, "events": events})
    elif form is Format.JSONL:
        _print_jsonl(chosen)
    elif form is Format.CSV:
        _print_csv(chosen)
    else:
        _print_table(chosen)


def _parse_time(flag: str, text: str | None, day_at: time) -> str | None:
    try:
        return None if text is None else moment(text.strip(), day_at=day_at)
    except (ValueError, OverflowError):
        raise BadInput(
            f"{flag}: {text!r} isn't an ISO date. Write 2026-12-25, or 2026-12-25T09:30+01:00."
        ) from None


def _select_cycles(history: History, name: str | None, path: str | None) -> Cycles | None:
    cycles = None
    if name is not None:
        cycles, warning = history.named(name)
        if warning:
            tell(warning)
    if path is None:
        return cycles
    with parsing("--path"):
        pattern = clean_pattern(path)
    return history.touching(pattern) if cycles is None else cycles & history.touching(pattern)


def _row(entry: Entry) -> tuple[str, ...]:
    event = entry.event
    cells = (event.at, event.cycle, event.step, event.state or "", event.actor, detail(event))
    return tuple(map(one_line, cells))


def _print_table(entries: Iterable[Entry]) -> None:
    rows = [tuple(map(str.upper, _COLUMNS)), *map(_row, entries)]
    if len(rows) == 1:
        tell("No event in the log matches.")
        return
    say("\n".join(aligned(rows)))


def _print_jsonl(entries: Iterable[Entry]) -> None:
    sys.stdout.buffer.writelines(msgspec.json.encode(document(each)) + b"\n" for each in entries)
    sys.stdout.flush()


def _print_csv(entries: Iterable[Entry]) -> None:
    # Every cell is quoted, so a spreadsheet that splits at semicolons keeps it whole.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
    writer.writerow([*_COLUMNS, "log", "seq", "log_commit"])
    for entry in entries:
        cells = (*_row(entry), one_line(entry.log), str(entry.event.seq), entry.commit)
        writer.writerow(map(_escape_formula, cells))
    sys.stdout.flush()


def _escape_formula(cell: str) -> str:
    """Prefix a quote to a cell that a spreadsheet would otherwise run as a formula."""
    is_formula = unicodedata.normalize("NFKC", cell).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def audit_command(
    require: Annotated[
        str | None,
        typer.Option(metavar="RANGE", help="Fail unless every commit in RANGE came from a cycle."),
    ] = None,
    rerun: Annotated[
        str | None, typer.Option(metavar="ID", help="Rerun a cycle's checks on its landed tree.")
    ] = None,
    trust_policy: Annotated[
        bool,
        typer.Option(
            "--trust-policy", help="Let --rerun lift the sandbox or pass variables, if asked to."
        ),
    ] = False,
    attest: Annotated[
        str | None, typer.Option(metavar="ID", help="Print an in-toto Statement for a landing.")
    ] = None,
    as_json: Json = False,
) -> int:
    """Verify the log, and check the branch against it. This works in any clone."""
    require_at_most_one(require=require, rerun=rerun, attest=attest)
    project = Project.find()
    report = audit(project, require)
    if attest is not None:
        print_json(statement(project.repo, report, attest))
        return 0
    if rerun is not None:
        return _rerun(project, report, rerun, as_json, is_trusted=trust_policy)
    show(as_json, _audit_document(report), _audit_text(report))
    return 1 if report.faults else 0


def _audit_document(report: Report) -> dict[str, object]:
    return {
        "format": FORMAT,
        "verdict": "fail" if report.faults else "pass",
        "faults": report.faults,
        "notes": report.notes,
        "logs": {each.tip.name: each.tip.commit for each in report.logs},
        "events": report.events,
        "landings": len(report.matches),
        "signers": report.signed,
        "policies": report.policies,
        "required": report.required,
    }


def _audit_text(report: Report) -> str:
    if report.faults:
        first, *others = report.faults
        verdict = f"The audit fails ({first.code}). {first.message}"
        return "\n".join([verdict, *_remark_lines(others), *_remark_lines(report.notes)])
    logs = listed([each.tip.name for each in report.logs])
    is_unmerged = any(note.code is Note.NOT_MERGED for note in report.notes)
    cycles = counted(len(report.matches), "approved cycle" if is_unmerged else "landed cycle")
    lines = [f"The audit passes: {cycles}, and {counted(report.events, 'event')} in {logs}."]
    if report.required is not None:
        lines.append(f"The range has {counted(report.required, 'commit')}, all from cycles.")
    lines += [f"{key} signed {counted(n, 'approval')}." for key, n in report.signed.items()]
    for commit, count in Counter(report.policies.values()).items():
        lines.append(f"The policy at {commit[:12]} judged {counted(count, 'cycle')}.")
    if unsigned := len(report.matches) - report.signed.total():
        lines.append(
            f"No signature backs {counted(unsigned, 'approval')}, so the log is the only evidence."
        )
    return "\n".join([*lines, *_remark_lines(report.notes)])


def _remark_lines(remarks: list[Remark]) -> list[str]:
    lines = [f"  {each.code}: {one_line(each.message)}" for each in remarks[:_REMARKS_SHOWN]]
    more = len(remarks) - _REMARKS_SHOWN
    return [*lines, f"  And {more} more, which --json lists."] if more > 0 else lines


def _rerun(
    project: Project, report: Report, cycle_id: str, as_json: bool, *, is_trusted: bool
) -> int:
    from cyclegate.audit.rerun import (
        rerun,  # It loads the sandbox, which a plain audit doesn't use.
    )

    with live.progress() as progress:
        ran = rerun(project, report.landed_commit(cycle_id), progress, is_trusted=is_trusted)
    lines = [f"Reran {ran.cycle} on {ran.commit[:12]}: {ran.verdict} (sandbox: {ran.sandbox})."]
    lines += [f"  {one_line(result.name)}: {result}" for result in ran.results]
    lines += [f"  {one_line(name)}: skipped, because an agent judges it" for name in ran.skipped]
    if ran.exit_code:
        lines.append(f"See `cyclegate logs {ran.cycle}`.")
    show(as_json, ran, "\n".join(lines))
    return ran.exit_code

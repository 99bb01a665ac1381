import csv
import sys
import unicodedata
from collections.abc import Iterable
from datetime import time
from enum import StrEnum
from typing import Annotated

import msgspec
import typer

from cyclegate.audit.query import Cycles, Entry, Filter, History, detail, document, moment
from cyclegate.cli.output import Json, aligned, print_json, say, tell
from cyclegate.config.formats import FORMAT
from cyclegate.config.patterns import clean_pattern
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput
from cyclegate.lifecycle.states import State
from cyclegate.text import one_line

_COLUMNS = ("at", "cycle", "step", "state", "actor", "detail")


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


def command(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[ID|COMMIT]", help="One cycle's events.", show_default=False),
    ] = None,
    state: Annotated[
        list[State] | None,
        typer.Option("--state", metavar="STATE", help="Events that left a cycle in this state."),
    ] = None,
    path: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Cycles that touched such a path.")
    ] = None,
    actor: Annotated[
        str | None, typer.Option(metavar="WHO", help="Events by this email, or by `driver`.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="From this ISO date or time, in UTC.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Up to and with it.")] = None,
    form: Annotated[Format | None, typer.Option("--format", help="A table by default.")] = None,
    as_json: Json = False,
) -> None:
    """Show who did what and when, and every verdict, oldest first."""
    if as_json and form:
        raise BadInput("Give only one of --json and --format.", code="usage")
    span = _moment("--since", since, time.min), _moment("--until", until, time.max)
    wanted = Filter(state or (), actor, *span)
    history = History(Project.find().repo)
    entries = history.entries(_cycles(history, name, path))
    chosen = (entry for entry in entries if wanted.admits(entry.event))
    if as_json:
        events = [msgspec.Raw(msgspec.json.encode(document(entry))) for entry in chosen]
        print_json({"format": FORMAT, "events": events})
    else:
        {Format.JSONL: _jsonl, Format.CSV: _csv, Format.TABLE: _table}[form or Format.TABLE](chosen)


def _moment(flag: str, text: str | None, day_at: time) -> str | None:
    try:
        return None if text is None else moment(text.strip(), day_at=day_at)
    except (ValueError, OverflowError):
        raise BadInput(
            f"{flag}: {text!r} isn't an ISO date. Write 2026-12-25, or 2026-12-25T09:30+01:00."
        ) from None


def _cycles(history: History, name: str | None, path: str | None) -> Cycles | None:
    cycles = None
    if name is not None:
        cycles, warning = history.named(name)
        if warning:
            tell(warning)
    if path is None:
        return cycles
    try:
        pattern = clean_pattern(path)
    except ValueError as error:
        raise BadInput(f"--path: {error}.") from None
    return history.touching(pattern) if cycles is None else cycles & history.touching(pattern)


def _row(entry: Entry) -> tuple[str, ...]:
    event = entry.event
    cells = (event.at, event.cycle, event.step, event.state or "", event.actor, detail(event))
    return tuple(map(one_line, cells))


def _table(entries: Iterable[Entry]) -> None:
    rows = [tuple(map(str.upper, _COLUMNS)), *map(_row, entries)]
    if len(rows) == 1:
        tell("The log has no such event.")
        return
    say("\n".join(aligned(rows)))


def _jsonl(entries: Iterable[Entry]) -> None:
    sys.stdout.buffer.writelines(msgspec.json.encode(document(each)) + b"\n" for each in entries)
    sys.stdout.flush()


def _csv(entries: Iterable[Entry]) -> None:
    # Every cell is quoted, so that a spreadsheet which splits at semicolons starts no new one.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
    writer.writerow([*_COLUMNS, "log", "seq", "log_commit"])
    for entry in entries:
        cells = (*_row(entry), one_line(entry.log), str(entry.event.seq), entry.commit)
        writer.writerow(map(_as_text, cells))
    sys.stdout.flush()


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = unicodedata.normalize("NFKC", cell).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell

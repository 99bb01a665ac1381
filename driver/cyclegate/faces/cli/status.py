from typing import Annotated

import typer

from cyclegate.core.formats import FORMAT
from cyclegate.core.ledger import Ledger
from cyclegate.core.status import Status
from cyclegate.core.text import counted, listed, one_line
from cyclegate.faces.cli.output import Json, print_json, say, show
from cyclegate.faces.documents import document, told
from cyclegate.usecases.project import Project

_RECENT = 5


def command(
    cycle_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="One cycle.", show_default=False)
    ] = None,
    as_json: Json = False,
) -> None:
    """Show where every cycle stands, or one in detail."""
    ledger = Project.find().log.read()
    if cycle_id is not None:
        show(as_json, document(ledger[cycle_id]), _detail(ledger[cycle_id]))
    elif as_json:
        statuses = sorted(ledger.everything(), key=lambda status: status.opened)
        cycles = [document(status) for status in statuses]
        print_json({"format": FORMAT, "paused": bool(ledger.paused), "cycles": cycles})
    else:
        say(_overview(ledger))


def _detail(status: Status) -> str:
    facts = {
        "title": status.registration.title,
        "branch": status.branch,
        "attempts": str(status.attempts),
        "sandbox": status.sandbox,
        "draft": status.draft.commit if status.draft else None,
        "digest": status.draft.digest if status.draft else None,
    }
    lines = [f"  {name:<9}{one_line(value)}" for name, value in facts.items() if value]
    return "\n".join([told(status), "", *lines])


def _overview(ledger: Ledger) -> str:
    recent = [ledger[cycle_id] for cycle_id in list(ledger.finished)[-_RECENT:]]
    rows = [_row(status) for status in (*recent, *ledger.unfinished())]
    lines = ["The loop is paused. Run `cyclegate resume`."] if ledger.paused else []
    if not rows:
        return "\n".join([*lines, "No cycle is registered. See `cyclegate register --help`."])
    rows.insert(0, ("CYCLE", "STATE", "ATTEMPTS", "WHY", "TITLE"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if earlier := len(ledger.finished) - len(recent):
        lines.append(f"And {counted(earlier, 'earlier cycle')}: see `cyclegate log`.")
    return "\n".join(lines)


def _row(status: Status) -> tuple[str, ...]:
    why = status.reason.code if status.reason else ""
    if status.waiting_for:
        why = f"waits for {listed(status.waiting_for, 2)}"
    return status.id, status.state, str(status.attempts), why, one_line(status.registration.title)

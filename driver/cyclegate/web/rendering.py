"""What the templates can use, and the escaping of every value that they print."""

import itertools
from collections.abc import Iterable
from typing import Any

from flask import Flask
from markupsafe import Markup

from cyclegate.git.patches import FileDiff, Role
from cyclegate.lifecycle import events as ev
from cyclegate.review import decisions, documents, highlighting, inbox, rounds, wording
from cyclegate.text import counted, escape_controls, one_line, safe_output
from cyclegate.web.chart import chart

OPEN_LINES = 300
"""Files start collapsed once this many lines of the diff are showing."""


def configure(app: Flask, repository: str) -> None:
    app.jinja_options = {"finalize": _escape_value, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(
        counted=counted, one_line=one_line, runs=_consecutive_groups, safe_output=safe_output
    )
    app.jinja_env.globals.update(
        can_rule=decisions.can_rule,
        chart=chart,
        documents=documents,
        optimiser=rounds,
        inbox=inbox,
        reviews=wording,
        spans=highlighting.spans,
        open_at_first=_open_at_first,
        remark=remark,
        repository=repository,
    )


def _escape_value(value: object) -> object:
    """Escape control characters in a template value. Jinja then escapes it as HTML."""
    return (
        escape_controls(value)
        if isinstance(value, str) and not isinstance(value, Markup)
        else value
    )


def _consecutive_groups(items: Any, attribute: str) -> list[tuple[Any, list[Any]]]:
    """Like Jinja's groupby, but it keeps the order."""
    groups = itertools.groupby(items, lambda item: getattr(item, attribute))
    return [(key, list(group)) for key, group in groups]


def _open_at_first(files: Iterable[FileDiff], is_proposal: bool) -> set[str]:
    """Return the paths of the files whose diff is expanded when the page opens."""
    paths, lines = set(), 0
    for file in files:
        # A proposal's cycle file is one of the driver's files, and is what the owner accepts.
        is_worth_reading = is_proposal or file.role is not Role.DRIVER
        if is_worth_reading and not file.is_long and lines < OPEN_LINES:
            paths.add(file.path)
            lines += sum(len(hunk.lines) for hunk in file.hunks)
    return paths


def remark(event: ev.Event) -> str:
    """Return the detail that the timeline shows beside an event."""
    match event:
        case ev.Refuse() | ev.Fail() | ev.Return() | ev.Wait() if event.reason:
            return event.reason.message
        case ev.Wait():
            return ", ".join(event.waiting_for)
        case ev.Reject() | ev.Retry() | ev.Withdraw():
            return event.note or ""
        case ev.Round():
            return f"{event.number}: {event.reason.message if event.reason else 'kept'}"
        case ev.Conclude():
            return event.why
        case ev.Revise():
            return event.revision.note or ""
        case ev.Adjudicate() | ev.Correct():
            return "; ".join(f"{each.ruling}: {each.reason}" for each in event.rulings)
        case ev.Land():
            return f"{event.commit[:12]} on {event.branch}"
    return ""

"""What the templates can use, and the escaping of every value that they print."""

import itertools
from collections.abc import Iterable
from typing import Any

from flask import Flask
from markupsafe import Markup

from cyclegate.audit.query import detail
from cyclegate.git.patches import FileDiff, Role
from cyclegate.lifecycle.situation import FOR_THE_OWNER, Group
from cyclegate.review import decisions, highlighting, inbox, overview, rounds, wording
from cyclegate.text import counted, escape_controls, one_line, safe_output
from cyclegate.web.chart import chart

_EXPANDED_LINES = 300
"""Files start collapsed once this many lines of the diff are showing."""


def configure(app: Flask, repository: str) -> None:
    app.jinja_options = {"finalize": _escape_value, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(
        counted=counted, one_line=one_line, group_in_order=_group_in_order, safe_output=safe_output
    )
    app.jinja_env.globals.update(
        repository=repository,
        inbox=inbox,
        can_rule=decisions.can_rule,
        Group=Group,
        FOR_THE_OWNER=FOR_THE_OWNER,
        format_cost=overview.format_cost,
        headline=wording.headline,
        warnings=wording.warnings,
        facts=wording.facts,
        failing_outputs=wording.failing_outputs,
        other_diffs=wording.other_diffs,
        ROLES=wording.ROLES,
        file_notes=wording.remarks,
        locate_finding=wording.about,
        split_sentence=wording.marked,
        ROUND_HEADINGS=rounds.HEADINGS,
        round_cells=rounds.cells,
        chart=chart,
        spans=highlighting.spans,
        expanded_paths=_expanded_paths,
        event_detail=detail,
    )


def _escape_value(value: object) -> object:
    """Escape control characters in a template value. Jinja then escapes it as HTML."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return escape_controls(str(value)) if is_text else value


def _group_in_order(items: Any, attribute: str) -> list[tuple[Any, list[Any]]]:
    """Like Jinja's groupby, but it keeps the order."""
    groups = itertools.groupby(items, lambda item: getattr(item, attribute))
    return [(key, list(group)) for key, group in groups]


def _expanded_paths(files: Iterable[FileDiff], is_proposal: bool) -> set[str]:
    """Return the paths of the files whose diff is expanded when the page opens."""
    paths, lines = set(), 0
    for file in files:
        # A proposal's cycle file is one of the driver's files, and is what the owner accepts.
        is_worth_reading = is_proposal or file.role is not Role.DRIVER
        if is_worth_reading and not file.is_long and lines < _EXPANDED_LINES:
            paths.add(file.path)
            lines += sum(len(hunk.lines) for hunk in file.hunks)
    return paths

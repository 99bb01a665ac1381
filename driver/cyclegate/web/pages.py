"""The web pages, and the handlers of their forms. Every request reads the log again."""

import itertools
import threading
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, current_app, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue as Answer
from markupsafe import Markup
from werkzeug import Response

from cyclegate.backlog import proposals
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, CyclegateError, SetupError
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.review import approval, decisions, documents, wording
from cyclegate.review.review import latest_output, review, timeline
from cyclegate.text import escape_controls, one_line, safe_output
from cyclegate.web.guard import HEADERS

LANDING_WAIT_SECONDS = 3
"""How long a request waits for a landing, so that a quick one is shown as done."""


class Landings:
    """Lands approved cycles in the background, because a landing may rerun every gate."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self.in_progress: set[str] = set()
        self.faults: dict[str, str] = {}

    def start(self, cycle_id: str) -> None:
        self.in_progress.add(cycle_id)
        self.faults.pop(cycle_id, None)
        # If the server stops first, the approval is in the log, and the next run lands it.
        thread = threading.Thread(target=self._land, args=[cycle_id], daemon=True)
        thread.start()
        thread.join(LANDING_WAIT_SECONDS)

    def _land(self, cycle_id: str) -> None:
        try:
            with self._lock:
                approval.land(Project.find(self._root), cycle_id, Progress())
        except (CyclegateError, OSError) as fault:
            self.faults[cycle_id] = str(fault)
        finally:
            self.in_progress.discard(cycle_id)


RECENT = 10
"""How many finished cycles the inbox lists."""

pages = Blueprint("pages", __name__)


def create_app(root: Path) -> Flask:
    app = Flask(__package__)
    app.config.update(ROOT=root, LANDINGS=Landings(root))
    app.jinja_options = {"finalize": _escape_value, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(one_line=one_line, runs=_consecutive_groups)
    app.jinja_env.globals.update(
        reviews=wording, documents=documents, remark=_remark, repository=root.name
    )
    app.register_blueprint(pages)
    app.after_request(_with_headers)
    return app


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


def _remark(event: ev.Event) -> str:
    """Return the detail that the timeline shows beside an event."""
    match event:
        case ev.Refuse() | ev.Fail() | ev.Return() | ev.Wait() if event.reason:
            return event.reason.message
        case ev.Wait():
            return ", ".join(event.waiting_for)
        case ev.Reject() | ev.Retry() | ev.Withdraw():
            return event.note or ""
        case ev.Adjudicate():
            return "; ".join(f"{each.ruling}: {each.reason}" for each in event.rulings)
        case ev.Land():
            return f"{event.commit[:12]} on {event.branch}"
    return ""


def _with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response


def _project() -> Project:
    if "project" not in g:
        g.project = Project.find(current_app.config["ROOT"])
    project: Project = g.project
    return project


def _landings() -> Landings:
    landings: Landings = current_app.config["LANDINGS"]
    return landings


@pages.get("/")
def index() -> Answer:
    ledger = _project().log.read()
    waiting = approval.inbox(ledger)
    return render_template(
        "inbox.html",
        ledger=ledger,
        waiting=waiting,
        others=[status for status in ledger.unfinished() if not approval.needs_owner(status)],
        finished=[ledger[cycle_id] for cycle_id in list(ledger.finished)[: -RECENT - 1 : -1]],
    )


@pages.get("/cycles/<cycle_id>")
def cycle(cycle_id: str) -> Answer:
    project, landings = _project(), _landings()
    is_landing = cycle_id in landings.in_progress
    shown = review(project, cycle_id)
    return render_template(
        "cycle.html",
        review=shown,
        status=shown.status,
        ledger=project.log.ledger,
        waiting=approval.inbox(project.log.ledger),
        needs_owner=approval.needs_owner(shown.status),
        is_landing=is_landing,
        fault=landings.faults.pop(cycle_id, None),
        timeline=timeline(project, shown.status),
        live=_live(shown.status, is_landing),
    )


@pages.get("/cycles/<cycle_id>/live")
def live(cycle_id: str) -> Answer:
    return _live(_project().log.read()[cycle_id], cycle_id in _landings().in_progress)


def _live(status: Status, is_landing: bool) -> dict[str, str]:
    label, text = latest_output(_project(), status) or ("", "")
    return {
        "version": f"{status.seq} {is_landing}",
        "label": label,
        "output": safe_output(text),
    }


@pages.post("/cycles/<cycle_id>/approve")
def approve(cycle_id: str) -> Answer:
    status = approval.approve(_project(), cycle_id, request.form["digest"], wait=False)
    _landings().start(status.id)
    return _back_to(status)


@pages.post("/cycles/<cycle_id>/accept")
def accept(cycle_id: str) -> Answer:
    return _back_to(proposals.accept(_project(), cycle_id))


@pages.post("/cycles/<cycle_id>/reject")
def reject(cycle_id: str) -> Answer:
    return _back_to(decisions.reject(_project(), cycle_id, request.form["reason"]))


@pages.post("/cycles/<cycle_id>/findings/<int:number>/<any(benign, real):ruling>")
def rule(cycle_id: str, number: int, ruling: str) -> Answer:
    reason = request.form["reason"]
    return _back_to(decisions.rule(_project(), cycle_id, reason=reason, **{ruling: [number]}))


def _back_to(status: Status) -> Answer:
    return redirect(url_for("pages.cycle", cycle_id=status.id), 303)


@pages.errorhandler(CyclegateError)
def refused(fault: CyclegateError) -> Answer:
    is_unknown = fault.code == "unknown-id"
    code = 400 if isinstance(fault, BadInput) else 503 if isinstance(fault, SetupError) else 409
    cycle_id = None if is_unknown else (request.view_args or {}).get("cycle_id")
    page = render_template("fault.html", fault=fault, cycle_id=cycle_id)
    return page, 404 if is_unknown else code

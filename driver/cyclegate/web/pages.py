"""The web pages, and the handlers of their forms. Every request reads the log's new events."""

import threading
from pathlib import Path

from flask import Blueprint, Flask, current_app, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue as Reply

from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, CyclegateError, SetupError
from cyclegate.lifecycle.log import timeline
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.review import approval, decisions, inbox
from cyclegate.review.overview import overview, with_details
from cyclegate.review.review import latest_output, review
from cyclegate.schedule import heartbeat
from cyclegate.text import safe_output, unix_lines
from cyclegate.web import rendering
from cyclegate.web.memory import Memory, Summary

pages = Blueprint("pages", __name__)
_deciding = threading.Lock()
"""Makes the second request of a double click wait, so that it sees what the first one did."""
_CHOICES = "accept, stack, revise, undo, reject, retry, retest, withdraw"
_LANDING_WAIT_SECONDS = 3
"""How long a request waits for a landing, so that a quick one is shown as done."""


class Landings:
    """Lands approved cycles in the background, because a landing may rerun every gate."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self.in_progress: set[str] = set()
        self.errors: dict[str, str] = {}

    def start(self, cycle_id: str) -> None:
        self.in_progress.add(cycle_id)
        self.errors.pop(cycle_id, None)
        # If the server stops first, the approval is in the log, and the next run lands it.
        thread = threading.Thread(target=self._land, args=[cycle_id], daemon=True)
        thread.start()
        thread.join(_LANDING_WAIT_SECONDS)

    def _land(self, cycle_id: str) -> None:
        try:
            with self._lock:
                approval.land(Project.find(self._root), cycle_id, Progress())
        except (CyclegateError, OSError) as error:
            self.errors[cycle_id] = str(error)
        finally:
            self.in_progress.discard(cycle_id)


def create_app(root: Path) -> Flask:
    app = Flask(__package__)
    app.config.update(ROOT=root, LANDINGS=Landings(root), MEMORY=Memory())
    rendering.configure(app, root.name)
    app.register_blueprint(pages)
    return app


def _project() -> Project:
    if "project" not in g:
        g.project = _memory().project(current_app.config["ROOT"])
    project: Project = g.project
    return project


def _memory() -> Memory:
    memory: Memory = current_app.config["MEMORY"]
    return memory


def _summary() -> Summary:
    if "summary" not in g:
        g.summary = _memory().summary(_project())
    summary: Summary = g.summary
    return summary


def _landings() -> Landings:
    landings: Landings = current_app.config["LANDINGS"]
    return landings


@pages.get("/")
def index() -> Reply:
    project, live = _project(), inbox_live()
    if "all" in request.args:
        shown = overview(project, show_all=True)
    else:
        shown = with_details(project, _summary().cycles)
    return render_template(
        "inbox.html",
        overview=shown,
        ledger=project.log.ledger,
        loop=heartbeat.read(project),
        live=live,
    )


@pages.get("/live")
def inbox_live() -> dict[str, str]:
    """Return a version that changes whenever the summary should be fetched again."""
    return {"version": f"{_summary().inputs} {heartbeat.read(_project()).stopped}"}


@pages.get("/cycles/<cycle_id>")
def cycle(cycle_id: str) -> Reply:
    # The version is read first, so that the page is never older than the version that it carries.
    project, landings, latest = _project(), _landings(), live(cycle_id)
    is_landing = cycle_id in landings.in_progress
    shown = review(project, cycle_id)
    status = shown.status
    is_approved = approval.pending_approval(status) is not None
    return render_template(
        "cycle.html",
        review=shown,
        status=status,
        situation=shown.situation,
        ledger=project.log.ledger,
        overview=with_details(project, _summary().cycles),
        choices=list(inbox.choices(project, status, shown.situation)),
        is_approved=is_approved,
        is_landing=is_landing and is_approved,
        warning=inbox.decision_warning(project, status, shown.situation),
        error=landings.errors.get(cycle_id) if is_approved else None,
        signing_command=approval.signing_command(project, status),
        timeline=timeline(project.git, status),
        live=latest,
    )


@pages.get("/cycles/<cycle_id>/live")
def live(cycle_id: str) -> dict[str, str]:
    """Return the cycle's latest output, and a version that changes with the rest of its page."""
    project = _project()
    ledger = project.log.read()
    status = ledger[cycle_id]
    label, text = latest_output(project, status) or ("", "")
    waiting = [entry.status.seq for entry in _summary().cycles.waiting]
    others = hash((*waiting, *(each.id for each in ledger.queue())))
    is_busy = cycle_id in _landings().in_progress, status.id in project.driven()
    version = f"{status.seq} {others} {is_busy} {project.target(status.branch)}"
    return {"version": version, "label": label, "output": safe_output(text)}


@pages.post("/cycles/<cycle_id>/approve")
def approve(cycle_id: str) -> Reply:
    digest, signature = request.form["digest"], _form_text("signature") or None
    with _deciding:
        status = _project().log.read()[cycle_id]
        is_started = status.landing.commit or status.id in _landings().in_progress
        if is_started and status.approval and status.approval.digest == digest:
            return _redirect_to(status)
        status = approval.approve(_project(), cycle_id, digest, wait=False, signature=signature)
        _landings().start(status.id)
    return _redirect_to(status)


@pages.post(f"/cycles/<cycle_id>/<any({_CHOICES}):name>")
def decide(cycle_id: str, name: str) -> Reply:
    note, seen = _form_text("note"), request.form.get("seen", type=int)
    with _deciding:
        status = inbox.apply_once(_project(), cycle_id, name, note, seen)
        if name == inbox.APPROVE_STACK.name:
            _landings().start(status.id)  # The queue lands the steps under it first.
    return _redirect_to(status)


@pages.post("/cycles/<cycle_id>/findings/<int:number>/<any(benign, real):ruling>")
def rule(cycle_id: str, number: int, ruling: str) -> Reply:
    if not (reason := _form_text("reason")):
        raise BadInput(f"Write a reason first. Why is finding {number} {ruling}?")
    with _deciding:
        return _redirect_to(decisions.rule_once(_project(), cycle_id, number, ruling, reason))


def _form_text(field: str) -> str:
    return unix_lines(request.form.get(field, "")).strip()


def _redirect_to(status: Status) -> Reply:
    return redirect(url_for("pages.cycle", cycle_id=status.id), 303)


@pages.errorhandler(CyclegateError)
def show_error(error: CyclegateError) -> Reply:
    is_unknown = error.code == "unknown-id"
    code = 400 if isinstance(error, BadInput) else 503 if isinstance(error, SetupError) else 409
    cycle_id = None if is_unknown else (request.view_args or {}).get("cycle_id")
    page = render_template("error.html", error=error, cycle_id=cycle_id)
    return page, 404 if is_unknown else code

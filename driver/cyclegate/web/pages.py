"""The web pages, and the handlers of their forms. Every request reads the log again."""

import threading
from pathlib import Path

from flask import Blueprint, Flask, current_app, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue as Answer
from werkzeug import Response

from cyclegate.config import ssh_keys
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, CyclegateError, SetupError
from cyclegate.lifecycle.log import Superseded
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.review import approval, decisions, documents, inbox
from cyclegate.review.review import latest_output, review, timeline
from cyclegate.schedule import heartbeat
from cyclegate.text import safe_output, unix_lines
from cyclegate.web import rendering
from cyclegate.web.guard import HEADERS
from cyclegate.web.landings import Landings

pages = Blueprint("pages", __name__)
_deciding = threading.Lock()
"""Makes the second request of a double click wait, so that it sees what the first one did."""


def create_app(root: Path) -> Flask:
    app = Flask(__package__)
    app.config.update(ROOT=root, LANDINGS=Landings(root))
    rendering.configure(app, root.name)
    app.register_blueprint(pages)
    app.after_request(_with_headers)
    return app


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
    project, live = _project(), inbox_live()
    overview = inbox.overview(project)
    return render_template(
        "inbox.html",
        ledger=project.log.ledger,
        overview=overview,
        waiting=overview.waiting,
        loop=heartbeat.read(project),
        live=live,
    )


@pages.get("/live")
def inbox_live() -> dict[str, str]:
    """Return a version that changes whenever the summary should be fetched again."""
    project = _project()
    ledger = project.log.read()
    driven = sum(map(project.is_driven, ledger.open))
    return {"version": f"{ledger.seq} {driven} {heartbeat.read(project).stopped}"}


@pages.get("/cycles/<cycle_id>")
def cycle(cycle_id: str) -> Answer:
    # The version is read first, so that the page is never older than the version that it carries.
    project, landings, latest = _project(), _landings(), live(cycle_id)
    is_landing = cycle_id in landings.in_progress
    shown = review(project, cycle_id)
    status = shown.status
    return render_template(
        "cycle.html",
        review=shown,
        status=status,
        ledger=project.log.ledger,
        waiting=inbox.waiting(project.log.ledger),
        choices=list(inbox.choices(status)),
        activity=inbox.activity(project, status),
        is_landing=is_landing,
        lapse=inbox.lapsed_approval(project, status),
        fault=landings.faults.get(cycle_id) if status.approval and not status.landed else None,
        sign_command=_sign_command(project, status),
        timeline=timeline(project, status),
        live=latest,
    )


def _sign_command(project: Project, status: Status) -> str | None:
    """Return the command that signs this draft's approval, if the policy requires a signature."""
    if not status.draft or inbox.group_of(status) is not inbox.Group.READY:
        return None
    tip = project.target(status.branch)
    if not tip or not project.rules(tip).policy.approvals.keys:
        return None
    words = ssh_keys.statement(status.id, status.draft.digest).decode().strip()
    return f"echo {words} | ssh-keygen -Y sign -n {ssh_keys.NAMESPACE} -f KEY"


@pages.get("/cycles/<cycle_id>/live")
def live(cycle_id: str) -> dict[str, str]:
    """Return the cycle's latest output, and a version that changes with the rest of its page."""
    project = _project()
    ledger = project.log.read()
    status = ledger[cycle_id]
    label, text = latest_output(project, status) or ("", "")
    others = [each.seq for each in inbox.waiting(ledger)], [each.id for each in ledger.queue()]
    is_busy = cycle_id in _landings().in_progress, project.is_driven(status.id)
    version = f"{status.seq} {others} {is_busy}"
    return {"version": version, "label": label, "output": safe_output(text)}


@pages.post("/cycles/<cycle_id>/approve")
def approve(cycle_id: str) -> Answer:
    digest, signature = request.form["digest"], _typed("signature") or None
    with _deciding:
        status = _project().log.read()[cycle_id]
        is_under_way = status.landed or status.id in _landings().in_progress
        if is_under_way and status.approval and status.approval.digest == digest:
            return _back_to(status)
        status = approval.approve(_project(), cycle_id, digest, wait=False, signature=signature)
        _landings().start(status.id)
    return _back_to(status)


@pages.post("/cycles/<cycle_id>/<any(accept, revise, undo, reject, retry, retest, withdraw):name>")
def decide(cycle_id: str, name: str) -> Answer:
    """Take one of the owner's choices. The field ``seen`` says which status the page showed."""
    project, note = _project(), _typed("note") or _typed("reason")
    with _deciding:
        status = project.log.read()[cycle_id]
        seen = request.form.get("seen", status.seq, type=int)
        if _was_taken(project, status, seen, name, note):
            return _back_to(status)
        choice = next((each for each in inbox.choices(status) if each.name == name), None)
        if choice is None:
            raise WrongState(f"You can't {name} it now. {documents.summary(status)}")
        if seen != status.seq and choice is not inbox.WITHDRAW:
            raise Superseded(f"{status.id} has changed since the page was shown. Look again.")
        if choice.needs_note and not note:
            raise BadInput(f"Write a note first. {choice.question}")
        return _back_to(choice.take(project, status, note))


def _was_taken(project: Project, status: Status, seen: int, name: str, note: str) -> bool:
    """Whether this very decision has been logged since the page was shown."""
    step = {"accept": "register", "retest": "retry"}.get(name, name)
    later = (event for event in timeline(project, status) if event.seq > seen)
    notes = [rendering.remark(event) for event in later if event.step == step]
    return bool(notes) if name in ("accept", "undo") else note in notes


@pages.post("/cycles/<cycle_id>/findings/<int:number>/<any(benign, real):ruling>")
def rule(cycle_id: str, number: int, ruling: str) -> Answer:
    project, reason = _project(), _typed("reason")
    if not reason:
        raise BadInput(f"Write a reason first. Why is finding {number} {ruling}?")
    with _deciding:
        status = project.log.read()[cycle_id]
        standing = {each.number: each.ruling for each in decisions.occurrences(project, status)}
        if (last := standing.get(number)) and (last.ruling, last.reason) == (ruling, reason):
            return _back_to(decisions.release(project, cycle_id))
        return _back_to(decisions.rule(project, cycle_id, reason=reason, **{ruling: [number]}))


def _typed(field: str) -> str:
    return unix_lines(request.form.get(field, "")).strip()


def _back_to(status: Status) -> Answer:
    return redirect(url_for("pages.cycle", cycle_id=status.id), 303)


@pages.errorhandler(CyclegateError)
def refused(fault: CyclegateError) -> Answer:
    is_unknown = fault.code == "unknown-id"
    code = 400 if isinstance(fault, BadInput) else 503 if isinstance(fault, SetupError) else 409
    cycle_id = None if is_unknown else (request.view_args or {}).get("cycle_id")
    page = render_template("fault.html", fault=fault, cycle_id=cycle_id)
    return page, 404 if is_unknown else code

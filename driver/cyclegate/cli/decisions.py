"""Commands that log the owner's decisions: approve, revise, reject, retry, withdraw and pause."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from cyclegate.cli import live
from cyclegate.cli.arguments import CycleId, Json
from cyclegate.cli.output import say, show, tell
from cyclegate.cli.reporting import show_status
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.engine.project import Project
from cyclegate.errors import BadInput, Refused
from cyclegate.lifecycle.status import Status
from cyclegate.review import approval, decisions, outbox
from cyclegate.review.documents import document
from cyclegate.text import decode, listed


def approve_command(
    cycle_id: CycleId,
    digest: Annotated[
        str | None,
        typer.Option(metavar="D", help="Approve without asking, if the draft has this digest."),
    ] = None,
    stack: Annotated[
        bool, typer.Option("--stack", help="Also approve the steps that it is stacked on.")
    ] = False,
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="Log the approval, and leave the landing to `run`.")
    ] = False,
    to_branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Land on a new branch, for a pull request.")
    ] = None,
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Sign with this SSH key, if the policy lists keys."),
    ] = None,
    signature: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(metavar="FILE", help="A signature made elsewhere; `-` reads stdin."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Approve a draft and land it. Without --digest, show the change and ask first."""
    project = Project.find()
    if stack:
        if to_branch is not None or signature is not None:
            message = "--to-branch and --signature are for one draft. Approve each step by itself."
            raise BadInput(message, code="usage")
        status = _approve_stack(project, cycle_id, digest, key, wait=not no_wait)
        _show_decision(project, status, as_json)
        return
    if digest is None:
        digest = _confirm_draft(project, cycle_id)
    signed = decode(signature.read(limits.NOTE_LENGTH), "--signature") if signature else None
    with live.progress() as progress:
        status = approval.approve(
            project,
            cycle_id,
            digest,
            wait=not no_wait,
            to_branch=to_branch,
            key=key,
            signature=signed,
            progress=progress,
        )
    _show_decision(project, status, as_json)
    if status.lands_on != status.branch and not project.remote(status.branch):
        push = shlex.join(["git", "push", "origin", status.lands_on])
        (tell if as_json else say)(
            f"To open a pull request: {push}\n"
            f"That publishes this commit and its history. Pushing {project.log.branch} too, for "
            "an audit, would publish every cycle's goal and commands, approved or not."
        )


def _show_decision(project: Project, status: Status, as_json: bool) -> None:
    """Show the new status, or say that the decision is only a request so far."""
    if request := outbox.pending(project, status):
        show(as_json, document(status) | {"request": request.verb}, outbox.reminder(request))
    else:
        show_status(project, status, as_json)


def _approve_stack(
    project: Project, cycle_id: str, digest: str | None, key: Path | None, *, wait: bool
) -> Status:
    from cyclegate.review import stacks  # It would slow down every `approve`.

    if digest is None:
        steps = stacks.steps_to_approve(project, project.log.read()[cycle_id])
        digest = stacks.digest_of(_confirm(project, [step.id for step in steps]))
    with live.progress() as progress:
        return stacks.approve_up_to(
            project, cycle_id, digest, wait=wait, key=key, progress=progress
        )


def _confirm_draft(project: Project, cycle_id: str) -> str:
    """Return the digest of the draft that the owner agrees to, so that only that one can land."""
    status = project.log.read()[cycle_id]
    digest = approval.expected_digest(status)
    if approval.pending_approval(status) and not approval.has_lapsed(project, status):
        return digest
    [shown] = _confirm(project, [status.id])
    return approval.expected_digest(shown)


def _confirm(project: Project, ids: list[str]) -> list[Status]:
    """Show the drafts, ask, and return them as they were shown."""
    from cyclegate.cli import sheet, terminal  # `approve --digest` needs none of these.
    from cyclegate.review.review import review

    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise BadInput(
            f"Without a terminal, approve needs --digest. `cyclegate review {ids[-1]}` shows it.",
            code="usage",
        )
    reviews = [review(project, cycle_id) for cycle_id in ids]
    for shown in reviews:
        approval.expected_digest(shown.status)  # Raises if it is no longer a draft.
        terminal.page(sheet.sheet(shown), sys.stderr)
    terminal.discard_typed_keys()
    print(f"\nApprove {listed(ids, len(ids))}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Refused(f"{ids[-1]} wasn't approved. Nothing has changed.")
    return [shown.status for shown in reviews]


def revise_command(
    cycle_id: CycleId,
    note: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Ask the builder for this change to the draft."),
    ] = None,
    commit: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Use your own commit, made on top of the draft."),
    ] = None,
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Apply a patch to the draft; - is stdin.")
    ] = None,
    message: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Replace the commit message.")
    ] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Go back to the draft before the last revision.")
    ] = False,
    other: Annotated[
        bool, typer.Option("--other", help="Take the second agent's fix in place of the draft's.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Edit a draft, or ask its builder to. It is checked again, and needs a new approval."""
    from cyclegate.review import comments, revising  # They would slow down every `approve`.

    project = Project.find()
    has_change = (note, commit, patch, message) != (None,) * 4
    if sum([has_change, undo, other]) > 1:
        raise BadInput(f"Give {'--undo' if undo else '--other'} on its own.", code="usage")
    if undo:
        status = revising.undo(project, cycle_id)
    elif other:
        status = revising.take_other_fix(project, cycle_id)
    else:
        status = revising.revise(
            project, cycle_id, note=note, commit=commit, patch=patch, message=message
        )
    if quoted := comments.quoted_in(status.decision.note):
        tell(comments.whose(quoted.values()))
    _show_decision(project, status, as_json)


def reject_command(
    cycle_id: CycleId,
    reason: Annotated[
        str,
        typer.Option(metavar="TEXT", help="What is wrong. A retry passes this to the builder."),
    ],
    as_json: Json = False,
) -> None:
    """Reject a draft or a proposal."""
    project = Project.find()
    _show_decision(project, decisions.reject(project, cycle_id, reason), as_json)


def retry_command(
    cycle_id: CycleId,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Advice, or an answer, for the next attempt.")
    ] = None,
    new_test: Annotated[
        bool, typer.Option("--new-test", help="Have the agent rewrite the bug report's test first.")
    ] = False,
    no_test: Annotated[
        bool, typer.Option("--no-test", help="Let the fix be drafted without a test of its own.")
    ] = False,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Let this cycle change another path too. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Give a failed or rejected cycle a fresh set of attempts."""
    from cyclegate.review.retrying import retry  # It would slow down every `approve`.

    project = Project.find()
    status = retry(project, cycle_id, note, new_test=new_test, no_test=no_test, allow=allow or ())
    show_status(project, status, as_json)


def withdraw_command(
    cycle_id: CycleId,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The reason to record in the log.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Abandon a cycle permanently."""
    project = Project.find()
    show_status(project, decisions.withdraw(project, cycle_id, reason), as_json)


def pause_command(
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The reason to record in the log.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Pause the loop once its current steps finish. You can still approve."""
    decisions.set_paused(Project.find(), True, reason)
    text = "The loop is paused.\nNext: cyclegate resume"
    show(as_json, {"format": FORMAT, "paused": True}, text)


def resume_command(as_json: Json = False) -> None:
    """Resume a paused loop."""
    decisions.set_paused(Project.find(), False)
    show(as_json, {"format": FORMAT, "paused": False}, "The loop resumes at the next run.")

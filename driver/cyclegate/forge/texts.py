"""What `sync --push` writes on the forge: a pull request, and the comment on an issue.

Text from a report, an agent or a command is always quoted with ``_quote``.
"""

from cyclegate.config import limits
from cyclegate.engine.messages import body_of
from cyclegate.forge.clients.base import MARKER, Proposal
from cyclegate.forge.context import Followed
from cyclegate.lifecycle.situation import is_declined
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.review.review import review
from cyclegate.review.wording import facts
from cyclegate.text import escape_controls, fenced, one_line
from cyclegate.trust.defusing import defused
from cyclegate.trust.reasons import Code

_PUBLISHED_FACTS = ("Test", "It failed", "Criterion", "Gates", "Controls", "Second look", "Sandbox")
"""The lines of a review that a pull request shows. Notes, costs and bug reports stay private."""

_CAUSES = {
    Code.BASELINE_MISMATCH: "no test was written that fails because of this issue",
    Code.BUILD_FAILED: "the agent's run ended with an error",
    Code.NO_CHANGE: "the agent changed nothing",
    Code.OUT_OF_BOUNDS: "the change touched files that it may not",
    Code.ACCEPTANCE_FAILED: "the test for this issue still failed",
    Code.GATE_FAILED: "the change failed one of the project's checks",
    Code.STAGED_CHECK_FAILED: "the change failed a check in a clean checkout",
    Code.TIMEOUT: "a step ran out of time",
    Code.CONFLICT: "the change conflicts with newer commits",
    Code.CONTROL_FAILED: "the checks couldn't be shown to notice a wrong change",
}
"""A reason's own message isn't posted, because it may quote a command's output."""


def pull_request(cycle: Followed) -> Proposal:
    """Write a pull request, from the commit message and the evidence."""
    status = cycle.status
    subject, _, message = body_of(status.definition).partition("\n")
    issue, work = status.registration.issue, status.latest.work if status.latest else None
    parts = []
    if issue:
        parts.append(f"Fixes #{issue.number}")
    if cycle.step:
        parts.append(_place_in_stack(cycle.step))
    if message.strip():
        parts.append(_quote(message.strip()))
    if work and work.statement and work.statement.summary:
        parts += ["### The agent's summary", _quote(work.statement.summary)]
    parts += ["### Evidence", _quote(_evidence(cycle))]
    if status.approval is None:
        parts.append(
            "Nobody has read this change yet. A maintainer's approving review of its commit, or "
            "their merge of it, is the approval. To have it changed, request changes, or comment "
            "`/cyclegate revise TEXT`."
        )
    return Proposal(cycle.base_branch, defused(one_line(subject))[:250], "\n\n".join(parts))


def _place_in_stack(step: Status) -> str:
    pull = step.landing.pull
    name = pull.url if pull and pull.url else f"`{step.pull_branch}`"
    return (
        f"This is built on {name}, which has to be merged first. "
        f"Don't merge this one until it has been moved to `{step.branch}`."
    )


def _evidence(cycle: Followed) -> str:
    status = cycle.status
    assert status.draft
    shown = facts(review(cycle.project, status.id))
    rows = [(fact.label, fact.text) for fact in shown if fact.label in _PUBLISHED_FACTS]
    rows.append(("Verified on", f"{cycle.base_branch} at {status.draft.base}"))
    if approval := status.approval:
        signed = ", with a signature" if approval.signature else ""
        rows.append(("Approved by", f"{approval.approver}{signed}"))
    rows.append(("Digest", status.draft.digest))
    return "\n".join(f"{label:<13}{line}" for label, text in rows for line in text.split("\n"))


def needs_a_reply(status: Status) -> bool:
    """Whether there is a reason to comment on the cycle's issue, if that hasn't been done yet."""
    return status.state is State.FAILED or status.landing.ignored is not None


def issue_comment(status: Status) -> str:
    """Say where the work on an issue stands."""
    parts = [MARKER, *_progress(status)]
    if status.landing.ignored:
        parts += ["The last command wasn't carried out:", _quote(status.landing.ignored)]
    return "\n\n".join(parts)


def _progress(status: Status) -> list[str]:
    pull, refusal = status.landing.pull, status.refusal
    retry = "A maintainer can comment `/cyclegate retry TEXT`"
    if refusal and is_declined(status):
        return ["The agent has stopped, and needs an answer:", _quote(refusal.message), f"{retry}."]
    if refusal and status.state is State.FAILED:
        cause = _CAUSES.get(refusal.code, "it didn't pass its checks")
        return [f"The work has failed: {cause} (`{refusal.code}`).", f"{retry} to try again."]
    if status.landing.is_reverted:
        return [f"The change was reverted. {retry} to try again."]
    if pull and pull.state == "merged":
        return ["The pull request is merged."]
    if status.state in (State.WITHDRAWN, State.REJECTED):
        return [f"The work was {status.state}. {retry} to start again."]
    if pull and pull.state == "open" and pull.url:
        return [f"There is a pull request for this: {pull.url}"]
    if status.state in (State.DRAFTED, State.APPROVED, State.LANDED):
        return ["A change has passed its checks, and has no open pull request yet."]
    return ["The agent is working on this."]


def _quote(text: str) -> str:
    """Shorten text, and make sure that the forge only shows it."""
    text, most = escape_controls(text), limits.PULL_REQUEST_PART_LENGTH
    if len(text) > most:
        text = f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"
    return fenced(defused(text))

"""The title and body of a pull request."""

from cyclegate.config import limits
from cyclegate.engine.messages import body_of
from cyclegate.review.review import Review
from cyclegate.review.wording import facts
from cyclegate.text import escape_controls, fenced, one_line

_PUBLISHED = ("Test", "It failed", "Criterion", "Gates", "Controls", "Second look", "Sandbox")
"""The lines of a review that are evidence. Notes, costs and a report's text stay private."""


def title(review: Review) -> str:
    return one_line(body_of(review.status).partition("\n")[0])[:250]


def body(review: Review) -> str:
    """All text is fenced, so that none of it can mention a person or be a command to the forge."""
    status, approval = review.status, review.status.approval
    assert approval and status.draft
    signed = ", with a signature" if approval.signature else ""
    rows = [
        *((fact[0], fact[1]) for fact in facts(review) if fact[0] in _PUBLISHED),
        ("Verified on", f"{status.branch} at {status.draft.base}"),
        ("Approved by", f"{approval.approver}{signed}"),
        ("Digest", approval.digest),
    ]
    evidence = "\n".join(f"{label:<13}{line}" for label, text in rows for line in text.split("\n"))
    message = body_of(status).partition("\n")[2].strip()
    parts = [_quoted(message)] if message else []
    return "\n\n".join([*parts, "### Evidence", _quoted(evidence)])


def _quoted(text: str) -> str:
    text, most = escape_controls(text), limits.PULL_REQUEST_PART_LENGTH
    if len(text) > most:
        text = f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"
    return fenced(text)

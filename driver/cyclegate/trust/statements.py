"""What an agent says about its own work. It is shown to the owner, and never passes a check."""

import re
from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.text import unix_lines, well_formed
from cyclegate.trust.defusing import defused

# Forges read some trailers, such as Co-authored-by, wherever they are in a message.
_CREDIT = r"(?i)\s*([\w-]+-by|cyclegate-[\w-]+|change-id)\s*:"
_TRAILER = r"[A-Za-z0-9-]+\s*:(?!//)|\s"
_PRIVATE_WORD = r"(?<![\w.+-])(?:[\w.+-]+@[\w-]+\.\w+|(?=[\w-]{0,64}\d[a-zA-Z]{0,8}\d)[\w-]{16,})"
"""An address, or a word that is long and has digits, as a token does."""
_COPIED_WORDS = 5
"""A shorter line of a report could be in the message by chance."""


class Decline(StrEnum):
    """The ways in which an agent can decline a cycle."""

    CANNOT_REPRODUCE = "cannot-reproduce"
    NEEDS_DECISION = "needs-decision"
    TEST_IS_WRONG = "test-is-wrong"


class Statement(Struct, frozen=True, kw_only=True):
    """An agent's summary of its work, its commit message, and whether it declined."""

    summary: str | None = None
    message: str | None = None
    """A commit message, without trailers."""
    outcome: Decline | None = None


def statement(said: Mapping[str, object]) -> Statement | None:
    """Return the usable parts of an agent's JSON, or None if it has none."""
    summary, message, outcome = (_text(said.get(key)) for key in ("summary", "message", "outcome"))
    spelling = re.sub("[ _]", "-", outcome)
    found = Statement(
        summary=summary or None,
        message=defused(_commit_message(message)) or None,
        outcome=next((each for each in Decline if each == spelling), None),
    )
    return None if found == Statement() else found


def _text(value: object) -> str:
    text = value if isinstance(value, str) else ""
    return unix_lines(well_formed(text[: limits.NOTE_LENGTH])).strip()


def _commit_message(text: str) -> str:
    """Separate the subject from the body, and drop any trailers, which only the owner may add."""
    kept = "\n".join(line.rstrip() for line in text.split("\n") if not re.match(_CREDIT, line))
    subject, _, body = kept.strip().partition("\n")
    paragraphs = re.split(r"\n{2,}", body.strip("\n")) if body else []
    while paragraphs and _is_trailer_block(paragraphs[-1]):
        paragraphs.pop()
    return "\n\n".join([subject, *paragraphs])


def _is_trailer_block(paragraph: str) -> bool:
    if paragraph[0].isspace():
        return False
    return all(re.match(_TRAILER, line) for line in paragraph.split("\n"))


def without_report(said: Statement, report: str, title: str) -> Statement:
    """Drop the lines of a commit message that copy from a report's body, which may be private."""
    if not said.message:
        return said
    passages = [line.strip() for line in report.split("\n") if len(line.split()) >= _COPIED_WORDS]
    found = (*passages, *re.findall(_PRIVATE_WORD, report))
    private = [each for each in found if each.strip("#. ") not in title]

    def is_copied(line: str) -> bool:
        return any(each in line for each in private)

    subject, *body = said.message.split("\n")
    if is_copied(subject):
        subject = title
    kept = [line for line in body if not is_copied(line)]
    return replace(said, message=defused(_commit_message("\n".join([subject, *kept]))))


def declining(said: Statement) -> str:
    """Return the message that tells the owner why an agent declined. It must have an outcome."""
    verdicts = {
        Decline.CANNOT_REPRODUCE: "The agent couldn't reproduce the problem.",
        Decline.NEEDS_DECISION: "The agent needs a decision from you.",
        Decline.TEST_IS_WRONG: "The builder thinks that the test is wrong.",
    }
    assert said.outcome
    words = f'It says: "{said.summary}"' if said.summary else "It gave no reason."
    return f"{verdicts[said.outcome]} {words}"

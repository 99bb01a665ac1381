"""What the owner is told without asking: that a cycle waits for them, or has failed."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from cyclegate.core.states import State
from cyclegate.core.status import Status
from cyclegate.core.text import counted, one_line

NOTICES_SHOWN = 20
NOTICE_LENGTH = 300

_HARMLESS = str.maketrans({"@": "\uff20", ">": "\uff1e"})


class Notice(NamedTuple):
    key: str
    """Equal for the same news, however often a replay brings it."""
    status: Status
    news: str
    cause: str
    verb: str


def notice(status: Status) -> Notice | None:
    def of(news: str, cause: str, verb: str, *identity: object) -> Notice:
        digest = hashlib.sha256(repr((news, identity)).encode()).hexdigest()[:16]
        return Notice(f"{status.id} {digest}", status, news, cause, verb)

    cause = status.reason.message if status.reason else ""
    match status.state:
        case State.PROPOSED:
            return of("is proposed", " ".join(status.objections), "review")
        case State.BLOCKED:
            cause = f"There is no ruling on {counted(len(status.unruled), 'finding')}."
            return of("is blocked", cause, "adjudicate", status.findings[-1])
        case State.FAILED if status.refusal:
            return of(f"has failed ({status.refusal.code})", cause, "status", status.seq)
        case _ if status.delay and status.state is not State.REJECTED:
            return of(f"is held up ({status.delay.code})", cause, "status", status.attempts)
        case State.DRAFTED if status.draft and not status.approval:
            # After a rejection, or a landing that couldn't be made, the same draft is news again.
            return of("is drafted", cause, "review", status.draft.digest, status.note, cause)
    return None


def id_in(key: str) -> str:
    return key.partition(" ")[0]


def message(repository: str, notices: Sequence[Notice]) -> tuple[str, str]:
    """The title and the body of one message for all of these."""
    first = notices[0]
    news = f"{first.status.id} {first.news}" if len(notices) == 1 else f"{len(notices)} cycles wait"
    parts = [_paragraph(each) for each in notices[:NOTICES_SHOWN]]
    if len(notices) > NOTICES_SHOWN:
        parts.append(f"And {len(notices) - NOTICES_SHOWN} more: see `cyclegate status`.")
    return f"{_quoted(repository)}: {news}", "\n\n".join(parts)


def _paragraph(notice: Notice) -> str:
    status = notice.status
    lines = (
        f"{status.id} {notice.news}: {_quoted(status.registration.title)}",
        _quoted(notice.cause),
        f"Next: cyclegate {notice.verb} {status.id}",
    )
    return "\n".join(filter(None, lines))


def _quoted(text: str) -> str:
    """Apprise escapes markup, but makes a ping or a link of @everyone, <!here> and <url|words>."""
    line = one_line(text)
    line = line if len(line) <= NOTICE_LENGTH else f"{line[:NOTICE_LENGTH]}..."
    return re.sub(r"([!@]|://).*", lambda rest: rest[0].translate(_HARMLESS), line)

"""Writes the text of a notification."""

import re
from collections.abc import Sequence

from cyclegate.lifecycle.situation import situation
from cyclegate.lifecycle.status import Status
from cyclegate.schedule.notices import Notice
from cyclegate.text import one_line

NOTICES_SHOWN = 20
NOTICE_LENGTH = 300

_FULLWIDTH = str.maketrans({"@": "\uff20", ">": "\uff1e"})


def format_message(repository: str, notices: Sequence[Notice]) -> tuple[str, str]:
    """Return the title and the body of one message that covers all of these notices."""
    first = situation(notices[0].status)
    news = f"{first.id} {first.news}" if len(notices) == 1 else f"{len(notices)} cycles need you"
    parts = [_paragraph(each.status) for each in notices[:NOTICES_SHOWN]]
    if len(notices) > NOTICES_SHOWN:
        parts.append(f"And {len(notices) - NOTICES_SHOWN} more: see `cyclegate status`.")
    return f"{_defuse(repository)}: {news}", "\n\n".join(parts)


def _paragraph(status: Status) -> str:
    now = situation(status)
    code = f" ({status.reason.code})" if status.reason else ""
    lines = (
        f"{status.id} {now.news}{code}: {_defuse(status.registration.title)}",
        _defuse(now.detail),
        _defuse(now.warning),
        now.command and f"Next: {now.command}",
    )
    return "\n".join(filter(None, lines))


def _defuse(text: str) -> str:
    """Shorten untrusted text, and stop it from becoming a mention or a link.

    Apprise escapes markup, but lets @everyone, <!here> and <url|words> through.
    """
    line = one_line(text)
    line = line if len(line) <= NOTICE_LENGTH else f"{line[:NOTICE_LENGTH]}..."
    return re.sub(r"([!@]|://).*", lambda rest: rest[0].translate(_FULLWIDTH), line)

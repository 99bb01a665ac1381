"""Reading our trailers back from a message, where a squash may have buried or indented them.

The message of a draft, and the trailers that tie it to the log.
"""

import re
from typing import NamedTuple

from cyclegate.trust.changes import Oid

CYCLE_TRAILER = "Cyclegate-Cycle"
LOG_TRAILER = "Cyclegate-Log"


def body(title: str, goal: str) -> str:
    """The message less its trailers. A line of the user's that looks like one is indented."""
    text = f"{title}\n\n{goal.strip()}".strip()
    return re.sub(r"(?im)^(?=cyclegate-\w+\s*:|---(\s|$))", " ", text) + "\n"


def with_trailers(text: str, cycle_id: str, log_commit: Oid) -> str:
    return f"{text}\n{CYCLE_TRAILER}: {cycle_id}\n{LOG_TRAILER}: {log_commit}\n"


_LINE = re.compile(rf"(?im)^([ \t>*-]*)({CYCLE_TRAILER}|{LOG_TRAILER})[ \t]*:(.*)$")
_OID = re.compile(r"[0-9a-f]{40,64}")


class Citation(NamedTuple):
    """What a message says of its origin. Anybody can write one, and either half may be empty."""

    cycle: str
    anchor: Oid


def citations(message: str) -> list[Citation]:
    found: list[tuple[Citation, str]] = []
    for indent, key, text in _LINE.findall(message):
        value = text.strip()
        if key.lower() == CYCLE_TRAILER.lower():
            found.append((Citation(value, ""), indent))
        elif found and not found[-1][0].anchor:
            found[-1] = (Citation(found[-1][0].cycle, value), found[-1][1])
        else:
            found.append((Citation("", value), indent))
    # Indented, and naming no commit, it is only prose about trailers.
    meant = (each for each, indent in found if not indent or _OID.fullmatch(each.anchor))
    return list(dict.fromkeys(meant))

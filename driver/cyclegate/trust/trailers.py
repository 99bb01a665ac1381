"""Writes and parses the commit message trailers that link a draft to its cycle and to the log."""

import re
from typing import NamedTuple

from cyclegate.trust.changes import Oid

CYCLE_TRAILER = "Cyclegate-Cycle"
LOG_TRAILER = "Cyclegate-Log"
_TRAILER_LINE = re.compile(rf"(?im)^([ \t>*-]*)({CYCLE_TRAILER}|{LOG_TRAILER})[ \t]*:(.*)$")
_OID = re.compile(r"[0-9a-f]{40,64}")


def body(title: str, goal: str) -> str:
    """Build a draft's message, without its trailers.

    A line of the user's text that looks like one of our trailers, or like the ``---`` that ends a
    message in a patch, is indented so that git doesn't interpret it.
    """
    text = f"{title}\n\n{goal.strip()}".strip()
    return re.sub(r"(?im)^(?=cyclegate-\w+\s*:|---(\s|$))", " ", text) + "\n"


def with_trailers(text: str, cycle_id: str, log_commit: Oid) -> str:
    return f"{text}\n{CYCLE_TRAILER}: {cycle_id}\n{LOG_TRAILER}: {log_commit}\n"


class Citation(NamedTuple):
    """The cycle and the log commit that a message claims to come from.

    Anybody can write such a claim, so it proves nothing. Either field may be empty.
    """

    cycle: str
    anchor: Oid


def citations(message: str) -> list[Citation]:
    """Find the citations anywhere in a message, as a squash merge may move or indent trailers."""
    found: list[tuple[Citation, str]] = []
    for indent, key, text in _TRAILER_LINE.findall(message):
        value = text.strip()
        if key.lower() == CYCLE_TRAILER.lower():
            found.append((Citation(value, ""), indent))
        elif found and not found[-1][0].anchor:
            found[-1] = (Citation(found[-1][0].cycle, value), found[-1][1])
        else:
            found.append((Citation("", value), indent))
    # An indented trailer that names no commit is just text that mentions trailers.
    real = (each for each, indent in found if not indent or _OID.fullmatch(each.anchor))
    return list(dict.fromkeys(real))

"""Reading our trailers back from a message, where a squash may have buried or indented them."""

import re
from typing import NamedTuple

from cyclegate.core.changes import Oid
from cyclegate.core.messages import CYCLE_TRAILER, LOG_TRAILER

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

"""Writes and parses a commit's trailers: the owner's, and the two that cite its cycle and log."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cyclegate.text import escape_controls, unix_lines
from cyclegate.trust.changes import Oid

CYCLE_TRAILER = "Cyclegate-Cycle"
LOG_TRAILER = "Cyclegate-Log"
SIGNOFF = "Signed-off-by: whoever approves it"
"""The placeholder for the sign-off in a draft's trailers, until there is an approver to name."""

_CUT = f"{'-' * 24} >8 {'-' * 24}"
_LIKE_SYNTAX = re.compile(r"(?im)^(?=cyclegate-\w+\s*:|---(\s|$))")
_TRAILER = re.compile(r"([A-Za-z0-9-]+)[ \t]*:(.*)", re.DOTALL)
_OWNERS_TRAILER = re.compile(r"(?i)(?!cyclegate-)[a-z0-9][a-z0-9-]*: +\S.*")
_WRITTEN_BY_GIT = ("Signed-off-by: ", "(cherry picked from commit ")
_SPACE = " \t\r\n"
_MOVED_PAIR = (
    rf"(?im)^[ \t>*-]*{CYCLE_TRAILER}[ \t]*:(.*)\n"
    rf"[ \t>*-]*{LOG_TRAILER}[ \t]*:[ \t]*([0-9a-f]{{40,64}})[ \t\r]*$"
)


class Citation(NamedTuple):
    """The cycle and the log commit that a message claims to come from.

    Anybody can write such a claim, so it proves nothing. Either field may be empty.
    """

    cycle: str
    anchor: Oid


def body(title: str, goal: str) -> str:
    """Return a draft's message as its digest covers it. This is a stored format.

    A line of the user's text that looks like one of our trailers, or like the ``---`` that ends a
    message in a patch, is indented so that git doesn't interpret it.
    """
    return _LIKE_SYNTAX.sub(" ", f"{title}\n\n{goal.strip()}".strip()) + "\n"


def escaped(text: str) -> str:
    """Return a body as it is committed, in which nothing can hide or imitate a trailer.

    Git ignores everything after a scissors line, and a terminal obeys control characters.
    """
    text = re.sub(r"[^\w\n]", lambda match: _visible(match[0]), unix_lines(text))
    return re.sub(rf"(?m)^(?=\S+ {_CUT})", " ", _LIKE_SYNTAX.sub(" ", text))


def _visible(character: str) -> str:
    is_direction_mark = character in "\u061c\u200e\u200f"  # Right-to-left text needs these.
    return character if is_direction_mark else escape_controls(character)


def split(message: str) -> tuple[str, tuple[str, ...]]:
    """Split a message that the owner wrote into its text and the trailers that end it."""
    text, gap, last = message.strip().rpartition("\n\n")
    lines = tuple(last.split("\n"))
    if gap and all(map(_OWNERS_TRAILER.fullmatch, lines)):
        return text, lines
    return message, ()


def signed_off(lines: Iterable[str], approver: str | None) -> tuple[str, ...]:
    """Return the trailers with ``SIGNOFF`` naming the approver, or without it if there is none."""
    filled = []
    for line in filter(None, lines):
        if line != SIGNOFF:
            filled.append(line)
        elif approver:
            filled.append(f"Signed-off-by: {approver}")
    return tuple(dict.fromkeys(filled))


def with_trailers(text: str, cycle_id: str, log_commit: Oid, others: Sequence[str] = ()) -> str:
    """Return the message that is committed.

    Args:
        text: The body, from ``body``.
        cycle_id: The cycle that is cited.
        log_commit: The commit of the log that is cited.
        others: The owner's trailers, which come before the driver's two.
    """
    return escaped(text) + _block(Citation(cycle_id, log_commit), others)


def is_message(message: str, text: str, citation: Citation, others: Sequence[str] = ()) -> bool:
    """Return whether a commit's message is this body with these trailers.

    Format 1 didn't escape the body, so both forms are accepted.
    """
    return message in (with_trailers(text, *citation, others), text + _block(citation, others))


def _block(citation: Citation, others: Sequence[str]) -> str:
    """Return the trailers as one paragraph, because git reads only the last one."""
    own = [f"{CYCLE_TRAILER}: {citation.cycle}", f"{LOG_TRAILER}: {citation.anchor}"]
    return "\n".join(["", *map(escape_controls, others), *own, ""])


def parse(message: str) -> list[tuple[str, str]]:
    """Return a commit's trailers, as ``git interpret-trailers --parse --no-divider`` does."""
    text = f"\n{message}".partition(f"\n# {_CUT}\n")[0][1:]
    lines = [line for line in text.split("\n") if not line.startswith("#")]
    runs = itertools.groupby(["title", *lines], lambda line: bool(line.strip(_SPACE)))
    _, *paragraphs = (list(run) for has_text, run in runs if has_text)
    if not paragraphs:
        return []
    items: list[str] = []
    for line in paragraphs[-1]:
        if line[0] in _SPACE and items and _TRAILER.match(items[-1]):
            items[-1] = f"{items[-1]} {line.lstrip(_SPACE)}"
        else:
            items.append(line)
    # Other lines are allowed only beside one that git itself writes, and up to three in four.
    count = sum(bool(_TRAILER.match(item)) or item.startswith(_WRITTEN_BY_GIT) for item in items)
    share = 4 if any(item.startswith(_WRITTEN_BY_GIT) for item in items) else 1
    if count * share < len(items):
        return []
    found = filter(None, map(_TRAILER.match, items))
    return [(match[1], match[2].strip(_SPACE)) for match in found]


def citations(message: str) -> list[Citation]:
    """Return the citations in a message's trailers, after any that a squash has moved.

    A squash indents its commits' messages, or adds text below them, so that git no longer sees
    their trailers. Outside the trailers, only a complete pair of lines counts.
    """
    found: list[Citation] = []
    for key, value in parse(message):
        if key.lower() == CYCLE_TRAILER.lower():
            found.append(Citation(value, ""))
        elif key.lower() == LOG_TRAILER.lower():
            cycle = found.pop().cycle if found and not found[-1].anchor else ""
            found.append(Citation(cycle, value))
    moved = [Citation(cycle.strip(), anchor) for cycle, anchor in re.findall(_MOVED_PAIR, message)]
    last_first = dict.fromkeys(reversed([*moved, *found]))  # A repeated one keeps its last place.
    return list(reversed(last_first))


def unquoted(cited: Iterable[Citation], body_of: Callable[[Citation], str]) -> list[Citation]:
    """Return the citations, except those that a later cycle's title or goal merely quotes.

    ``body_of`` returns the title and goal of the cycle that a citation names.
    """
    kept: list[Citation] = []
    quoted: set[Citation] = set()
    for citation in reversed(list(cited)):
        if citation not in quoted:
            kept.insert(0, citation)
            text = body_of(citation)
            quoted.update(citations(text), citations(escaped(text)))
    return kept

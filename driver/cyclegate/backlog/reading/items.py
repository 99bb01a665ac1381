"""What the readers of a backlog return."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from cyclegate.text import listed, one_line

_CLOSED = re.compile(
    r"closed|done|complete|completed|finished|fixed|resolved|verified|merged|shipped|released"
    r"|cancell?ed|abandoned|dropped|declined|rejected|removed|deleted|archived|obsolete|invalid"
    r"|duplicate|ignored|not planned|won ?t (fix|do)|cannot reproduce"
    r"|erledigt|geschlossen|fertig|terminée?|fermée?|résolue?|cerrad[oa]|hecho|resuelt[oa]"
)


class Report(NamedTuple):
    """One open item, which can become a cycle."""

    name: str
    """What to name the cycle after. It needn't be a valid id."""
    text: str
    title: str | None = None
    """By default it is taken from the text."""
    attachments: Mapping[str, bytes] = {}
    """The files that go to the agent with it, by their relative paths."""
    is_listed: bool = False
    """Whether it is an item of a checklist or an export, and not a file of its own."""


class LeftOut(NamedTuple):
    """A file or an item that gets no cycle, or a linked file that the agent won't get."""

    source: str
    why: str
    item: str | None = None


Item = Report | LeftOut


class NotABacklog(Exception):
    """A file can't be split into items. The message says why, and what to do."""


def left_out_lines(left_out: Iterable[LeftOut]) -> Iterator[str]:
    """Give one line for each file and reason, since an export may have many closed items."""
    groups: dict[tuple[str, str], list[str]] = {}
    for source, why, item in left_out:
        items = groups.setdefault((source, why), [])
        if item:
            items.append(item)
    for (source, why), items in groups.items():
        what = f"{listed(items)}, in {source}" if items else source
        yield one_line(f"Left out {what}: {why}.")


def is_closed(state: str) -> bool:
    """Whether a tracker's name for a state means that nothing is left to do."""
    return bool(_CLOSED.fullmatch(" ".join(re.findall(r"[^\W_]+", state.lower()))))

"""The message of a draft, and the trailers that tie it to the log."""

import re

from cyclegate.core.changes import Oid

CYCLE_TRAILER = "Cyclegate-Cycle"
LOG_TRAILER = "Cyclegate-Log"


def body(title: str, goal: str) -> str:
    """The message less its trailers. A line of the user's that looks like one is indented."""
    text = f"{title}\n\n{goal.strip()}".strip()
    return re.sub(r"(?im)^(?=cyclegate-\w+\s*:|---(\s|$))", " ", text) + "\n"


def with_trailers(text: str, cycle_id: str, log_commit: Oid) -> str:
    return f"{text}\n{CYCLE_TRAILER}: {cycle_id}\n{LOG_TRAILER}: {log_commit}\n"

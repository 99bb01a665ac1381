"""Decides when a recurring cycle is due.

A recurring cycle is a template, and each of its runs is an instance with the id ``TEMPLATE@TIME``.
Because the id holds the time, no schedule is stored outside the log. An instance is due a whole
number of periods after the previous one. If several were missed, only the latest is created.
"""

import math
from datetime import UTC, datetime

from cyclegate.lifecycle.status import Status

_DAY = 86400


def is_template(status: Status) -> bool:
    return bool(status.registration.every) and template_of(status.id) == status.id


def template_of(cycle_id: str) -> str:
    return cycle_id.partition("@")[0]


def due_instance(template: str, every: float, latest: str | None, now: float) -> str | None:
    """Return the id of the instance to register now, or None if none is due."""
    period = math.ceil(every)
    # An instance far in the future came from a wrong clock, and mustn't stop the cycle until then.
    if latest is None or _time_of(latest) > now + period + _DAY:
        return _instance_id(template, period, now - now % min(period, _DAY))
    last = _time_of(latest)
    periods = (now - last) // period
    return _instance_id(template, period, last + periods * period) if periods > 0 else None


def period_of(every: float | None) -> str:
    """Format a period exactly, as ``1d``, ``36h`` or ``90s``. ``durations.spoken`` would round."""
    seconds = math.ceil(every or 0)
    units = (("d", _DAY), ("h", 3600), ("m", 60), ("s", 1))
    return next(f"{seconds // length}{unit}" for unit, length in units if seconds % length == 0)


def _instance_id(template: str, period: int, time: float) -> str:
    """Build an instance's id. The time has no colons, because a ref name can't contain one."""
    if period % 60:
        clock = "T%H%M%S"
    elif period % _DAY:
        clock = "T%H%M"
    else:
        clock = ""
    return f"{template}@{datetime.fromtimestamp(time, UTC):%Y-%m-%d{clock}}"


def _time_of(instance: str) -> float:
    return datetime.fromisoformat(instance.partition("@")[2]).replace(tzinfo=UTC).timestamp()

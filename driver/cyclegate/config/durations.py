"""Parse and format durations: ``"90s"``, ``"10m"``, ``"1h30m"``, ``"1d"``, or plain seconds."""

import re

from cyclegate.config import limits

_UNITS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,9})?"
_PART = rf"({_NUMBER}) ?(ms|[wdhms]) ?"


def seconds(value: object) -> float:
    """Convert a duration to seconds. Raises ValueError unless it is above 0 and at most a year."""
    total = _parse(value)
    if total is None or not 0 < total <= limits.DURATION_SECONDS:
        raise ValueError(
            f"{value!r:.60} isn't a length of time between 0 and a year. "
            'Write "90s", "10m", "2h", "1d" or a number of seconds'
        )
    return float(total)


def _parse(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    if not isinstance(value, str):
        return None
    text = value.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if re.sub(_PART, "", text):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


def spoken(length: float) -> str:
    """Format seconds for a message, rounded: ``0.4s``, ``90s``, ``10m``, ``2h``."""
    for unit in "dhm":
        if length >= 2 * _UNITS[unit]:
            return f"{length / _UNITS[unit]:.0f}{unit}"
    return f"{length:.0f}s" if length >= 10 else f"{round(length, 1):g}s"

"""Lays out the chart of an optimiser's rounds: a bar for each round's gain, with its interval."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cyclegate.lifecycle import events as ev
from cyclegate.trust.verdicts import Measurement

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 712, 12, 172
"""The edges of the plot, in the units of the viewBox in rounds.html."""
_MAX_LABELS = 25
_MAX_BAR_WIDTH = 36


class Bar(NamedTuple):
    round: ev.Round
    x: float
    y: float
    """The end of the bar that isn't at zero."""
    interval: tuple[float, ...]
    is_labelled: bool


class Chart(NamedTuple):
    bars: list[Bar]
    bar_width: float
    zero: float
    ticks: list[tuple[float, str]]
    """The height and the label of each grid line."""


def chart(rounds: Sequence[ev.Round]) -> Chart | None:
    """Return the chart, or None if no round measured a gain."""
    gains = [each.gain for each in rounds if each.gain]
    if not gains:
        return None
    in_percent = all(gain.baseline for gain in gains)

    def values(gain: Measurement | None) -> list[float]:
        """Return the effect, and then the ends of its interval."""
        if gain is None:
            return [0]
        ends = (gain.interval.low, gain.interval.high) if gain.interval else ()
        # One round that is many times worse mustn't flatten the rest, so bars stop at -100%.
        scale = 100 / abs(gain.baseline) if in_percent else 1
        floor = -100 if in_percent else -math.inf
        return [max(value * scale, floor) for value in (gain.effect, *ends)]

    ticks = _ticks([0, *(value for gain in gains for value in values(gain))])

    def height(value: float) -> float:
        return round(_BOTTOM - (value - ticks[0]) / (ticks[-1] - ticks[0]) * (_BOTTOM - _TOP), 1)

    slot, label_step = (_RIGHT - _LEFT) / len(rounds), math.ceil(len(rounds) / _MAX_LABELS)
    bars = []
    for each in rounds:
        y, *interval = map(height, values(each.gain))
        x = round(_LEFT + slot * (each.number - 0.5), 1)
        bars.append(Bar(each, x, y, tuple(interval), each.number % label_step == 0))
    unit = "%" if in_percent else ""
    labels = [(height(tick), f"{tick:g}{unit}") for tick in ticks]
    return Chart(bars, round(min(slot * 0.7, _MAX_BAR_WIDTH), 1), height(0), labels)


def _ticks(values: list[float]) -> list[float]:
    """Return a few round numbers that span the values."""
    low, high = min(values), max(values)
    rough = (high - low) / 6 or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next((power * factor for factor in (1, 2, 5) if power * factor >= rough), power * 10)
    first = math.floor(low / step)
    return [n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)]

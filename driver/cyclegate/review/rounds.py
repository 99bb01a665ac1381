"""Puts a measured gain and an optimiser's rounds into words, for the terminal and the web page."""

from typing import Any

from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.rounds import Rounds
from cyclegate.text import one_line
from cyclegate.trust.verdicts import Measurement

HEADINGS = ("round", "outcome", "gain", "p", "what it tried")


def describe_gain(gain: Measurement) -> str:
    """Describe a gain with its interval, p and K, and the scores that it comes from."""
    text = gain.amount(gain.effect)
    if interval := gain.interval:
        ends = f"{gain.amount(interval.low)} to {gain.amount(interval.high)}"
        text += f" ({interval.confidence * 100:.4g}% interval {ends})"
    scores = f"The mean score went from {gain.baseline:,.6g} to {gain.candidate:,.6g}"
    return f"{text}, p = {gain.p_value:.2g}, K = {gain.k}. {scores}."


def describe_rounds(rounds: Rounds) -> str:
    return f"{rounds.number_kept} of {len(rounds.finished)} kept. {rounds.ending or ''}".strip()


def _round_outcome(round: ev.Round) -> str:
    """Return "kept", or the reason code of a round that was dropped."""
    return round.reason.code if round.reason else "kept"


def cells(round: ev.Round) -> tuple[str, ...]:
    """Return a round's row in the table under ``HEADINGS``."""
    gain = round.gain
    figures = (gain.amount(gain.effect), f"{gain.p_value:.2g}") if gain else ("", "")
    return (str(round.number), _round_outcome(round), *figures, one_line(round.summary or ""))


def round_document(round: ev.Round) -> dict[str, Any]:
    return {
        "number": round.number,
        "outcome": _round_outcome(round),
        "reason": round.reason,
        "gain": round.gain,
        "summary": round.summary,
    }

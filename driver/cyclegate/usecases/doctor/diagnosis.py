"""One thing that the doctor found, good or bad."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from cyclegate.core.errors import CyclegateError


class Diagnosis(Struct, frozen=True):
    topic: str
    level: Literal["ok", "warning", "problem"]
    message: str
    exit_code: int = 0
    output: str = ""
    """The end of what a command printed."""


def ok(topic: str, message: str) -> Diagnosis:
    return Diagnosis(topic, "ok", message)


def warning(topic: str, message: str) -> Diagnosis:
    return Diagnosis(topic, "warning", message)


def problem(topic: str, error: CyclegateError, output: str = "") -> Diagnosis:
    return Diagnosis(topic, "problem", error.message, error.exit_code, output)


def exit_code(found: Iterable[Diagnosis]) -> int:
    """A failed check wins over a bad file, and that over a fault of the machine."""
    return min((each.exit_code for each in found if each.exit_code), default=0)

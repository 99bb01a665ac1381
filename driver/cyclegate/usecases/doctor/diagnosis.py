"""One thing that the doctor found, good or bad."""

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

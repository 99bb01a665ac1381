"""Why a cycle was refused, or waits."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from cyclegate.config import limits
from cyclegate.text import well_formed


class Code(StrEnum):
    BASELINE_MISMATCH = "baseline-mismatch"
    BUILD_FAILED = "build-failed"
    NO_CHANGE = "no-change"
    OUT_OF_BOUNDS = "out-of-bounds"
    ACCEPTANCE_FAILED = "acceptance-failed"
    GATE_FAILED = "gate-failed"
    STAGED_CHECK_FAILED = "staged-check-failed"
    TIMEOUT = "timeout"
    CONFLICT = "conflict"
    CONTROL_FAILED = "control-failed"
    # These wait, and use no attempt.
    SETUP_ERROR = "setup-error"
    BUDGET = "budget"
    CEILING = "ceiling"


class Reason(Struct, frozen=True):
    code: Code
    message: str
    paths: tuple[str, ...] = ()


def reason(code: Code, message: str, paths: Iterable[str] = ()) -> Reason:
    """A reason that fits in the log, whatever names it quotes."""
    return Reason(code, well_formed(message)[: limits.NOTE_LENGTH], loggable(paths))


def loggable(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(well_formed, list(paths)[: limits.REASON_PATHS]))


class Refusal(Exception):
    """A step finds the work at fault. If it is ``final``, another attempt can't help."""

    def __init__(
        self, code: Code, message: str, paths: Iterable[str] = (), *, final: bool = False
    ) -> None:
        super().__init__(message)
        self.reason = reason(code, message, paths)
        self.final = final


class Delay(Exception):
    """A step can't be taken yet, through no fault of the work.

    With ``back_off`` trying again costs something, so later runs leave it longer each time.
    """

    def __init__(self, code: Code, message: str, *, back_off: bool = False) -> None:
        super().__init__(message)
        self.reason = reason(code, message)
        self.back_off = back_off

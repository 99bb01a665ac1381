"""The reasons that a cycle is refused or has to wait, and the exceptions that carry them."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from cyclegate.config import limits
from cyclegate.text import well_formed
from cyclegate.trust.verdicts import Measurement


class Code(StrEnum):
    """The reason codes. Scripts depend on their values."""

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
    DECLINED = "declined"
    # With these codes the cycle waits, and no attempt is used.
    BASE_FAILING = "base-failing"
    SETUP_ERROR = "setup-error"
    BUDGET = "budget"
    CEILING = "ceiling"


class Reason(Struct, frozen=True):
    """Why a cycle was refused or waits, as the log stores it."""

    code: Code
    message: str
    paths: tuple[str, ...] = ()


def reason(code: Code, message: str, paths: Iterable[str] = ()) -> Reason:
    """Return a reason that the log can store: valid Unicode, and cut to the size limits."""
    return Reason(code, well_formed(message)[: limits.NOTE_LENGTH], loggable(paths))


def loggable(paths: Iterable[str]) -> tuple[str, ...]:
    """Return as many of the paths as the log stores, as valid Unicode."""
    return tuple(map(well_formed, list(paths)[: limits.REASON_PATHS]))


class Refusal(Exception):
    """Raised when a step finds the work at fault.

    ``final`` means that another attempt can't help. ``output`` is the end of what the failing
    command printed, and ``gain`` is what it measured.
    """

    def __init__(
        self,
        code: Code,
        message: str,
        paths: Iterable[str] = (),
        *,
        final: bool = False,
        output: str = "",
        gain: Measurement | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason(code, message, paths)
        self.final = final
        self.output = output
        self.gain = gain


class TestAtFault(Refusal):
    """Raised when the frozen test is at fault, so that no fix could pass."""

    unless_meant: Refusal | None = None
    """The fix's refusal, in case the test's writer insists that it meant what it did."""


class Disputed(Refusal):
    """Raised when a builder says that the frozen test is wrong."""


class Delay(Exception):
    """Raised when a step can't run yet, through no fault of the work.

    ``back_off`` means that retrying has a cost, so the wait grows after each try.
    """

    def __init__(self, code: Code, message: str, *, back_off: bool = False) -> None:
        super().__init__(message)
        self.reason = reason(code, message)
        self.back_off = back_off


class Held(Delay):
    """Raised when the work didn't pass, but the evidence isn't against the work itself.

    The cycle waits with its work. ``refusal`` is what the builder is told if the owner overrules
    the wait with ``retry``.
    """

    def __init__(self, code: Code, message: str, refusal: Refusal) -> None:
        super().__init__(code, message, back_off=True)
        self.refusal = refusal

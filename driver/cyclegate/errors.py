"""Expected errors. Each has an exit code, and the entry points print them without a traceback."""

from collections.abc import Iterable


class CyclegateError(Exception):
    """An expected error. Its message gives the outcome, then the cause, then what to do next."""

    exit_code: int
    code: str

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code is not None:
            self.code = code


class Refused(CyclegateError):
    """The request was understood, and the answer is no."""

    exit_code = 1
    code = "refused"


class BadInput(CyclegateError):
    """Bad usage, an unknown id or a bad input file."""

    exit_code = 2
    code = "bad-input"


class SetupError(CyclegateError):
    """A problem with the machine or its setup, which says nothing about the work."""

    exit_code = 3
    code = "setup-error"


def combined_exit_code(exit_codes: Iterable[int]) -> int:
    """Combine exit codes. If several apply, the lowest non-zero code is returned."""
    return min(filter(None, exit_codes), default=0)

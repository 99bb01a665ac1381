"""Expected faults. Each carries its exit code, and one handler at the edge prints them."""

from collections.abc import Iterable


class CyclegateError(Exception):
    """The message gives the verdict, then the cause, then what to do next."""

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
    """The environment is at fault, so nothing has been learned about the work."""

    exit_code = 3
    code = "setup-error"


def gravest(exit_codes: Iterable[int]) -> int:
    """A refusal wins over a bad file, and that over a fault of the machine."""
    return min(filter(None, exit_codes), default=0)

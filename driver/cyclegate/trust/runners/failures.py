"""Describes a failure from the text that a runner printed for it."""

import re
import textwrap
from collections.abc import Sequence

from cyclegate.trust.junit import Failure

UNFINISHED = "The run ended before this test did."

_EXCEPTION = r"(?m)^([\w.]*(?:Error|Exception|Exit|Interrupt))(?: \[\w+\])?(?:: *(.*))?$"


def failure_of(*, type: str = "", message: str = "", text: str = "") -> Failure:
    # Jest throws a plain Error for a failed expectation.
    is_error = type not in ("", "Error") and "Assertion" not in type
    return joined([Failure(type=type, message=message, text=text, is_error=is_error)])


def joined(parts: Sequence[Failure]) -> Failure:
    """Return the failures of a test's subtests or assertions as one, cut to a length to keep."""
    return Failure.of_parts(parts) or Failure()


def describe(text: str) -> Failure:
    """Return the first exception that the text names or, if there is none, its first line."""
    text = textwrap.dedent(text).strip()
    if raised := re.search(_EXCEPTION, text):
        return failure_of(type=raised[1], message=raised[2] or "", text=text)
    return failure_of(message=text.partition("\n")[0], text=text)

"""Describes a failure from the text that a runner printed for it."""

import re
import textwrap

from cyclegate.trust.junit import Failure

UNFINISHED = "The run ended before this test did."

_EXCEPTION = r"(?m)^([\w.]*(?:Error|Exception|Exit|Interrupt))(?: \[\w+\])?(?:: *(.*))?$"


def failure_of(*, type: str = "", message: str = "", text: str = "") -> Failure:
    return Failure(type=type, message=message, text=text)


def describe(text: str) -> Failure:
    """Return the first exception that the text names or, if there is none, its first line."""
    text = textwrap.dedent(text).strip()
    if raised := re.search(_EXCEPTION, text):
        return failure_of(type=raised[1], message=raised[2] or "", text=text)
    return failure_of(message=text.partition("\n")[0], text=text)

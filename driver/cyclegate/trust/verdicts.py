"""What a check can say."""

import hashlib
import json
from enum import StrEnum

from msgspec import Struct


class Verdict(StrEnum):
    """From best to worst."""

    PASS = "pass"
    NOT_APPLICABLE = "not-applicable"
    NEEDS_ADJUDICATION = "needs-adjudication"
    FAIL = "fail"
    UNSCORABLE = "unscorable"
    ERROR = "error"

    @property
    def clear(self) -> bool:
        """Whether the check has nothing against its input."""
        return self in (Verdict.PASS, Verdict.NOT_APPLICABLE)


def worst(*verdicts: Verdict) -> Verdict:
    return max(verdicts, key=list(Verdict).index)


class Finding(Struct, frozen=True, kw_only=True):
    """One occurrence of something that a check objects to."""

    text: str
    sentence: str = ""
    basis: str = ""
    item: str = ""
    """The file or row that it is in."""
    start: int | None = None
    end: int | None = None
    """Code points into the item."""
    place: int | None = None
    """Code points into the sentence."""
    rule: str = ""
    """The rule and its version, such as ``names/1``."""
    source: str = ""
    """A digest of the facts that the text was checked against."""

    @property
    def key(self) -> str:
        """What a ruling is filed under. A changed sentence, source or rule is unread again."""
        parts = [self.rule, self.source, self.sentence, self.text, self.place]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


CRITERION = "criterion"
"""The criterion's name among the gates."""


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the log keeps of one run of a check: no raw output."""

    name: str
    verdict: Verdict
    exit: int
    seconds: float
    timed_out: bool = False
    tests: int | None = None
    """How many its JUnit report has, if it wrote one."""
    cause: str = ""
    """Why the verdict is what it is, where the exit code doesn't say."""
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.verdict} ({self.cause or f'exit {self.exit}'})"


def verdict_of_exit(code: int) -> Verdict:
    """126 and 127 are a program that couldn't start, and 128 + N is signal N."""
    if code == 0:
        return Verdict.PASS
    return Verdict.ERROR if code < 0 or 126 <= code <= 128 + 64 else Verdict.FAIL

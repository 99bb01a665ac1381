"""Holds a test command that lists no tests to the count of failures that it prints.

A home-made test program may exit with 0 whatever fails, and any program does if the work ends it
early. So if a command ended its trial with a line such as "Tests failed: 0", it always has to.
"""

import re
from typing import NamedTuple

_NONE_FAILED = (
    re.compile(r"(?i)(?P<before>\b(?:[a-z]+ )?fail[a-z]*: +)0\b(?P<after>)"),
    re.compile(r"(?i)(?P<before>)\b0(?P<after> (?:tests? )?fail)"),
)
_SOME = "[1-9][0-9]*"
_COMMAND = """\
({run} || echo "The tests exited with $?") 2>&1 | tee "$TMPDIR/tests"
grep -q '{none}' "$TMPDIR/tests" && ! grep -Eq '{some}|The tests exited with' "$TMPDIR/tests\""""


class FailureCount(NamedTuple):
    """The words on each side of the number. They need no escaping for a shell or for grep."""

    before: str
    after: str

    @property
    def some(self) -> str:
        """A regular expression for a count that isn't 0."""
        return f"{self.before}{_SOME}{self.after}"

    def required_of(self, run: str) -> str:
        """Return a command that passes only if ``run`` does, and says that no test failed."""
        return _COMMAND.format(run=run, none=f"{self.before}0{self.after}", some=self.some)


def find_failure_count(output: str) -> FailureCount | None:
    """Return how a passing run says that no test failed, or None if it doesn't clearly say so."""
    for pattern in _NONE_FAILED:
        if match := pattern.search(output):
            count = FailureCount(match["before"], match["after"])
            return None if re.search(count.some, output) else count
    return None

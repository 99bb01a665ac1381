"""Where checks run, and how many at once."""

from collections.abc import Iterator, Sequence

from cyclegate.usecases.checking import Check, Checked, run_check
from cyclegate.usecases.course import Course
from cyclegate.usecases.workshop import Bench


def run_checks(
    course: Course, bench: Bench, checks: Sequence[Check]
) -> Iterator[tuple[Check, Checked]]:
    """In order. The caller stops at the first that isn't clear."""
    for check in checks:
        yield check, run_check(bench, check.task)

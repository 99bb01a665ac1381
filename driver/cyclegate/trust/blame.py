"""Decides whose fault a failed check is, and when the policy may excuse it.

A failure belongs to the work, the base or the machine, and only the work's failures go back to the
builder. Every rule here therefore asks for evidence: without it the work is neither blamed nor
excused, and the cycle waits.
"""

import posixpath
import re
import signal
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from cyclegate.config import limits
from cyclegate.config.commands import CRITERION
from cyclegate.trust.changes import Change, is_test
from cyclegate.trust.flakes import WHOLE_CHECK, Failures
from cyclegate.trust.junit import Case, Listing
from cyclegate.trust.verdicts import Result, Verdict, may_continue

_SENT_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)


class Run(NamedTuple):
    """What one run of a check showed."""

    result: Result
    failed: frozenset[str] = frozenset()
    """The tests that failed, or the findings of a check that gives its own verdict."""
    passed: frozenset[str] = frozenset()
    is_complete: bool = False
    """Whether a JUnit report lists every test, and the run left the tracked files alone."""
    gives_verdict: bool = False

    @property
    def passes(self) -> bool:
        return may_continue(self.result)

    @property
    def failures(self) -> Failures:
        """What failed, in the terms of ``flakes``."""
        if self.passes:
            return frozenset()
        if self.failed and not self.gives_verdict:
            return self.failed
        return frozenset([WHOLE_CHECK])

    @property
    def was_killed(self) -> bool:
        """Whether a signal from outside ended it, rather than a crash or its timeout."""
        code = self.result.exit
        is_signal = -code in _SENT_FROM_OUTSIDE or code - 128 in _SENT_FROM_OUTSIDE
        return is_signal and not self.result.timed_out


class Fault(Enum):
    """Whose fault a failure is. Only ``WORK`` uses an attempt."""

    WORK = auto()
    BASE = auto()
    """Every test that fails with the work also fails without it."""
    BOTH_FAIL = auto()
    """The check fails on the base too, and the reports don't show whether for the same cause."""


def cases_by_id(listing: Listing) -> dict[str, Case]:
    """Give each test an id of its own, which includes its file if the report names one."""
    labels = Counter(case.label for case in listing.cases)
    seen: Counter[str] = Counter()
    cases = {}
    for case in listing.cases:
        name = case.label
        if labels[name] > 1:
            name = f"{case.suite} {name}".strip()
        stem, _ = posixpath.splitext(posixpath.basename(case.file))
        if stem not in name:
            name = f"{case.file} {name}"
        seen[name] += 1
        if seen[name] > 1:
            name = f"{name} #{seen[name]}"
        cases[name] = case
    return cases


def repeatable(first: Run, second: Run) -> Run:
    """Combine a failed run on the base with its repeat. A test has failed only if it did twice."""
    if second.passes:
        return second
    return second._replace(
        failed=first.failed & second.failed,
        passed=first.passed | second.passed,
        is_complete=first.is_complete and second.is_complete,
    )


def fault_of(work: Run, base: Run | None, *, was_verified: bool) -> Fault:
    """Decide whether the base explains a check's failure with the work.

    Args:
        work: The failed run.
        base: What fails repeatably without the work, or None if it isn't expected to pass there.
        was_verified: Whether the work has passed this check before. If so, it takes more evidence
            to blame it.

    Returns:
        ``WORK`` if it doesn't. The failure may still be a flake: see ``flakes``.
    """
    if base and not base.passes and not _adds_failures(work, base, was_verified):
        return Fault.BASE if has_only_known_failures(work, base) else Fault.BOTH_FAIL
    return Fault.WORK


def _adds_failures(work: Run, base: Run, was_verified: bool) -> bool:
    """Return whether something fails with the work that a failing base doesn't explain."""
    if work.failed & base.passed:
        return True
    if was_verified:  # Its own tests passed before, so what broke the base may break them too.
        return False
    base_has_no_tests = base.result.tests == 0
    knows_every_failure = base.is_complete or base_has_no_tests or work.gives_verdict
    return knows_every_failure and bool(work.failed - base.failed)


def are_comparable(work: Run, base: Run) -> bool:
    """Return whether two failed runs both list every test, and ended in the same way."""
    return (
        work.is_complete
        and base.is_complete
        and work.result.verdict is base.result.verdict is Verdict.FAIL
        and work.result.exit == base.result.exit
    )


def has_only_known_failures(work: Run, base: Run) -> bool:
    """Return whether two complete reports show that the work fails only where the base does."""
    return are_comparable(work, base) and bool(work.failed) and work.failed <= base.failed


def known_failures(work: Run, base: Run) -> frozenset[str]:
    """Return the tests that ``known_failures = "tolerate"`` may excuse, if they fail alike.

    Some test must pass, since otherwise nothing was checked.
    """
    if are_comparable(work, base) and work.passed:
        return work.failed & base.failed
    return frozenset()


def may_rerun(run: Run, base: Run | None) -> bool:
    """Return whether ``reruns`` may excuse a failure of work that has never been verified.

    It may not for the criterion, for a check that gives its own verdict, or for a new test.
    """
    if run.result.name == CRITERION or run.gives_verdict:
        return False
    return base is None or run.failed <= base.passed | base.failed


def touched_tests(run: Run, changes: Sequence[Change]) -> Failures:
    """Return the failures of a run that may be in tests which the work has changed."""
    if not run.failed:
        has_tests = any(is_test(change.path) for change in changes)
        return run.failures if has_tests else frozenset()
    # A report doesn't say which file a test is in, but most runners put the file's name in the id.
    # A changed test file that no id names could hold any of the tests.
    named = _words(run.failed | run.passed)
    if any(_stem(path) not in named for path, old, _ in changes if old and is_test(path)):
        return run.failed
    paths = [change.path for change in changes]
    return frozenset(test for test in run.failed if any(_may_hold(path, test) for path in paths))


def _may_hold(path: str, test: str) -> bool:
    """Return whether a test may be defined in this file."""
    if is_test(path) or path.endswith(".rs"):
        return _stem(path) in _words(frozenset([test]))
    # Other code may hold doctests. Their ids have its path, where a test of it has only its name.
    parts = [*path.split("/")[-2:-1], _stem(path)]
    module = re.compile(rf"\b{'[./]'.join(map(re.escape, parts))}\b(?!\.(test|spec)\b)")
    return bool(module.search(test))


def _stem(path: str) -> str:
    return posixpath.basename(path).lstrip(".").partition(".")[0]


def _words(test_ids: frozenset[str]) -> set[str]:
    return {word for test_id in test_ids for word in re.findall(r"[\w-]+", test_id)}


def filled_the_disk(size: int, free_before: int, freed: int) -> bool:
    """Return whether a build is to blame for a full disk: it had ample room, and used most of it.

    Args:
        size: The disk's size in bytes.
        free_before: The bytes that were free when the build started.
        freed: The bytes that removing the build's files freed.
    """
    ample = min(limits.AMPLE_DISK_BYTES, size * limits.AMPLE_DISK_SHARE)
    return free_before >= ample and freed > free_before / 2

"""Decides whose fault a failed check is, and when the policy may excuse it.

A failure belongs to the work, the base or the machine, and only the work's failures go back to the
builder. Every rule here therefore asks for evidence: without it the work is neither blamed nor
excused, and the cycle waits.
"""

import posixpath
import re
import signal
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from cyclegate.config import limits
from cyclegate.config.commands import CRITERION
from cyclegate.trust.changes import Change, is_test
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
    # With the rest, the cause is unknown.
    BOTH_FAIL = auto()
    """The check fails on the base too, and the reports don't show whether for the same cause."""
    UNSTEADY = auto()
    """The same work gave different results, or the check couldn't finish."""
    UNCONFIRMED = auto()
    """One failure isn't enough. Run the check on the work once more, then ask again."""


def fault_of(runs: Sequence[Run], base: Run | None, *, was_verified: bool) -> Fault:
    """Decide whose fault it is that a check failed on the work.

    Args:
        runs: The check's runs on the work. The first one failed.
        base: Its run without the work, or None if it isn't expected to pass there.
        was_verified: Whether the work has passed this check before. If so, it takes more evidence
            to blame it.

    Returns:
        ``WORK`` or ``BASE`` if the runs show that, and otherwise the reason that it is unknown.
    """
    first = runs[0]
    if base and not base.passes and not _adds_failures(first, base, was_verified):
        return Fault.BASE if _has_only_known_failures(first, base) else Fault.BOTH_FAIL
    if was_verified and any(run.result.verdict is Verdict.ERROR for run in runs):
        return Fault.UNSTEADY
    if not (was_verified or first.was_killed):
        return Fault.WORK
    if len(runs) == 1:
        return Fault.UNCONFIRMED
    last = runs[-1]
    fails_elsewhere = first.failed and last.failed and first.failed.isdisjoint(last.failed)
    return Fault.UNSTEADY if last.passes or fails_elsewhere else Fault.WORK


def _adds_failures(work: Run, base: Run, was_verified: bool) -> bool:
    """Return whether something fails with the work that a failing base doesn't explain."""
    if work.failed & base.passed:
        return True
    if was_verified:  # Its own tests passed before, so what broke the base may break them too.
        return False
    base_has_no_tests = base.result.tests == 0
    return bool(work.failed - base.failed) and (
        base.is_complete or base_has_no_tests or work.gives_verdict
    )


def _has_only_known_failures(work: Run, base: Run) -> bool:
    """Return whether two complete reports show that the work fails only where the base does."""
    return (
        work.is_complete
        and base.is_complete
        and work.result.verdict is base.result.verdict is Verdict.FAIL
        and work.result.exit == base.result.exit
        and bool(work.failed)
        and work.failed <= base.failed
    )


def may_tolerate(work: Run, base: Run) -> bool:
    """Return whether ``known_failures = "tolerate"`` passes a failed run of the work.

    Every failure must also be in the run on the base, and some test must pass, since otherwise
    nothing was checked.
    """
    return _has_only_known_failures(work, base) and bool(work.passed)


def may_rerun(run: Run, base: Run | None, changes: Sequence[Change], *, tolerant: bool) -> bool:
    """Return whether a pass in a rerun may excuse a failure.

    Args:
        run: The failed run on the work.
        base: The run without the work. It is needed only if ``run`` names its failed tests.
        changes: The changes from the base to the work.
        tolerant: Whether the gate tolerates the tests that also fail on the base.

    Returns:
        False for the criterion, for a check that gives its own verdict, and wherever the work may
        have added or changed a test that failed.
    """
    if run.result.name == CRITERION or run.gives_verdict:
        return False
    if not run.failed or base is None:
        return not any(is_test(change.path) for change in changes)
    suspects = run.failed - base.failed if tolerant else run.failed
    if not suspects <= base.passed | base.failed:  # A flaky test may fail on the base too.
        return False
    # A report doesn't say which file a test is in, but most runners put the file's name in the id.
    # A changed test file that no id names could hold any of the tests.
    if any(_may_hold(change.path, suspects) for change in changes):
        return False
    named = _words(run.failed | run.passed)
    return all(_stem(path) in named for path, old, _ in changes if old and is_test(path))


def _may_hold(path: str, test_ids: frozenset[str]) -> bool:
    """Return whether one of these tests may be defined in this file."""
    if is_test(path) or path.endswith(".rs"):
        return _stem(path) in _words(test_ids)
    # Other code may hold doctests. Their ids have its path, where a test of it has only its name.
    parts = [*path.split("/")[-2:-1], _stem(path)]
    module = re.compile(rf"\b{'[./]'.join(map(re.escape, parts))}\b(?!\.(test|spec)\b)")
    return any(map(module.search, test_ids))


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

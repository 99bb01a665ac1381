"""Decides whether a failure that doesn't always happen is the work's.

One pass after a failure shows little: work that breaks a test half the time gets one half the time.
So the check runs in a bounded *series*, with the work and on the base, until each test that failed
is decided. A flake is excused in two cases:

- It never recurs in ``CLEAN_RUNS`` more runs. Such work would nearly always have passed anyway.
- The base has it too, and about as often.

The answer is final, because work that is held and tried again until it passes has in effect passed.
``scripts/simulate-flakes`` measures how often the answer is wrong.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

CLEAN_RUNS = 7
"""A test that fails half the time passes this many runs in a row less than 1% of the time."""
MOST_RUNS = 30
"""On each side. A flake of 10% shows itself within this many runs 96% of the time."""
_FAILURES_IN_A_ROW = 3
"""A flake of 10% fails twice in a row too often for that to refuse the work."""
_LEAD = 6
"""How many more failures than the base has make a flake the work's."""

WHOLE_CHECK = ""
"""Stands for the test that failed, if a run names none."""

Failures = frozenset[str]
"""The tests that failed in one run. It is empty if the run passed."""


class Side(Enum):
    WORK = auto()
    BASE = auto()


Rerun = Callable[[Side, Failures | None], Failures | None]
"""Runs the given tests, or with None the whole check. It returns None if it can't pick them."""


class Rules(NamedTuple):
    reruns: int = 1
    """The policy's ``reruns``."""
    touched: Failures = frozenset()
    """The tests that the work may have changed. Only the base can excuse these."""
    has_base: bool = True
    """Whether the check is expected to pass on the base, as the criterion isn't."""


class Tally(NamedTuple):
    failures: int
    runs: int

    def __str__(self) -> str:
        return f"{self.failures} of {self.runs}"


class _Step(Enum):
    EXCUSE = auto()
    BLAME = auto()
    RUN_WORK = auto()
    RUN_BASE = auto()


class Series(NamedTuple):
    """The runs of one check on both sides, in order."""

    work: Sequence[Failures]
    base: Sequence[Failures] = ()

    @property
    def failed(self) -> Failures:
        """The tests that have failed with the work."""
        return frozenset().union(*self.work)

    def tallies(self, tests: Failures) -> tuple[Tally, Tally]:
        """Count the runs in which any of the tests failed, with the work and on the base."""
        work = Tally(sum(bool(run & tests) for run in self.work), len(self.work))
        base = Tally(sum(bool(run & tests) for run in self.base), len(self.base))
        return work, base


class Decision(NamedTuple):
    is_excused: bool
    """If so, the last run with the work was of the whole check, and it passed."""
    series: Series
    """The runs that decided it."""


def decide(so_far: Series, rerun: Rerun, rules: Rules) -> Decision:
    """Run a check that has failed with the work, until its failures are excused or blamed.

    The failed tests run by themselves first, which is quicker. That can't excuse them unless the
    base flakes too, because a test may fail only in the company of others.
    """
    tests = so_far.failed
    alone = None
    if WHOLE_CHECK not in tests:
        alone = _Trial(rerun, rules, only=tests).finish(so_far)
    if alone and not alone.is_excused and _can_run_alone(alone.series, rerun, rules):
        return alone
    flaky_on_base: Failures = frozenset()
    if alone and alone.is_excused:
        flaky_on_base = frozenset().union(*alone.series.base)
    whole = _Trial(rerun, rules, flaky_on_base=flaky_on_base).finish(so_far)
    assert whole
    if whole.is_excused and alone and flaky_on_base >= whole.series.failed:
        return alone
    return whole


def _can_run_alone(series: Series, rerun: Rerun, rules: Rules) -> bool:
    """Whether the tests are able to pass without the others, which may prepare things for them."""
    if not all(series.work):
        return True
    return rules.has_base and rerun(Side.BASE, series.failed) == frozenset()


class _Trial(Struct, frozen=True):
    rerun: Rerun
    rules: Rules
    only: Failures | None = None
    flaky_on_base: Failures = frozenset()
    """The tests that an earlier series has excused."""

    def finish(self, series: Series) -> Decision | None:
        """Add runs until every test is decided. Returns None if the tests can't be picked."""
        while True:
            steps = {self._step(series, test) for test in series.failed}
            if steps == {_Step.EXCUSE} and (self.only or not series.work[-1]):
                return Decision(True, series)
            if _Step.BLAME in steps or len(series.work) >= MOST_RUNS + _FAILURES_IN_A_ROW:
                return Decision(False, series)
            side = Side.BASE if _Step.RUN_BASE in steps else Side.WORK
            failures = self.rerun(side, self.only)
            if failures is None:
                return None
            if side is Side.WORK:
                series = series._replace(work=[*series.work, failures])
            else:
                series = series._replace(base=[*series.base, failures])

    def _step(self, series: Series, test: str) -> _Step:
        work, base = series.tallies(frozenset([test]))
        if work.failures == work.runs:
            is_steady = work.runs >= max(_FAILURES_IN_A_ROW, self.rules.reruns + 1)
            return _Step.BLAME if is_steady else _Step.RUN_WORK
        if test in self.flaky_on_base or base.failures >= work.failures:
            return _Step.EXCUSE
        if work.failures == 1 and test not in self.rules.touched:
            return _Step.EXCUSE if work.runs > CLEAN_RUNS else _Step.RUN_WORK
        if not self.rules.has_base:
            return _Step.BLAME
        if base.runs < work.runs:
            return _Step.RUN_BASE
        if work.failures - base.failures >= _LEAD:
            return _Step.BLAME
        if work.runs < MOST_RUNS:
            return _Step.RUN_WORK
        return _Step.EXCUSE if base.failures else _Step.BLAME

"""The rule for reruns, on scripted runs and in the simulation that the docs quote."""

import itertools
import runpy
from pathlib import Path

import pytest

from cyclegate.trust.flakes import CLEAN_RUNS, MOST_RUNS, WHOLE_CHECK, Rules, Series, Side, decide

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "simulate-flakes"))


@pytest.mark.parametrize("gate", SIMULATION["GATES"], ids=lambda gate: gate.name)
def test_reruns_pass_little_more_bad_work_and_refuse_little_sound_work(gate):
    share_drafted = SIMULATION["share_drafted"]
    assert share_drafted(gate, work=0.5, base=0, reruns=1, trials=1500) <= 0.5**gate.runs + 0.03
    assert share_drafted(gate, work=0.1, base=0.1, reruns=1, trials=1500) >= 0.97


def decided(test="a", *, work, base=".", alone=None, base_alone=None, **rules):
    """Each text is one side's runs, over and over: a dot passes, and a letter is a failed test."""
    scripts = {
        (Side.WORK, False): itertools.cycle(work),
        (Side.BASE, False): itertools.cycle(base),
        (Side.WORK, True): itertools.cycle(alone or work),
        (Side.BASE, True): itertools.cycle(base_alone or base),
    }
    whole_runs = []

    def rerun(side, only):
        if not only:
            whole_runs.append(side)
        letter = next(scripts[side, bool(only)])
        return frozenset() if letter == "." else frozenset([test and letter])

    decision = decide(Series([frozenset([test])]), rerun, Rules(**rules))
    return decision.is_excused, len(whole_runs)


def test_a_steady_failure_is_blamed_with_no_further_run_of_the_whole_gate():
    assert decided(work="a") == (False, 0)
    assert decided(WHOLE_CHECK, work="a") == (False, 2)
    assert decided(WHOLE_CHECK, work="a", reruns=5) == (False, 5)


def test_a_failure_that_never_recurs_is_excused_unless_the_work_touched_the_test():
    assert decided(work=".") == (True, CLEAN_RUNS)
    assert decided(WHOLE_CHECK, work=".", touched={WHOLE_CHECK}) == (False, 2 * MOST_RUNS - 1)
    assert decided(work=".", base="...a", touched={"a"}) == (True, 1)


def test_a_flake_that_recurs_is_excused_only_if_the_base_has_it_about_as_often():
    assert decided(work=".a..", base="a...") == (True, 1)
    assert not decided(work=".a..")[0]
    assert not decided(work=".aaa", base="a" + "." * 29)[0]
    assert not decided(work=".a..", base="b...")[0]
    assert not decided(WHOLE_CHECK, work=".a", base="a", has_base=False)[0]


def test_passing_alone_does_not_excuse_a_test_that_fails_beside_others():
    assert not decided(work="a", alone=".")[0]
    assert not decided(work=".a", alone=".")[0]


def test_a_test_that_cannot_pass_alone_is_judged_with_the_others():
    assert decided(work=".", alone="a", base_alone="a") == (True, CLEAN_RUNS)


def test_another_test_that_fails_during_the_series_is_judged_too():
    assert not decided(work="b.", alone=".")[0]

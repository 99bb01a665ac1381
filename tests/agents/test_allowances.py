import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.agents.allowances import Day, Request, compute_allowance
from cyclegate.config.policy import Limits
from cyclegate.lifecycle.spending import Allowance, Review, Spend, Stopped, runs, total
from cyclegate.trust.reasons import Delay

BUILD = Request("bot", 60, None)


def run(allowed=None, **cost):
    start = Spend(agent="bot", allowance=Allowance(day="today", seconds=60, usd=allowed))
    return [start, Spend(agent="bot", seconds=1, **cost)]


def granted(spends, request=BUILD, **limits):
    day = Day("today", total(spends).known_usd, runs(spends))
    try:
        return compute_allowance(Limits(**limits), request, runs(spends), day)
    except Delay as delay:
        assert delay.reason.code == "budget"
        return None


def test_a_total_with_an_unknown_part_is_unknown():
    known = run(usd=0.25, tokens=1200)
    assert str(total(known * 2)) == "$0.50, 2,400 tokens, 2s"
    assert str(total(known + run())) == "cost unknown (at least $0.25), tokens unknown, 2s"
    killed = total(run()[:1] + known)
    assert (killed.runs, killed.usd, killed.tokens, killed.seconds) == (2, None, None, None)
    assert str(total(run(usd=0.001))).startswith("under $0.01")


def test_a_run_is_allowed_the_least_that_any_cap_has_left():
    limits = {"usd_per_cycle": 5, "usd_per_day": 4, "tokens_per_cycle": 100, "time_per_cycle": 31}
    assert granted(run(usd=1, tokens=30), **limits) == Allowance(
        day="today", seconds=30, usd=3, tokens=70
    )
    assert granted([], BUILD._replace(usd=2), **limits).usd == 2
    assert granted([], usd_per_cycle=0) is None


@pytest.mark.parametrize("cap", ["usd_per_cycle", "usd_per_day"])
def test_an_unknown_cost_counts_as_its_allowance_unless_the_run_was_turned_away(cap):
    assert granted(run(5), **{cap: 5}) is None
    assert granted(run(5, stopped=Stopped.MIDWAY), **{cap: 5}) is None
    assert granted(run(5, stopped=Stopped.AT_ONCE), **{cap: 5}).usd == 5
    assert granted(run(2), BUILD._replace(usd=2), **{cap: 5}).usd == 2
    assert granted(run(2) * 2, BUILD._replace(usd=2), **{cap: 5}) is None


def test_an_expensive_build_does_not_predict_the_cost_of_a_review():
    spends = run(usd=3) + run(usd=0.5, review=Review("diff", ()))
    assert granted(spends, usd_per_cycle=5) is None
    assert granted(spends, BUILD._replace(is_review=True), usd_per_cycle=5).usd == 1.5


@given(st.integers(7, 30), st.integers(30, 90))
def test_runs_of_one_price_fill_a_cap_and_never_pass_it(price, cap):
    spends = []
    while allowed := granted(spends, usd_per_cycle=cap / 10):
        spends += run(allowed.usd, usd=price / 10)
    assert total(spends).runs == cap // price

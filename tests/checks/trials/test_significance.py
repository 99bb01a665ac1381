"""Compare the tests and intervals with SciPy's."""

from collections import Counter
from random import Random

import numpy
import pytest
from scipy import stats

from cyclegate.checks.trials import significance
from cyclegate.errors import BadInput

KINDS = {
    "tenths": lambda random: random.randrange(11) / 10,
    "thirds": lambda random: random.randrange(4) / 3,
    "timings": lambda random: random.lognormvariate(0, 1),
    "large counts": lambda random: 10**9 + random.randrange(5),
}


def outcomes(wins, trials):
    return [1.0] * wins + [0.0] * (trials - wins)


def scipy_p(baseline, candidate, kind, resamples=numpy.inf):
    lowest = min(*baseline, *candidate)
    return stats.permutation_test(
        (numpy.array(candidate) - lowest, numpy.array(baseline) - lowest),
        lambda new, old, axis: numpy.round(new.mean(axis) - old.mean(axis), 10),
        permutation_type=kind,
        alternative="greater",
        n_resamples=resamples,
        rng=1,
    ).pvalue


@pytest.mark.parametrize(("old", "new", "p"), [(4, 5, 0.5), (5, 9, 0.0704), (4, 9, 0.0286)])
def test_known_values(old, new, p):
    assert round(significance.fisher(outcomes(old, 10), outcomes(new, 10)).p_value, 4) == p


def test_fisher_agrees_with_scipy():
    tables = [(a, n, b, 6) for n in (1, 6, 9) for a in range(n + 1) for b in range(7)]
    for a, n, b, m in [*tables, (50_000, 100_000, 35_300, 70_000), (0, 400, 300, 400)]:
        expected = stats.fisher_exact([[b, m - b], [a, n - a]], alternative="greater").pvalue
        found = significance.fisher(outcomes(a, n), outcomes(b, m)).p_value
        assert found == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize("kind", KINDS)
def test_counted_tests_agree_with_scipy(kind):
    random = Random(0)
    for size in [*range(2, 11)] * 2:
        old, new = ([KINDS[kind](random) for _ in range(size)] for _ in range(2))
        paired = significance.sign_flip(list(zip(old, new, strict=True)), 0.05)
        assert paired == (pytest.approx(scipy_p(old, new, "samples")), None)
        unpaired = significance.permutation(old[:5], new, 0.05)
        assert unpaired == (pytest.approx(scipy_p(old[:5], new, "independent")), None)


def test_drawn_tests_agree_with_scipy_whatever_the_order():
    random = Random(3)
    old, new = ([random.gauss(mean, 1) for _ in range(60)] for mean in (0, 0.3))
    paired = significance.sign_flip(list(zip(old, new, strict=True)), 0.05)
    unpaired = significance.permutation(old[:25], new, 0.05)
    assert paired.draws and unpaired.draws
    assert paired.p_value == pytest.approx(scipy_p(old, new, "samples", 30_000), abs=0.008)
    assert unpaired.p_value == pytest.approx(
        scipy_p(old[:25], new, "independent", 30_000), abs=0.008
    )
    assert significance.sign_flip(list(zip(old, new, strict=True))[::-1], 0.05) == paired


def test_many_tasks_that_pass_or_fail_are_still_counted():
    pairs = [(0, 1)] * 5100 + [(1, 0)] * 4900 + [(1, 1)] * 300
    expected = stats.binomtest(5100, 10_000, alternative="greater").pvalue
    assert significance.sign_flip(pairs, 0.05) == (pytest.approx(expected), None)


def test_rounding_noise_is_no_gain():
    assert significance.sign_flip([(0.3, 0.1 + 0.2)] * 20, 0.05).p_value == 1
    assert significance.permutation([0.3] * 10, [0.1 + 0.2] * 10, 0.05).p_value == 1


def test_a_drawn_p_value_is_never_zero():
    p_value, count = significance.estimate_p_value([1] * 60_000, 60_000, None, 0.05)
    assert p_value == 1 / (count + 1)


def test_a_level_that_draws_cannot_resolve_is_refused():
    with pytest.raises(BadInput, match="too small"):
        significance.estimate_p_value([1, 2], 3, None, 1e-9)


def test_every_subset_of_a_size_is_as_likely():
    random = Random(0)
    seen = Counter(significance.random_subset(2, 9, random) for _ in range(10_000))
    assert {subset.bit_count() for subset in seen} == {2} and len(seen) == 36
    assert stats.chisquare(list(seen.values())).pvalue > 0.01


@pytest.mark.parametrize("size", [2, 3, 4, 11, 200])
def test_intervals_agree_with_scipy(size):
    random = Random(size)
    old, new = ([random.gauss(0, spread) for _ in range(size)] for spread in (1, 2))
    paired = significance.student_interval(new, 0.01)
    expected = stats.ttest_1samp(new, 0).confidence_interval(0.99)
    assert (paired.low, paired.high) == pytest.approx(tuple(expected))
    welch, unpaired = (
        stats.ttest_ind(new, old, equal_var=False),
        significance.welch_interval([(old, new)], 0.05),
    )
    gain = numpy.mean(new) - numpy.mean(old)
    margin = stats.t.ppf(0.975, int(welch.df)) * gain / welch.statistic
    assert (unpaired.low, unpaired.high) == pytest.approx((gain - margin, gain + margin))


def test_a_rate_against_a_certain_zero_has_wilsons_interval():
    wilson = stats.binomtest(9, 10).proportion_ci(method="wilson")
    found = significance.newcombe_interval(outcomes(0, 100_000), outcomes(9, 10), 0.05)
    assert (found.low, found.high) == pytest.approx(tuple(wilson), abs=1e-6)

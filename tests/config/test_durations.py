import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.config import limits
from cyclegate.config.durations import seconds


@pytest.mark.parametrize(
    ("given_as", "expected"),
    [
        ("90s", 90),
        ("10m", 600),
        ("2H", 7200),
        ("1h 30m", 5400),
        ("1d", 86400),
        (5, 5),
        ("1.5", 1.5),
    ],
)
def test_lengths_of_time(given_as, expected):
    assert seconds(given_as) == expected


@pytest.mark.parametrize(
    "value", ["", "soon", "-1s", "0", "1y", "1e3", True, float("nan"), 10**400]
)
def test_anything_else_is_refused(value):
    with pytest.raises(ValueError, match="90s"):
        seconds(value)


@given(st.one_of(st.text("0123456789.smhdw -\u0663"), st.floats(), st.integers()))
def test_any_value_is_refused_or_within_the_limit(value):
    with contextlib.suppress(ValueError):
        assert 0 < seconds(value) <= limits.DURATION_SECONDS

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.config.durations import seconds
from cyclegate.lifecycle.recurrence import due_instance


@pytest.mark.parametrize(
    ("every", "latest", "expected"),
    [
        ("1d", None, "n@2026-12-25"),
        ("1d", "n@2026-12-25", None),
        ("1d", "n@2026-11-01", "n@2026-12-25"),
        ("1d", "n@2026-12-27", None),
        ("1d", "n@2027-12-25", "n@2026-12-25"),
        ("1w", None, "n@2026-12-25"),
        ("1w", "n@2026-12-19", None),
        ("1w", "n@2026-12-09", "n@2026-12-23"),
        ("6h", None, "n@2026-12-25T1200"),
        ("36h", "n@2026-12-24T0000", "n@2026-12-25T1200"),
        ("90s", "n@2026-12-25T130000", "n@2026-12-25T130430"),
    ],
)
def test_the_instance_that_is_due(every, latest, expected):
    now = datetime.fromisoformat("2026-12-25T13:05:07Z").timestamp()
    assert due_instance("n", seconds(every), latest, now) == expected


@given(st.floats(0.001, 366 * 86400), st.floats(1e9, 4e9))
def test_an_instance_is_due_once_and_another_within_a_period(every, now):
    first = due_instance("n", every, None, now)
    assert due_instance("n", every, first, now) is None
    assert due_instance("n", every, first, now + every + 1) > first

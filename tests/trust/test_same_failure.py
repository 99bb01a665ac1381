import pytest

from cyclegate.trust.junit import CUT, Failure
from cyclegate.trust.same_failure import Likeness, likeness


def compared(work, first, second=None):
    failures = [Failure(message=text) for text in (work, first, second or first)]
    return likeness(failures[0], failures[1:]).name


@pytest.mark.parametrize(
    ("work", "base"),
    [
        ("<Cart at 0x7f8a9e487890>", "<Cart at 0x7f11aa487000>"),
        ("at add (src/a.js:12:5)", "at add (src/a.js:9:14)"),
        ('File "a.py", line 12', 'File "a.py", line 9'),
        ("no /tmp/pytest-of-a/pytest-3/x", "no /tmp/pytest-of-a/pytest-12/x"),
        ("no /tmp/tmpab1_x/data", "no /tmp/tmpzz9/data"),
        ("--- FAIL: TestA (0.02s), after 12ms", "--- FAIL: TestA (0.00s), after 9ms"),
    ],
)
def test_what_moves_or_varies_is_ignored(work, base):
    assert compared(work, base) == "SAME"


@pytest.mark.parametrize(
    ("work", "base"),
    [
        ("assert 3 == 5", "assert 4 == 5"),
        ("assert 0x10 == 5", "assert 0x11 == 5"),
        ("assert 1 < 2", "assert 1 > 2"),
        ("no /tmp/a/data", "no /tmp/a/other"),
        ("assert False\nassert False", "assert False"),
    ],
)
def test_another_value_or_a_further_part_is_another_failure(work, base):
    assert compared(work, base) == "DIFFERENT"


def test_a_word_that_varies_on_the_base_may_be_anything_but_no_other_may():
    assert compared("port 3 refused", "port 1 refused", "port 2 refused") == "SAME"
    assert compared("port 3 closed", "port 1 refused", "port 2 refused") == "DIFFERENT"
    assert compared("port 3 refused", "port 1 refused", "timeout") == "UNKNOWN"


@pytest.mark.parametrize("failure", [None, Failure(), Failure(message="a", text=f"a{CUT}b")])
def test_a_failure_that_is_not_described_in_full_is_never_the_same(failure):
    assert likeness(failure, [failure, failure]) is Likeness.UNKNOWN

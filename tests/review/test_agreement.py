"""How far two fixes of one report agree."""

import pytest

from cyclegate.git.patches import FileDiff, Hunk
from cyclegate.review.agreement import agreement
from cyclegate.trust.changes import FILE


def fix(*lines):
    hunks = (Hunk("@@ -1 +1 @@", ("+return 1;", *lines)),)
    return [FileDiff(path="a.c", old_mode=FILE, new_mode=FILE, hunks=hunks)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("+# Why.", "same-lines"),
        ("+#include <math.h>", "same-places"),
        ("+#[inline]", "same-places"),
    ],
)
def test_a_comment_is_no_difference_but_a_directive_is(line, expected):
    assert agreement(fix(), fix(line)) == expected

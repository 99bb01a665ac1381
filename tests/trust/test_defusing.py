import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.trust.defusing import defused

ACTS = re.compile(
    r"(?im)\b(clos(e[sd]?|ing)|fix(e[sd]|ing)?|resolv(e[sd]?|ing)):? +(issue +)?([\w/]*#|gh-)\d"
    r"|\[(skip ci|ci skip|no ci)\]|(?<![a-z0-9])@\w|^ */cyclegate\s|^skip-checks:"
)
PIECES = [*" \n:[]@/#`", "Fixes", "close", "issue", "#1", "a/b#2", "GH-3", "skip ci", "ci skip"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Closes #1, and fixes: team/shop#2", "Refs #1, and refs: team/shop#2"),
        ("RESOLVED issues #3 and #4", "Refs issues #3 and #4"),
        ("Implements https://host/a/b/-/issues/5", "Refs https://host/a/b/-/issues/5"),
        ("**Fixes** GH-6, reopens !7", "**Refs** GH-6, refs !7"),
        (
            "[skip ci] [CI SKIP] [no ci] [skip actions]",
            "(skip ci) (CI SKIP) (no ci) (skip actions)",
        ),
        (
            "[ci-skip] ***NO_CI***\n\n\nskip-checks: true",
            "(ci-skip) ***NO CI***\n\n\nskip checks: true",
        ),
        ("cc @team, (@org/all)", "cc \uff20team, (\uff20org/all)"),
        ("/cyclegate withdraw\n  /merge", "\uff0fcyclegate withdraw\n  \uff0fmerge"),
    ],
)
def test_an_instruction_to_the_forge_becomes_plain_text(text, expected):
    assert defused(text) == expected


@pytest.mark.parametrize(
    "text",
    ["Fix UTF-8 decoding (#12)", "Write to ana@example.com", "/usr/bin is read", "a @ b[skip]"],
)
def test_ordinary_text_is_left_alone(text):
    assert defused(text) == text


@given(st.lists(st.sampled_from([*PIECES, "/cyclegate", "skip-checks", "team"])).map("".join))
def test_no_mixture_keeps_an_instruction(text):
    assert not ACTS.search(defused(text))

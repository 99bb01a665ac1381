import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.git.patches import (
    LONG_LINES,
    FileDiff,
    Role,
    fair_share,
    in_reading_order,
    parse_hunks,
)
from cyclegate.git.submitted import skipped_line
from cyclegate.trust import control_results

PATCH = "@@ -3,3 +3,3 @@ def f():\n a\n-b\n+c\x0c\r\u2028d\n e\n\\ No newline at end of file\n"


def test_lines_are_numbered_and_only_a_line_feed_ends_one():
    [hunk] = parse_hunks(PATCH)
    assert [tuple(line) for line in hunk.numbered()] == [
        (" ", "a", 3, 3),
        ("-", "b", 4, None),
        ("+", "c\x0c\r\u2028d", None, 4),
        (" ", "e", 5, 5),
        ("\\", " No newline at end of file", None, None),
    ]


def test_a_patch_can_be_cut_anywhere():
    whole = PATCH * 2
    for end in range(len(whole)):
        hunks = parse_hunks(whole[:end])
        lines = [line for hunk in hunks for line in hunk.numbered()]
        assert len(hunks) + len(lines) >= whole[:end].count("\n")


def test_only_the_reverted_lines_are_unwitnessed():
    [hunk] = parse_hunks("@@ -1,3 +1,3 @@\n-a\n+b\n c\n-d\n+e\n")

    def flagged(part):
        file = FileDiff(path="x", unwitnessed=(control_results.Part("x", part),))
        return [line.text for line in hunk.numbered() if file.is_unwitnessed(line)]

    assert flagged(control_results.Hunk(3, 1, 3, 1)) == ["d", "e"]
    assert flagged(None) == ["a", "b", "d", "e"]


def test_a_long_file_buries_no_other_part_of_the_work():
    files = (
        FileDiff(path="a", role=Role.DRIVER),
        FileDiff(path="b", added=LONG_LINES + 1),
        FileDiff(path="c", added=1),
    )
    assert [file.path for file in in_reading_order(files)] == ["c", "b", "a"]


@given(st.lists(st.integers(0, 100)), st.integers(0, 300))
def test_the_share_keeps_the_limit_and_cuts_nothing_that_fits(sizes, limit):
    share = fair_share(sizes, limit)
    assert sum(min(size, share) for size in sizes) <= limit
    if any(size > share for size in sizes):
        assert sum(min(size, share + 1) for size in sizes) > limit


EDIT = "--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n\n-- a\n+b\n\\ No newline at end of file\n"
MODE = "diff --git a/y b/y\nold mode 100644\nnew mode 100755\n"
MAIL = f"From 1 Mon\nSubject: x\n\n- a list\n---\n x | 2 +-\n\n{MODE}{EDIT}-- \n2.39.5\n\n"


@pytest.mark.parametrize(
    ("patch", "line"),
    [
        (EDIT + EDIT + MODE, None),
        (MAIL + MAIL, None),
        (f"{EDIT}+more\n", 8),
        (f"{EDIT}\n-more\n{MODE}", 9),
        (f"{EDIT}-- \n", 8),
        (f"{EDIT}\ufeff{MODE}", 8),
        (f"  {MODE}{EDIT}", 1),
        (f"Here it is: {MODE}{EDIT}", 2),
        (f"{EDIT}Binary files a/z and b/z differ\n", 8),
        (f"--- a/y\n+++ b/y\n@@ ... @@\n-a\n+b\n{EDIT}", 2),
        (f"*** a/y\n--- b/y\n{'*' * 15}\n*** 1 ****\n! a\n{EDIT}", 3),
        (f"Only in b: z\n{EDIT}", 1),
    ],
)
def test_a_line_that_git_would_skip_is_found(patch, line):
    assert skipped_line(patch) == line

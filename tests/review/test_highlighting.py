import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.git.patches import FileDiff, Hunk
from cyclegate.review.highlighting import LONGEST_LINE, spans

TEXT = st.text(st.sampled_from("ab1 \t\r\x0c\x00\ufeff\u2028'\"#<>/*`\\"), max_size=30)


def split(path, *lines):
    return list(spans(FileDiff(path=path), Hunk("@@ -1 +1 @@", lines)).values())


@given(
    st.sampled_from(["a.py", "a.html", "a.md", "a.json", "a.robot", "Makefile", "a.unknown"]),
    st.lists(st.tuples(st.sampled_from("+- "), TEXT), max_size=6),
)
def test_the_spans_of_a_line_are_exactly_its_text(path, lines):
    found = split(path, *map("".join, lines))
    assert ["".join(span.text for span in line) for line in found] == [text for _, text in lines]


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("total = price * 2", "total = cost * 2", [["price"], ["cost"]]),
        ("if a < b:", "if a <= b:", [[], ["="]]),
        ("return x", "return x ", [[], [" "]]),
        ("import os", "print(1)", [[], []]),
        ("a " * LONGEST_LINE + "b", "a " * LONGEST_LINE + "c", [[], []]),
    ],
    ids=["word", "sign", "space", "unrelated", "long"],
)
def test_changed_words_are_marked_in_similar_lines(old, new, changed):
    lines = split("a.txt", f"-{old}", f"+{new}")
    assert [[span.text for span in line if span.changed] for line in lines] == changed


def test_each_side_is_lexed_on_its_own():
    lines = split("src/a.py", '-x = """', "+if 1:  # one")
    kinds = [(span.text, span.kind) for span in lines[1] if span.kind]
    assert kinds == [("if", "keyword"), ("1", "number"), ("# one", "comment")]

import pytest

from cyclegate.config import limits
from cyclegate.trust import trailers
from cyclegate.trust.statements import Decline, Statement, statement, without_report


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("Fix it\r\nIt was wrong.  \n", "Fix it\n\nIt was wrong."),
        ("html-parser: fix it\n\nSee\nhttps://example.com", None),
        ("Fix it\n\nWhy.\n\n    code: indented", None),
        ("Fix it\n\nWhy.\n\nFixes: #1\n  and more\n\nRefs: 2", "Fix it\n\nWhy."),
        ("Fix it\n\n co-authored-by: A <a@b>\nWhy.", "Fix it\n\nWhy."),
        ("Signed-off-by: A <a@b>\nFix it\nCyclegate-Cycle: other", "Fix it"),
    ],
)
def test_a_message_has_a_subject_and_no_trailer(given, kept):
    message = statement({"message": given}).message
    assert message == (kept or given)
    assert trailers.parse(message) == []


@pytest.mark.parametrize(
    ("said", "read"),
    [
        ({}, None),
        ({"summary": 3, "message": ["x"], "outcome": "done"}, None),
        ({"message": "Reviewed-by: A"}, None),
        ({"outcome": " needs_decision"}, Statement(outcome=Decline.NEEDS_DECISION)),
        ({"summary": "\udc80\ud800"}, Statement(summary="\\udc80\\ud800")),
        ({"summary": "x" * 99_999}, Statement(summary="x" * limits.NOTE_LENGTH)),
    ],
)
def test_what_cannot_be_used_is_left_out(said, read):
    assert statement(said) == read


def test_a_message_loses_only_the_lines_that_copy_from_the_report():
    title = "Login fails for new users"
    report = f"# {title}\n\nI am Jo, and I live in Leeds.\nMail jo@example.com\n500"
    message = f"{title}\n\nIt gave a 500.\n> I am Jo, and I live in Leeds.\nAs jo@example.com saw."
    kept = without_report(Statement(message=message), report, title)
    assert kept.message == f"{title}\n\nIt gave a 500."


def test_dropping_a_private_line_joins_no_instruction_together():
    said = statement({"message": "Fix it\n\nThis fixes\nana@example.com\n#1"})
    assert without_report(said, "By ana@example.com", "A bug").message.endswith("refs\n#1")

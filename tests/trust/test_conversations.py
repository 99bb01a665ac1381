"""Whose word counts. `ana` and `bo` are maintainers, and `eve` isn't."""

import pytest

from cyclegate.trust.conversations import Act, Comment, Conversation, Maintainers

MAINTAINERS = Maintainers(["Ana", "bo"])


def said(author, text, at=1, **more):
    return Comment(id=f"comment-{at}", author=author, text=text, at=(at, 0), **more)


def act(by, at):
    return Act(by, at and (at, 0))


def obeyed(*comments):
    return [(x.verb, x.note) for x in MAINTAINERS.commands(comments) if not x.flaw]


def test_a_command_is_a_verb_and_a_note():
    command = said("ANA", "/cyclegate Retry --allow x\nPlease.")
    assert obeyed(command) == [("retry", "--allow x\nPlease.")]


@pytest.mark.parametrize(
    "comment",
    [
        said("eve", "/cyclegate withdraw"),
        said("ana[bot]", "/cyclegate withdraw"),
        said("eve", "No.", verdict="change"),
        said("ana", "/cyclegate withdraw", edit=act("ana", 2)),
        said("ana", "> /cyclegate withdraw"),
        said("ana", "Eve wrote:\n/cyclegate withdraw"),
        said("ana", "/cyclegate approve"),
        said("ana", "/cyclegates withdraw"),
    ],
)
def test_what_is_no_command(comment):
    assert obeyed(comment) == []


def test_only_a_maintainers_latest_verdict_stands():
    approval, request = {"verdict": "approve", "commit": "a"}, {"verdict": "change"}
    assert obeyed(said("ana", "", 1, **request)) == [("revise", "")]
    assert obeyed(said("ana", "", 1, **request), said("ana", "", 2, **approval)) == []
    assert not MAINTAINERS.approval(
        [said("ana", "", 1, **approval), said("ana", "", 2, **request)], "a"
    )


def test_an_approval_is_a_maintainers_and_of_one_commit():
    review = said("ana", "", verdict="approve", commit="a")
    assert MAINTAINERS.approval([review], "a") == review
    assert MAINTAINERS.approval([review], "b") is None
    assert MAINTAINERS.approval([said("eve", "", verdict="approve", commit="a")], "a") is None


@pytest.mark.parametrize(
    ("author", "labellings", "at"),
    [
        ("eve", [act("ana", 1)], (1, 0)),
        ("eve", [act("eve", 1)], None),
        ("eve", [act("ana", 1), act("eve", 2)], None),
        ("eve", [act("eve", 1), act("bo", 2)], (2, 0)),
        ("ana", [act("eve", 1), act("eve", 2)], (1, 0)),
        ("ana", [], None),
    ],
)
def test_a_label_needs_a_maintainer_behind_it(author, labellings, at):
    assert MAINTAINERS.labelled_at(author, labellings) == at


def test_other_peoples_words_wait_for_a_maintainer():
    comments = [
        said("eve", "Before", 1),
        said("eve", "Edited after", 2, edit=act("eve", 9)),
        said("ana", "Edited by another", 3, edit=act("eve", 9)),
        said("eve", "/cyclegate revise Mine", 4),
        said("bo", "LGTM! 🚀", 4),
        said("eve", "At the same moment", 5),
        said("eve", "After", 6),
        said("bo", "A maintainer's", 7),
    ]
    assert [x.text for x in MAINTAINERS.vouched(comments, (5, 0))] == ["A maintainer's", "Before"]


@pytest.mark.parametrize(
    ("edit", "is_first", "counts"),
    [
        (act("ana", 9), False, True),
        (act("eve", 1), False, True),
        (act("eve", 9), True, False),
        (act("eve", None), True, True),
        (act("eve", None), False, False),
    ],
)
def test_so_do_their_edits(edit, is_first, counts):
    issue = Conversation(edits=(edit,))
    assert MAINTAINERS.vouch_for_edits(issue, (5, 0), is_first_reading=is_first) is counts


@pytest.mark.parametrize(
    ("update", "counts"), [(act("eve", 1), True), (act("ana", 9), True), (act("eve", 9), False)]
)
def test_a_strangers_later_update_may_hide_an_edit(update, counts):
    issue = Conversation(edits=(act("eve", None),), updates=(update,))
    assert MAINTAINERS.vouch_for_edits(issue, (5, 0), is_first_reading=True) is counts

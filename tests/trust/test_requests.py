import pytest
from msgspec.structs import replace

from cyclegate.errors import BadInput
from cyclegate.trust.requests import Endorsement, Request, objection, parse, says, text_of

REQUEST = Request(verb="revise", cycle="fix", digest="d", position="p", name="A", email="a@b")
FACTS = {"is_signed": True, "position": 9, "decided": 9, "digest": "d"}


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({}, None),
        ({"decided": 1}, None),
        ({"is_signed": False}, "signed"),
        ({"position": None}, "another log"),
        ({"decided": 10}, "replay"),
        ({"digest": "e"}, "digest"),
        ({"digest": None}, "digest"),
    ],
)
def test_a_request_counts_only_if_it_is_signed_new_and_for_this_draft(change, word):
    why = objection(REQUEST, **FACTS | change)
    assert word in why if word else why is None


def test_the_signed_text_is_one_line_in_a_fixed_format():
    request = replace(REQUEST, note="Two\nlines")
    assert text_of(request) == (
        '{"type":"request","format":1,"verb":"revise","cycle":"fix","digest":"d","position":"p",'
        '"name":"A","email":"a@b","note":"Two\\nlines","message":null,"tree":null,"branch":null}'
    )
    assert parse(text_of(request), Request) == request


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "bad-input"),
        ("approve fix d", "bad-input"),
        ("[" * 100_000, "bad-input"),
        (text_of(REQUEST).replace("revise", "withdraw"), "bad-input"),
        (text_of(REQUEST).replace('"tree"', '"other"'), "bad-input"),
        (text_of(Endorsement(position="p", cycles=(), definitions=())), "bad-input"),
        (text_of(replace(REQUEST, format=2)), "newer-format"),
    ],
    ids=range(7),
)
def test_any_other_text_is_refused(text, code):
    with pytest.raises(BadInput) as caught:
        parse(text, Request)
    assert caught.value.code == code
    assert not says(text, cycle="fix")


def test_a_request_says_only_what_it_holds():
    assert says(text_of(REQUEST), verb="revise", cycle="fix")
    assert not says(text_of(REQUEST), verb="approve", cycle="fix")

import pytest

from cyclegate.checks.grounding.items import Item
from cyclegate.checks.grounding.text_format import Band, Format, check_format
from cyclegate.errors import BadInput


def findings(output, **rules):
    return check_format([Item(id="a", output=output)], Format(**rules)).findings


def test_banned_words_match_whole_in_any_case_and_over_a_line_end():
    output = "Synergy! No synergyx. Let\u2019s circle\nback\u2014soon."
    found = findings(output, banned=("synergy", "let's circle back", "\u2014"))
    assert [finding.text for finding in found] == ["Synergy", "Let's circle back", "\u2014"]


@pytest.mark.parametrize("opening", ["Subject: ", "# ", "**Subject:** ", "\n"])
def test_the_headline_and_the_body_are_counted_apart(opening):
    output = f"{opening}Two words\n\n1. Three more - words"
    assert not findings(output, headline=Band(2, 2), body=Band(3, 3))
    found = findings(output, headline=Band(3, None), body=Band(0, 2))
    assert [finding.basis for finding in found] == ["headline-words", "body-words"]


def test_an_unmarked_first_line_is_body_unless_a_headline_is_asked_for():
    assert not findings("Two words\nand two", body=Band(4, 4))


@pytest.mark.parametrize(
    ("output", "faults"),
    [
        ("Hi {{first_name}}, your first name", []),
        ("Hi {{first_name}} and {{first_name_2}}", []),
        ("Hi Dana", [("placeholder-missing", "{{first_name}}")]),
        ("Hi {first_name}", [("placeholder-damaged", "{first_name}")]),
        ("Hi {{first_name}} and [First Name]", [("placeholder-damaged", "[First Name]")]),
        ("Hi {{first_name, hello", [("placeholder-damaged", "{{first_name")]),
    ],
)
def test_placeholders(output, faults):
    found = findings(output, placeholders=("{{first_name}}",))
    assert [(finding.basis, finding.text) for finding in found] == faults


def test_a_ruling_on_a_missing_placeholder_holds_for_one_text_only():
    (one,), (other,) = (findings(text, placeholders=("[Name]",)) for text in ("Hi", "Hello"))
    assert one.key != other.key


@pytest.mark.parametrize("rules", [{}, {"banned": (" ",)}])
def test_no_rule_is_no_pass(rules):
    with pytest.raises(BadInput):
        findings("Hello", **rules)


@pytest.mark.parametrize("band", ["", "-", "5", "9-5", "a-b"])
def test_a_bad_band_is_refused(band):
    with pytest.raises(BadInput):
        Band.parse(band, "--body-words")

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cyclegate.checks.grounding import items
from cyclegate.checks.grounding.items import Item
from cyclegate.checks.grounding.names import check_names
from cyclegate.checks.grounding.numbers import check_numbers
from cyclegate.config import limits

SOURCE = "Zoë's café sells 1 200 cakes a week.\nIt opens early.\n"
OUTPUT = 'Hi Zoë,\n\nThe café of René O\'Hara sells 1 200 cakes,\nor 4 500 in "good" weeks.\n'
each_check = pytest.mark.parametrize("check", [check_names, check_numbers])


def run(check, output=OUTPUT, source=SOURCE):
    return check([Item(id="a", output=output, sources=(source,))])


def keys(check, *texts):
    return [finding.key for finding in run(check, *texts).findings]


@each_check
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("of ", "of \x1b[1m").replace("or ", "or \x1b[32m"),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.replace("'", "\u2019").replace('"good"', "\u201cgood\u201d"),
        lambda text: text.replace("1 2", "1\u00a02").replace("4 5", "4\u202f5"),
        lambda text: text.replace("Ren", "Re\u00adn").replace("500", "5\u200b00"),
    ],
)
def test_a_ruling_survives_how_the_files_were_saved(check, save):
    (clean,), (saved,) = run(check).findings, run(check, save(OUTPUT), save(SOURCE)).findings
    assert saved.key == clean.key
    assert save(OUTPUT)[saved.start : saved.end] == save(clean.text)
    assert saved.sentence[saved.place :].startswith(saved.text)


@each_check
def test_a_ruling_survives_edits_elsewhere(check):
    edited = OUTPUT.replace("The café", "We are glad. The\ncafé") + "More soon."
    assert keys(check, edited) == keys(check)


@each_check
def test_a_ruling_lapses_when_its_sentence_or_source_changes(check):
    assert keys(check, OUTPUT.replace("good", "bad")) != keys(check)
    assert keys(check, OUTPUT, SOURCE + "It shuts late.") != keys(check)


def test_totals_keep_occurrences_items_and_unscorable_items_apart():
    outputs = ["We met Victor and Victor.", "All is well.", " "]
    result = check_names(Item(id=n, output=o, sources=(SOURCE,)) for n, o in enumerate(outputs))
    assert [item.verdict for item in result.items] == ["needs-adjudication", "pass", "unscorable"]
    assert result.totals == items.Totals(
        items=3, checked=2, unscorable=1, affected=1, read=2, occurrences=2
    )
    assert len({finding.key for finding in result.findings}) == 2


def test_findings_that_are_not_listed_cannot_be_ruled_away(monkeypatch):
    monkeypatch.setattr(limits, "LISTED_FINDINGS", 2)
    result = run(check_numbers, "7, 8, 9")
    assert (result.verdict, result.totals.occurrences, len(result.findings)) == ("fail", 3, 2)


def test_an_endless_sentence_is_quoted_in_part():
    (finding,) = run(check_numbers, "and so on " * 1000 + "7 " + "and so on " * 1000).findings
    assert len(finding.sentence) <= 2 * items.QUOTED_LENGTH + 1


PIECES = [
    *"0123456789.,:-/ \n\r*_[]{}\"'|#e\u0301\u00a0\u00ad²٣ßİ",
    *("Victor", "May ", " million", " and ", "two ", " point ", " minutes", "Best,\n", "Hi "),
    *("000", "Monday ", "9:00-17:00", " pm", " km", " miles"),
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_supports_its_own_numbers_and_contains_its_findings(text):
    assert not run(check_numbers, text, text).findings
    for finding in (*run(check_names, text).findings, *run(check_numbers, text).findings):
        assert 0 <= finding.start < finding.end <= len(text)
        assert finding.sentence[finding.place :].startswith(finding.text)

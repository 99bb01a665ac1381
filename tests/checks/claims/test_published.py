import pytest

from cyclegate.checks.claims.claims_file import Claim
from cyclegate.checks.claims.page_text import extract_blocks
from cyclegate.checks.claims.published import judge
from cyclegate.checks.claims.text_search import contains_wording

CORRECTION = {
    "date": "2026-03-31",
    "old_text": "Reads are 41% faster.",
    "old_figure": "41%",
    "conclusion_stands": True,
}
NOW = "Reads are 14% faster.\n\n"


def findings(page, markup="markdown", **fields):
    claim = {"id": "speed", "text": NOW, "stated_in": ["page"], "corrections": [CORRECTION]}
    return judge([Claim(**claim | fields)], {"page": extract_blocks(page, markup)}).findings


def faults(*args, **fields):
    return [(finding.basis, finding.line) for finding in findings(*args, **fields)]


@pytest.mark.parametrize(
    ("text", "wording", "found"),
    [
        *((text, "5%", False) for text in ("15%", "2.5%", "2,5%", ".5%", "by -5%", "-5%")),
        *((text, "41", False) for text in ("41.5", "41,000", "41\u202f000", "410", "v41", "41e3")),
        ("unsafe", "safe", False),
        ("1.5", ".5", False),
        ("It is 41.", "41", True),
        ("from 3-5%", "5%", True),
        ("(5\xa0%)", "5%", True),
        ("41\u202f000 rows", "41 000 rows", True),
        ("IT\u2019S a cafe\u0301\n  \u2014 fine", "It's a café -- fine.", True),
        ("run check gain now", "`check gain`", True),
        ("快了41%以上", "41%", True),
        ("axb", "a.b", False),
    ],
)
def test_words_and_numbers_match_whole(text, wording, found):
    assert contains_wording(text, wording) == found


@pytest.mark.parametrize(
    ("markup", "page"),
    [
        ("markdown", "> Reads are **[14%](bench.md)**\n> faster, we find."),
        ("markdown", "| a | b |\n|---|---|\n| Reads are | ~~41%~~ 14% faster |"),
        ("html", "<p hidden>x<p>Reads are <b>14</b>&nbsp;&#37;<br>faster</p><!-- 41% -->"),
        ("html", '<div style="width: 41%">Reads are 14% faster</div><script>"41%"</script>'),
        ("text", "Reads are\r\n14% faster"),
    ],
)
def test_markup_does_not_hide_the_wording(markup, page):
    assert faults(page, markup) == []


@pytest.mark.parametrize(
    ("markup", "page"),
    [
        ("markdown", "<!-- Reads are 14% faster -->"),
        ("markdown", "~~Reads are 14% faster~~"),
        ("html", "<script>Reads are 14% faster</script>"),
        ("html", "<div hidden><p>Reads are 14% faster</p></div>"),
        ("html", '<meta name="description" content="Reads are 14% faster">'),
        ("text", "Reads are 14.5% faster"),
        ("text", ""),
    ],
)
def test_a_wording_that_no_reader_sees_is_not_stated(markup, page):
    assert faults(page, markup) == [("not-stated", None)]


def test_a_figure_lets_the_page_choose_its_words():
    assert faults("We gained 14%.", figure="14%") == []


@pytest.mark.parametrize("markup", ["markdown", "text"])
def test_each_restatement_is_named_once_with_its_line(markup):
    page = f"{NOW}Yes. Reads are 41% faster. Good.\n\n- one\n- a gain\n  of 41%\n\n```\n41%\n```"
    assert faults(page, markup) == [("restated", 3), ("restated", 7), ("restated", 10)]
    assert findings(page, markup)[0].sentence == "Reads are 41% faster."


def test_previews_and_captions_restate_too():
    page = f'<meta property="og:description" content="41% faster">\n<p>{NOW}<p><img alt="41%">'
    assert faults(page, "html") == [("restated", 1), ("restated", 4)]


@pytest.mark.parametrize(
    "correction",
    [
        'Correction, 2026-03-31: we said "Reads are 41% faster."',
        "**Corrected 31 March 2026.** This gave 41%.",
        "The 41% was corrected on Mar 31, 2026.",
        'Erratum of 2026-03-31. A cache was warm. It is mended. We had said "41%".',
        "## Correction, 2026-03-31\n\nWe said 41%.",
        "## Corrections\n\n- 2026-01-05: a typo.\n- 2026-03-31: we said 41%.",
    ],
)
def test_a_correction_may_quote_the_old_wording(correction):
    assert faults(NOW + correction) == []


@pytest.mark.parametrize(
    "passage",
    [
        "Correction: we said 41%.",
        "Correction, 2026-04-01: we said 41%.",
        "Measured on 2026-03-31: 41%.",
        "We gain 41%. Corrected 2026-03-31.",
        "Corrected 2026-03-31. See the notes. We gain 41%.",
        "Corrected 2026-03-31.\n\nWe gain 41%.",
        "# Report, corrected 2026-03-31\n\nWe gain 41%.",
        "## Correction, 2026-03-31\n\nA slip.\n\nWe gain 41%.",
    ],
)
def test_being_near_a_correction_is_not_being_in_it(passage):
    assert [basis for basis, _ in faults(NOW + passage)] == ["restated"]


def test_a_correction_in_another_language_is_known_by_its_note():
    corrections = [CORRECTION | {"note": "Der Cache war warm."}]
    assert faults(f"{NOW}2026-03-31: nicht 41%. Der Cache war warm.", corrections=corrections) == []


def test_a_narrowed_claim_may_contain_its_old_wording():
    narrowed = {"text": "Reads are 41% faster on Linux.", "status": "narrowed"}
    assert faults("Reads are 41% faster on Linux.", **narrowed) == []
    page = "Reads are 41% faster on Linux.\n\nReads are 41% faster."
    assert faults(page, **narrowed) == [("restated", 3)]


def test_a_withdrawn_claim_must_be_gone():
    assert faults("Nothing to say.", status="withdrawn") == []
    assert faults(NOW, status="withdrawn") == [("restated", 1)]


def test_blind_spot_a_paraphrase_is_missed():
    assert faults(f"{NOW}Reads gain forty-one percent.") == []


@pytest.mark.parametrize(
    ("old", "new", "silent"),
    [
        ({}, {"text": "A read now needs 4 ms."}, False),
        ({}, {"id": "renamed"}, False),
        ({}, {"text": "It takes 3 ms.", "figure": "3 ms"}, True),
        ({}, {"text": "It takes 4 s.", "figure": "4 s"}, True),
        ({}, {"text": "It takes 3 ms, or 4 ms cold.", "figure": "3 ms"}, True),
        ({}, {"id": "renamed", "text": "It takes 3 ms.", "figure": "3 ms"}, True),
        ({}, {"text": "3 ms", "figure": None, "corrections": [CORRECTION]}, True),
        (
            {},
            {"text": "3 ms", "figure": None, "corrections": [CORRECTION | {"old_text": "4 ms"}]},
            False,
        ),
        ({"figure": None}, {"text": "It needs 4 ms.", "figure": None}, False),
        ({"figure": None}, {"text": "It takes 4.5 ms.", "figure": None}, True),
        ({"stated_in": []}, {"text": "It takes 3 ms.", "figure": "3 ms"}, False),
    ],
)
def test_a_published_figure_changes_only_with_a_correction(old, new, silent):
    claim = {"id": "read", "text": "It takes 4 ms.", "figure": "4 ms", "stated_in": ["page"]}
    result = judge([Claim(**claim | new)], {}, [Claim(**claim | old)])
    assert ("silent-change" in [finding.basis for finding in result.findings]) == silent

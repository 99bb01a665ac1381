import json

import pytest

from cyclegate.checks.grounding.items import Item
from cyclegate.checks.grounding.numbers import check_numbers
from cyclegate.checks.grounding.owners import Fit, SourceOwners

PLAYERS = [
    {"name": "Ann Lee", "club": "Reds", "PTS": 12, "REB": 7},
    {"name": "Bo Diaz", "club": "Reds", "PTS": 20, "REB": 3},
]
SOURCES = {
    "JSON": json.dumps({"players": PLAYERS}),
    "JSON Lines": "\n".join(map(json.dumps, PLAYERS)),
    "JSON by name": '{"Ann Lee": {"points": 12, "reb": 7}, "Bo Diaz": {"points": 20, "reb": 3}}',
    "CSV": "player,points,rebounds\nAnn Lee,12,7\nBo Diaz,20,3\n",
    "untidy CSV": "Scores;;\n;;\nplayer;points;rebounds\nAnn Lee;12;7\n\nBo Diaz;20;3\n",
    "Markdown": "Scores:\n\n| Who | Points | Rebounds |\n|---|--:|--:|\n"
    "| Ann Lee | 12 | 7 |\n| Bo Diaz | 20 | 3 |\n",
    "prose": "Ann Lee had 12 points and 7 rebounds. Bo Diaz came late. He had 20 points and 3 "
    "rebounds.",
}
BRIEF = "Dana Reyes runs Harbourline. Northwind cut delays by 30%. Harbourline has 12 depots."
SALES = "This is about Acme. Revenue rose 5%. Costs rose 9%."


def checked(source, output):
    return check_numbers([Item(id="a", output=output, sources=(source,))], owners=True).items[0]


def found(source, output):
    return [(finding.text, finding.basis) for finding in checked(source, output).findings]


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_number_is_tied_to_its_owner_in_any_form_of_source(source):
    right = "Lee had 12 points and seven rebounds, and Diaz had 20 points. He took 3 rebounds."
    result = checked(source, right)
    assert (result.verdict, result.unowned) == ("pass", 0)
    swapped = "Lee had 20 points, and Diaz had 12 points."
    assert found(source, swapped) == [("20", "owner"), ("12", "owner")]
    assert found(source, "Ann Lee had 7 points.") == [("7", "unit")]
    assert found(source, "Diaz was good. He had 12 points.") == [("12", "owner")]
    assert found(source, "Lee (20) beat Diaz (20).") == [("20", "owner")]
    assert found(source, "Lee had 99 points.") == [("99", "value")]


@pytest.mark.parametrize(
    "output",
    [
        "Lee had 12 points against Diaz and 7 rebounds.",
        "Lee and Diaz had 12 points and 20 points.",
        "Lee was helped by 20 points from Diaz.",
        "Diaz beat Lee, 20-12.",
        "Lee had 12 points from the three-point line.",
    ],
)
def test_a_right_number_passes(output):
    assert checked(SOURCES["JSON"], output).verdict == "pass"


@pytest.mark.parametrize(
    ("source", "right", "wrong", "finding"),
    [
        ("It is 40 miles.", "Ann drove 40 mi.", "Ann drove 40 km.", ("40", "unit")),
        ('{"length_km": 40}', "It is 40 kilometres.", "It is 40 miles.", ("40", "unit")),
        ("It is 5 lb.", "It weighs 5 pounds.", "It weighs 5 kg.", ("5", "unit")),
        ("It is 15 ml.", "Add 15 millilitres.", "Add 15 litres.", ("15", "unit")),
        ("It is 9 °C.", "It is 9 degrees Celsius.", "It is 9 degrees Fahrenheit.", ("9", "unit")),
        ("Acme made $5 million.", "Acme made $5m.", "Acme made €5m.", ("5m", "unit")),
        (
            "arm,score\nold,0.614\nnew,0.7",
            "The old got 0.61.",
            "The new got 0.61.",
            ("0.61", "owner"),
        ),
        (BRIEF, "Northwind cut them by 30%.", "Harbourline cut them by 30%.", ("30", "owner")),
        (BRIEF, "Hi Dana,\n\nYou have 12 depots.", "Hi Dana,\n\nYou saved 30%.", ("30", "owner")),
        (SALES, "Acme grew by 5%.", "Costs rose 5%.", ("5", "owner")),
        ("A customer saved 30%.", "One client saved 30%.", "You saved 30%.", ("30", "owner")),
    ],
)
def test_the_wrong_owner_or_unit_is_found(source, right, wrong, finding):
    assert found(source, right) == []
    assert found(source, wrong) == [finding]


@pytest.mark.parametrize("output", ["There were 20 points.", "Cy Young had 20 points for Lee."])
def test_a_number_with_no_known_owner_is_unscorable(output):
    result = checked(SOURCES["CSV"], output)
    assert (result.verdict, result.unowned) == ("unscorable", 1)


def test_a_source_that_allows_no_probe_is_unscorable():
    assert checked("Acme has 5 shops.", "Acme has 5 shops.").verdict == "unscorable"


def test_a_blind_rule_misses_its_probe(monkeypatch):
    assert checked(SOURCES["CSV"], "Lee had 12 points.").verdict == "pass"
    monkeypatch.setattr(SourceOwners, "fit", lambda *_: Fit.RIGHT)
    assert checked(SOURCES["CSV"], "Lee had 12 points.").verdict == "unscorable"


@pytest.mark.parametrize(
    "output",
    [
        pytest.param("Lee and Diaz had 20 points and 12 points.", id="owners in one clause"),
        pytest.param("Diaz beat Lee, 12-20.", id="a bare number"),
        pytest.param("Lee had 12 points last year.", id="another time"),
    ],
)
def test_blind_spot(output):
    """Closing one of these means taking it out of docs/grounding.md."""
    assert checked(SOURCES["CSV"], output).verdict == "pass"

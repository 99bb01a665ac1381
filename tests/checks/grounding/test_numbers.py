import calendar
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.checks.grounding.items import Item
from cyclegate.checks.grounding.numbers import check_numbers


def checked(source, output, lang=None):
    return check_numbers([Item(id="a", output=output, sources=(source,), lang=lang)])


def flagged(source, output, lang=None):
    return [finding.text for finding in checked(source, output, lang).findings]


# Each row: a source that gives the number, one that doesn't, the output, and the number in it.
SUPPORTED_NUMBERS = [
    ("1234567.5", "1234568.5", "It is 1,234,567.5 now.", "1,234,567.5"),
    ("1,234,567.5", "1,234.5675", "It is 1.234.567,5 now.", "1.234.567,5"),
    ("12500", "12 and 500", "It is 12 500 now.", "12 500"),
    ("5", "500", "It costs 5,00 now.", "5,00"),
    ("1234", "1.234", "It is 1,234 now.", "1,234"),
    ("1234", "It is 1.234", "Es sind 1.234 Stück.", "1.234"),
    ("Es sind 1.234 Stück", "There are 1.234 of it", "It is 1234 now.", "1234"),
    ("year,n\n2021,350", "It is 2021,350", "It is 350.", "350"),
    ("[1,234]", "1,234", "It is 234.", "234"),
    ("2400000000", "2400000", "It is 2.4 billion.", "2.4 billion"),
    ("2,412,000,000", "2,460,000,000", "It is $2.4bn.", "2.4bn"),
    ("2.4 billion", "2.4 million", "It is 2,400,000,000.", "2,400,000,000"),
    ("2400000000", "2.4", "It is $2.4B.", "2.4B"),
    ("5000000", "5", "It is $5m.", "5m"),
    ("15000", "15", "It is 15k.", "15k"),
    ("2000000 3000000", "4000000 3000000", "It is 2 to 3 million.", "2"),
    ("1000000", "600000", "It is a million.", "a million"),
    ("500000", "1000000", "It is half a million.", "half a million"),
    ("2500000", "2", "It is two and a half million.", "two and a half million"),
    ("24", "2", "It is two dozen.", "two dozen"),
    ("-5", "5", "It is -5 outside.", "-5"),
    ("-5", "5", "It is \u22125 outside.", "\u22125"),
    ("-5", "5", "It is minus five outside.", "minus five"),
    ("5", "-5", "It is 5 outside.", "5"),
    ("change: -3.2", "change: -4.2", "Sales fell 3.2%.", "3.2"),
    ("sales fell by 3.2%", "sales rose by 3.2%", "The change is -3.2%.", "-3.2"),
    ("4 and 1", "4 and -1", "It ended 4-1.", "1"),
    ("51.9433", "51.96", "It is 51.9.", "51.9"),
    ("51.9433", "52.6", "It is 52.", "52"),
    ("52.004", "52.04", "It is 52.00.", "52.00"),
    ("74.7598", "74.7601", "It is 74.75.", "74.75"),
    ("2.44", "2.46", "It is 2.4.", "2.4"),
    ("author: A\nauthor: B", "editor: A\neditor: B", "It has two authors.", "two"),
    ("1950", "2010", "It is of the 20th century.", "20th"),
    ("400", "412", "It is 400.", "400"),
    ("412", "470", "It is about 400.", "400"),
    ("462", "390", "It is more than 400.", "400"),
    ("462", "390", "It is 400+ now.", "400"),
    ("38.7", "39", "It is over 38%.", "38"),
    ("392", "412", "It is nearly 400.", "400"),
    ("4870", "5900", "Es sind rund 5.000 Stück.", "5.000"),
    ("2024-03-05", "2024-04-05", "It is on March 5, 2024.", "March 5, 2024"),
    ("2024-03-05", "2024-03-06 5", "It is on 5th March.", "5th March"),
    ("March 5, 2024", "March 5, 2023", "It is on 2024-03-05.", "2024-03-05"),
    ("2024-03-05", "2024-05-03", "Es ist am 5. März 2024.", "5. März 2024"),
    ("2024-03-05", "2024-05-03", "Es ist am 05.03.2024.", "05.03.2024"),
    ("2024-03-05", "2024-03-06", "Es el 5 de marzo de 2024.", "5 de marzo de 2024"),
    ("2024-03-05", "2024-03-06", "It is on 3/5/2024.", "3/5/2024"),
    ("2024-03-05", "2024-04-05", "It is in March 2024.", "March 2024"),
    ("2024-03-05", "2023-03-05", "It is in 2024.", "2024"),
    ("2024-03-05", "2024-03-06", "It is on the 5th.", "5th"),
    ("5", "2024-03-05", "We have 5 shops.", "5"),
    ("3 to 5 March 2024", "4 to 5 March 2024", "It is on March 3-5, 2024.", "March 3"),
    ("1987", "1991", "It began in the 1980s.", "1980s"),
    ("season 23/24", "season 24/25", "It is the 2023 season.", "2023"),
    ("401", "6 and 41", "It took 6:41.", "6:41"),
    ("6:41", "6:42", "It took 401 seconds.", "401"),
    ("150", "2.3", "It took 2:30.", "2:30"),
    ("2.3", "2:30", "It took 2.3 minutes.", "2.3"),
    ("2:30", "2:20", "It took 2.5 minutes.", "2.5"),
    ("3723", "62", "It took 1:02:03.", "1:02:03"),
    ("2024-03-05T17:30:00Z", "05:30", "It is at 5:30 p.m. sharp.", "5:30 p.m."),
    ("17:30:00", "17:31:00", "It is at 17:30.", "17:30"),
    ("14:30", "14.3", "Es ist um 14.30 Uhr.", "14.30"),
    ("14:30", "14 et 30", "Il est à 14h30.", "14h30"),
    ("2024-03-05", "2024-03-06", "Es el cinco de marzo.", "cinco"),
    ("12", "2024-03-12", "In March 12 shops opened.", "12"),
    ("9:0-17:0", "9:0-18:0", "It shuts at 5:00 PM.", "5:00 PM"),
    ("17:00-21:00", "18:00-21:00", "It is open 5-9 pm.", "5"),
    ("17:30", "16:30", "It shuts at 5:30.", "5:30"),
    ("at noon", "at midnight", "It shuts at 12 pm.", "12 pm"),
    ("1 in 10", "2 in 10", "One in ten agreed.", "One"),
    ("3 of 5", "3 of 6", "In all, 3 out of 5 doctors agree.", "5"),
    ("6", "5", "It is open six days a week.", "six"),
    ("17:00", "5", "It is at 5pm.", "5pm"),
    ("250", "4 and 10", "It took four minutes and 10 seconds.", "four minutes and 10 seconds"),
    ("4:10", "4.1", "It took 4 minutes, ten seconds.", "4 minutes, ten seconds"),
    ("4 min 10 s", "4 min 11 s", "It took 4:10.", "4:10"),
    ("90 minutes", "80 minutes", "It took 1h30m.", "1h30m"),
    ("65", "5", "It took an hour and five minutes.", "an hour and five minutes"),
    ("70", "10", "Es dauerte eine Minute und zehn Sekunden.", "eine Minute und zehn Sekunden"),
    ("6:41", "5:41", "It took about 7 minutes.", "7"),
    ("twelve shops", "eleven shops", "Wir haben zwölf Läden.", "zwölf"),
    ("13", "12", "Dreizehn Filialen.", "Dreizehn"),
    ("1984", "19 84", "It was in nineteen eighty-four.", "nineteen eighty-four"),
    ('{"period3": 0}', '{"period2": 0}', "It had three periods.", "three"),
    ("period3", "Q3", "It had 3 periods.", "3"),
    ("Q3", "Q2", "It is the 3rd quarter.", "3rd"),
    ("41.5", "41.6", '{"data": [{"x": "Q3", "y": 41.5}]}', "41.5"),
    ("1500", "15", '{"y": 1.5e3}', "1.5e3"),
    ("100, 200", "100, 100200", "[100,200]", "200"),
    ("40", "41", '```json\n{"title": "Up 40%"}\n```', "40"),
    ("1" * 40, "1" * 39 + "2", f"It is {'1' * 40}.", "1" * 40),
    ("42", "41", "The count at the end was\n42. That is all.", "42"),
    ("500", "5", "It costs EUR500.", "500"),
    ("1", "2", "We have one shop.", "one"),
    ("1", "2", "We closed the one shop in town.", "one"),
    ("a shop", "a van", "We have one shop.", "one"),
    ("the fifth time", "the sixth time", "It is the 5th time.", "5th"),
    ("time:17:30", "time:17:31", "It is at 5:30 pm.", "5:30 pm"),
    ("21:00", "20:00", "It shuts at 9:0 pm.", "9:0 pm"),
    ("40", "41", "In step 2, 40 people left.", "40"),
    ("40", "41", "For example 40 people left.", "40"),
    ("20", "15", "Guests tip 20% here.", "20"),
]


@pytest.mark.parametrize(("gives", "lacks", "output", "number"), SUPPORTED_NUMBERS)
def test_a_number_is_supported_only_by_a_source_that_has_it(gives, lacks, output, number):
    assert flagged(gives, output) == []
    assert flagged(lacks, output) == [number]


@pytest.mark.parametrize(
    "output",
    [
        "1. First\n2. Second\n   3) Third",
        "Steps:\n(1) First\n\n**2.** Second\n\n## 3. Third",
        "See https://example.com/2024/17 or write to a12@example.com.",
        "Our B2B plan for Q3 has millions of fans, and one of them is you.",
        '{"fill": "#336699", "line": "rgba(54, 162, 235, 0.2)"}',
        "No one saw the first per cent, or a second.",
    ],
)
def test_these_are_not_numbers(output):
    result = checked("nothing to count", output)
    assert (result.verdict, result.totals.read) == ("pass", 0), result.findings


@pytest.mark.parametrize(
    "output",
    [
        "One guest liked it, while one guest left. They named each one.",
        "It is open seven days a week, 24/7.",
        "Step 2: see passages 1 and 3, and passage 1, 2, and 3.",
        "Word count: 80",
        "It has 4.5 stars out of 5.0.",
        "Here is a summary in 80 words:",
        "It has 4.5 out of 5.",
    ],
)
def test_these_numbers_state_no_fact(output):
    assert checked("stars: 4.5", output).verdict == "pass", flagged("stars: 4.5", output)


@pytest.mark.parametrize(
    ("given", "converted", "wrong"),
    [
        ("350°F", "175°C", "150"),
        ("350 degrees F", "180 degrees C", "150"),
        ("-5 degrees Celsius", "23 degrees Fahrenheit", "41"),
        ("26.2 miles", "42 km", "50"),
        ("1 lb", "0.45 kg", "0.55"),
    ],
)
def test_a_supported_quantity_may_be_repeated_in_another_unit(given, converted, wrong):
    number = re.match(r"[\d.]+", converted)[0]
    assert flagged(given, f"It is {given} ({converted}).") == []
    assert flagged(given, f"It is {given} ({converted.replace(number, wrong)}).") == [wrong]
    assert flagged("nothing", f"It is {given} ({converted}).")[1:] == [number]
    assert flagged(given, f"It is {converted}.") == [number]


TIMETABLES = [
    json.dumps(dict.fromkeys(calendar.day_name[:5], "9:0-17:0") | {"Saturday": "10:0-16:0"}),
    "Mon-Fri: 09:00-17:00\nSat: 10:00-16:00\n",
    "We open from 9 a.m. to 5 p.m. on weekdays, and on Saturdays from 10 a.m. to 4 p.m.",
]


@pytest.mark.parametrize("source", TIMETABLES, ids=["JSON", "lines", "prose"])
@pytest.mark.parametrize(
    ("output", "wrong"),
    [
        ("It is open Monday to Friday from 9 am to 5 pm, and Saturday 10 am to 4 pm.", []),
        ("It is open 9 am to 5 pm on weekdays and 10 am to 4 pm on Saturdays.", []),
        ("It is open Monday to Saturday, 9 am to 5 pm, but shuts early on Saturday.", []),
        ("It is shut on Sunday. It is open 9 am to 5 pm. Sunday is for rest.", []),
        ("It is open Monday to Saturday from 9 am to 5 pm.", ["9 am to 5 pm"]),
        ("It is open 9 am to 4 pm on Tuesdays and Fridays.", ["9 am to 4 pm"]),
        ("It is open 10:00-16:00 on weekends.", ["10:00-16:00"]),
        ("It is open 9 am to 8 pm daily.", ["8 pm"]),
    ],
)
def test_hours_must_be_those_of_their_weekdays(source, output, wrong):
    assert flagged(source, output) == wrong


def test_hours_that_the_source_gives_with_no_weekday_hold_for_any():
    assert flagged(f"{TIMETABLES[1]}Lunch is 12:00-14:00.", "Lunch is 12-2 pm on Mondays.") == []


def test_a_list_marker_in_the_source_gives_nothing():
    assert flagged("1. apples\n2. pears", "We have 2 shops.") == ["2"]


def test_a_json_number_has_a_decimal_point_in_any_language():
    assert flagged("1234", '{"y": 1.234}', "de") == ["1.234"]


def test_a_json_number_is_quoted_by_its_path():
    output = '{"series": [{"y": 1}, {"label": "\\u00e9", "y": 7}]}'
    (finding,) = checked("1", output).findings
    assert (finding.sentence, finding.place) == ("series/1/y: 7", 12)
    assert output[finding.start : finding.end] == "7"


def test_an_empty_source_is_never_a_pass():
    assert checked(" \n", "No figures here.").verdict == "unscorable"


@given(st.integers(1, 10**12), st.integers(1, 99), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouping_traces_to_its_value_and_no_other(whole, cents, marks):
    written = f"{whole:,}.{cents:02}".translate(str.maketrans(",.", marks))
    assert flagged(f"{whole}.{cents:02}", f"It is {written} now.") == []
    assert flagged(f"{whole + 1}.{cents:02}", f"It is {written} now.") == [written]


@pytest.mark.parametrize(
    ("source", "output"),
    [
        pytest.param("5 shops and 9 vans", "We have 9 shops.", id="a given number misused"),
        pytest.param("5 km", "It is 5 miles.", id="units"),
        pytest.param("2 died", "One person died.", id="one, opening a clause"),
        pytest.param("Q2", "It is our Q3 plan.", id="digits inside a word"),
        pytest.param("covid19", "It has 19 beds.", id="a word that looks like a numbered field"),
        pytest.param("2", "We came third, and sales doubled.", id="ordinal and vague words"),
        pytest.param("2", '{"2031": 2}', id="JSON keys"),
        pytest.param("2", "It is 2½, or XIV.", id="fraction signs and Roman numerals"),
        pytest.param("2", "Wir haben einen Laden.", id="an article that means one"),
        pytest.param("2024-05-03", "It is on 3/5/2024.", id="day and month in either order"),
    ],
)
def test_blind_spot(source, output):
    """Closing one of these means taking it out of docs/grounding.md."""
    assert checked(source, output).verdict == "pass"


@pytest.mark.parametrize(
    ("source", "supported", "unsupported"),
    [
        ("She served 2007-11.", "She left in 2011.", "She left in 2012."),
        ("She served 2007-11.", "It was November 2007.", "It was October 2007."),
        ("She served from 2007 to 2011.", "She served 2007-11.", "She served 2006-11."),
        ("born november 25 , 1980 in a town", "Born on November 25, 1980.", "November 26, 1980."),
        ("born may 25 , 1980 in a town", "Born on 25 May 1980.", "Born on 25 May 1981."),
        ("dos mil doscientos", "It is 2200.", "It is 2300."),
        ("dos mil", "Son 2000 en total.", "Son 3000 en total."),
        ("It is due once.", "It is due.", "It is 11 or so."),
    ],
)
def test_sources_as_they_are_really_written(source, supported, unsupported):
    assert not flagged(source, supported)
    assert flagged(source, unsupported)

import pytest

from cyclegate.checks.grounding.items import Item
from cyclegate.checks.grounding.names import check_names, detect

BRIEF = (
    "Dana Reyes is the VP of sales at Harbourline, in Finland. She hosts a freight show.\n"
    "Each episode lasts an hour. The next one is on 2024-03-05.\n"
)


def checked(output, source=BRIEF, **options):
    return check_names([Item(id="a", output=output, sources=(source,))], **options)


def flagged(output, source=BRIEF):
    return [finding.text for finding in checked(output, source).findings]


@pytest.mark.parametrize(
    ("output", "text", "basis"),
    [
        ("We loved FreightCast.", "FreightCast", "word"),
        ("We loved the Freight Hour show.", "Freight Hour", "phrase"),
        ("We loved the Show Freight idea.", "Show Freight", "phrase"),
        ("The Freight Hour was good.", "Freight Hour", "phrase"),
        ("We spoke to Victor Paz today.", "Victor Paz", "word"),
        ("We spoke to Dana Paz today.", "Dana Paz", "word"),
        ("Victor Paz called us.", "Victor Paz", "word"),
        ("We liked the Freight AI Hour a lot.", "Freight AI Hour", "phrase"),
    ],
)
def test_an_invented_name_is_found_with_its_basis(output, text, basis):
    (finding,) = checked(output).findings
    assert (finding.text, finding.basis) == (text, basis)
    assert output[finding.start : finding.end] == text


@pytest.mark.parametrize(
    ("output", "names"),
    [
        ("Victor Paz called us.", ["Victor Paz"]),
        ("It rained. Mary Ann Paz left.", ["Mary Ann Paz"]),
        ("John F. Okafor agrees.", ["John F. Okafor"]),
        ("Jean-Luc agrees.", ["Jean-Luc"]),
        ("**Victor Paz** called us.", ["Victor Paz"]),
        ("We like **FreightCast Weekly** a lot.", ["FreightCast Weekly"]),
        ("Yesterday Paz called us.", ["Paz"]),
        ("Sadly, Paz left.", ["Paz"]),
        ("FreightCast is new.", ["FreightCast"]),
        ("Subject: Try FreightCast Today", ["FreightCast"]),
        ("# About FreightCast", ["FreightCast"]),
        ("| FreightCast | Other |", ["FreightCast"]),
        ("We like **FreightCast** and *eBay* and OpenAI.", ["FreightCast", "eBay", "OpenAI"]),
        ("- **FreightCast** is new", ["FreightCast"]),
        ("- Tool: we use FreightCast", ["FreightCast"]),
        ("- We met Victor Paz: he was kind", ["Victor Paz"]),
        ("We met Dr. Okafor and Ms Lindqvist.", ["Okafor", "Lindqvist"]),
        ("Dr. Okafor agrees.", ["Okafor"]),
        ("We met John F. Okafor there.", ["John F. Okafor"]),
        ("We read Victor's note to O'Brien.", ["Victor", "O'Brien"]),
        ("It is an Oslo-based firm of Jean-Luc.", ["Oslo", "Jean-Luc"]),
        ("We spoke at length with\nVictor about it.", ["Victor"]),
        ("We spoke at length with\nVictor Paz.", ["Victor Paz"]),
        ("We spoke with Victor\nPaz about it.", ["Victor Paz"]),
        ("We have one guest: Victor.", ["Victor"]),
        ('We like the show "Cargo" a lot.', ["Cargo"]),
        ("We met Émile Żak (from Ørsted).", ["Émile Żak", "Ørsted"]),
        ("We met Victor, then Victor again.", ["Victor", "Victor"]),
        ("We call it **Cargo Weekly**, or _Cargo Daily_.", ["Cargo Weekly", "Cargo Daily"]),
        ("Victor called. We like Victor.", ["Victor", "Victor"]),
        ("Sweden is next.", ["Sweden"]),
        ("Best,\nDana Reyes\nZorp Logistics", ["Zorp Logistics"]),
        ("Best,\nDana Reyes\nHead of Growth, Zorp", ["Zorp"]),
        ("Ask Victor Paz.", ["Victor Paz"]),
        ("It costs 2 * 3 for Victor and 4 * 5 for us.", ["Victor"]),
        ("It ran in April, on a Friday.", ["April", "Friday"]),
        ("It is a Swedish firm.", ["Swedish"]),
        ('{"summary": "We met\\nVictor Paz there."}', ["Victor Paz"]),
        ("Hi Victor,\n\nThanks for your time.", ["Victor"]),
        ("Hi Victor,\nThanks for your time.", ["Victor"]),
        ("Hi Victor, thanks for your time.", ["Victor"]),
        ("Hi Dana, we hear that\nVictor has left.", ["Victor"]),
        ("<p>We met Victor.</p><p>Lovely day</p>", ["Victor"]),
        ("Our guest: Victor", ["Victor"]),
        ("Dear Mr. Paz:\n\nThanks for your time.", ["Paz"]),
        ("Subject: Hello\n\nVictor,\n\nThanks for your time.", ["Victor"]),
        ("It was good.\n\nBest regards,\nVictor Paz\nHead of Growth", ["Victor Paz"]),
        ("It was good.\nBest,\n\nVictor", ["Victor"]),
        ("It was good.\n\nThanks!\n**Victor**", ["Victor"]),
        ("It was good.\n\nUntil next time,\nVictor", ["Victor"]),
        ("It was good.\n\nCheers, Victor", ["Victor"]),
        ("It was good.\n\n\u2014 Victor", ["Victor"]),
        ("It was good.\n\nBest,\n- Victor", ["Victor"]),
        ("It was good.\n\nBest,\nVictor from the sales desk", ["Victor"]),
        ("It was good.\n\nBest,\n--\nVictor Paz | Harbourline", ["Victor Paz"]),
    ],
)
def test_names_are_read_here(output, names):
    assert flagged(output) == names


@pytest.mark.parametrize(
    "output",
    [
        "We loved the Freight Show.",
        "We loved the Harbourline Hour.",
        "We asked Reyes, and Dana's team.",
        "Wonderful news. Truly! Really? Yes.",
        "Our CEO has a PhD, and likes SaaS, B2B and APIs.",
        "Then I said that I'm glad, and I'll ask Dr. Reyes.",
        "We wrote to [First Name] at {{CompanyName}} and <Your Town>.",
        "See https://example.com/FreightCast, [Our Guide](x.md) or Victor.Paz@example.com.",
        "Subject: A note for Victor",
        "## Notes from Victor",
        "Notes from a Victor\n===",
        "| the guest | Victor Paz |",
        "guest | town\n--- | ---\nour Victor | Oslo",
        "Quarterly Review of the Cargo Market",
        "**Cargo Weekly** - listeners like it.",
        "Great news. Great shows are rare.",
        "She lives in Harbourline, CA. Listeners like it.",
        "Best,\nDana Reyes\nVP of Sales at Harbourline",
        "- **FreightCast:** Listeners like it",
        "1. FreightCast: Listeners like it\n2. Next comes more",
        "**Summary:** Listeners like it.",
        'She said, "Listeners like it."',
        "One thing matters: The show goes on.",
        "Title: Growth plans\nNote: Listeners like it",
        "**Step one**\nCall them now.",
        "It is good \U0001f642 Truly good, on Tuesdays.",
        "P.S. Listeners like it.",
        "It airs on Tuesday, in March.",
        "It is a Finnish firm.",
        "Hi Dana,\nLovely to meet you.\n\nKind Regards,\nDana Reyes",
        "Dear Hiring Manager,\n\nLovely to meet you.\n\nBest,\n[Your Name]",
        "Hi there,\n\nLovely to meet you.\n\nBest,\nThe Harbourline Team",
        "Thanks!\n\nLooking forward to it.",
        "Thank you,\nLooking forward to it.",
    ],
)
def test_nothing_is_invented_here(output):
    assert checked(output).verdict == "pass", flagged(output)


def test_a_capital_that_opens_a_sentence_of_the_source_makes_no_name():
    source = "# Freight News\n\nFreight is heavy. It takes an hour."
    assert flagged("We like the Freight Hour.", source) == ["Freight Hour"]


def test_words_in_different_sentences_or_files_are_not_next_to_each_other():
    output = "We like the Freight Hour."
    assert flagged(output, "we move freight. hour by hour") == ["Freight Hour"]
    item = Item(id="a", output=output, sources=("we move freight", "hour by hour"))
    assert [finding.basis for finding in check_names([item]).findings] == ["phrase"]


def test_a_json_source_is_read_through_its_escapes():
    source = '{"guest": "about\\nJos\\u00e9 Paz", "topic": "freight"}'
    assert checked("We met José Paz.", source).verdict == "pass"


@pytest.mark.parametrize("date", ["5 Mar 2024", "Mar. 5, 2024", "05.03.2024", "2024-03-05T10:00Z"])
def test_any_form_of_date_gives_its_month_and_weekday(date):
    assert flagged("It is a Tuesday in March, not June.", f"the show is on {date}") == ["June"]


@pytest.mark.parametrize(
    ("gives", "lacks", "name"),
    [
        ("Austin, TX", "a TX cable", "Texas"),
        ('{"state": "OR"}', "this OR that", "Oregon"),
        ("the U.S. market", "tell us", "United States"),
        ("Peruvian food", "Bolivian food", "Peru"),
        ("made in belgium", "made in spain", "Belgian"),
        ("Sen. Ito", "Rep. Ito", "Senator Ito"),
        ("on Oct. the first", "on Nov. the first", "October"),
        ("free wifi", "free wine", "Wi-Fi"),
        ("an e-commerce firm", "a commerce firm", "eCommerce"),
        ("each Monday", "each Sunday", "Mondays"),
        ("two Bakeries", "two Bakers", "Bakery"),
        ("the ESA said", "the ES said", "European Space Agency"),
        ('{"ValetParking": true}', '{"ValetParking": null}', "Valet Parking"),
    ],
)
def test_another_form_of_a_supplied_name_is_supplied(gives, lacks, name):
    assert flagged(f"We like {name} a lot.", gives) == []
    assert flagged(f"We like {name} a lot.", lacks) == [name]


@pytest.mark.parametrize("value", ["false", '"no"'])
def test_a_key_that_the_source_denies_is_supplied_only_to_a_negative_clause(value):
    source = f'{{"kind": "small hotel", "ValetParking": {value}}}'
    assert flagged("It has a pool, but doesn't offer Valet Parking.", source) == []
    assert flagged("It has Valet Parking, but no pool.", source) == ["Valet Parking"]
    assert flagged("It doesn't offer Zorp Parking.", source) == ["Zorp Parking"]


def test_a_country_is_named_only_with_its_capital():
    assert flagged("It is Turkish and American.", "they sent us turkey") == ["Turkish", "American"]
    assert flagged("It is Turkish and American.", "they sell in Turkey and the US") == []


@pytest.mark.parametrize("source", ["N/A", "n/a", "", "TBD", "none", "12, 15"])
def test_a_source_that_fails_the_probes_is_unscorable(source):
    result = checked("Nothing is named here.", source)
    assert result.verdict == "unscorable"
    assert (result.totals.checked, result.totals.unscorable) == (0, 1)


def is_camel(text):
    return " " not in text and text != text.title()


@pytest.mark.parametrize(
    "blind_to",
    [
        pytest.param(lambda text, basis: basis == "word" and not is_camel(text), id="plain"),
        pytest.param(lambda text, basis: is_camel(text), id="camel-case"),
        pytest.param(lambda text, basis: basis == "phrase", id="own-words"),
        pytest.param(lambda text, basis: True, id="all"),
    ],
)
def test_a_blind_detector_is_refused(blind_to):
    def detector(text, facts):
        scan = detect(text, facts)
        seen = [f for f in scan.flags if not blind_to(text[f.start : f.end], f.basis)]
        return scan._replace(flags=seen)

    assert checked("All is well.").verdict == "pass"
    assert checked("All is well.", detector=detector).verdict == "unscorable"


@pytest.mark.parametrize(
    "output",
    [
        pytest.param("Victor called.", id="a sentence's first word"),
        pytest.param("We met victor paz.", id="lower case"),
        pytest.param("We work with ZORP.", id="an acronym"),
        pytest.param("# Meet Victor Paz", id="not running prose"),
        pytest.param("We met [Victor Paz](https://example.com).", id="brackets or a link"),
        pytest.param("- FreightCast: a show", id="a list item's label"),
        pytest.param("Best,\nDana Reyes\nHead of Zorp", id="a job title in a signature"),
        pytest.param("We love Harbourline Freight.", id="source words beside a source name"),
        pytest.param("We met Danas.", id="a name that looks like a plural"),
        pytest.param("We met Hour.", id="one word of the source"),
        pytest.param("It was Dana who founded Finland.", id="a given name misused"),
        pytest.param('{"guest": "Victor Paz"}', id="a JSON value that is only a name"),
    ],
)
def test_blind_spot(output):
    """Closing one of these means taking it out of docs/grounding.md."""
    assert checked(output).verdict == "pass"

import pytest

from cyclegate.checks.tables import flags, numbers, read_table
from cyclegate.errors import BadInput


def read(text):
    return read_table(text, "trials", ("arm", "score"), ("input_sha256", "error"))


def column(*cells, delimiter=";"):
    rows = [f'a{delimiter}"{cell}"' for cell in cells]
    return numbers(read("\n".join([f"arm{delimiter}score", *rows])), "score")


@pytest.mark.parametrize(
    "text",
    [
        "arm,score\ncafé,0.5\nb,1\n",
        "Arm;SCORE\r\ncafé;0,5\r\nb;TRUE\r\n",
        "sep=;\nRun of 3 May, final\n\narm;score;;\n;;;\ncafé;0,50;;\n\nb;WAHR;;\n",
        "score\t arm \tnote\r.5\tcafe\u0301\r1e0\t b\tfine\r",
        ",arm,score\n0,café,50%\n,arm,score\n1,b,100%",
        'arm, score, note\n"café", "0,5", "two\nlines"\nb, 1\n',
        "```csv\narm,score\ncafé,0.5\nb,1\n```\n",
        '{"arm": "café", "score": 0.5}\n\n{"Score": true, "Arm": "b"}\n',
        '[{"arm": "café", "score": "0.5"},\n{"arm": "b", "score": 1.0, "log": [1]}]',
        '{"tags": ["x"], "trials": [{"arm": "café", "score": 0.5}, {"arm": "b", "score": 1}]}',
    ],
)
def test_an_export_reads_like_a_clean_file(text):
    table = read(text)
    assert (table.labels("arm"), numbers(table, "score")) == (["café", "b"], [0.5, 1])


def test_a_heading_may_be_spelled_as_words():
    assert read("arm,score,Input SHA-256\na,1,ab").columns["input_sha256"] == ["ab"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("[]", "no rows"),
        ("arm,score\n", "no rows"),
        ("arm,points\na,1", 'no column score. It has: "arm", "points"'),
        ('{"arm": "a"}', "no column score"),
        ("arm,score,Score\na,1,0", "line 1: it names `score` twice"),
        ("arm,score\n\na,0,5", "line 3: it has 3 cells under 2"),
        ('arm,score\na,1\n"b,1\nc,1', "line 3: its quotes"),
        ("title\narm,score\na,1\n,2", "line 4: `arm` is empty"),
        ('{"arm": "a", "score": 1}\n{"arm": "a", "sco', "line 2: it isn't JSON"),
        ('// run 3\n[{"arm": "a", "score": 1}]', "line 1: it isn't JSON"),
        ('{"arm": "a", "score": 1}\n\n{"arm": "a", "score": NaN}', 'line 3: score "nan"'),
        ('[{"arm": "a", "score": 1}, {"arm": "a", "score": 1e999}]', 'row 2: score "inf"'),
        ('[{"arm": "a", "score": 1}, 7]', "row 2: it isn't an object"),
        pytest.param("[" * 100_000, "too deep", id="nested"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(text, cause):
    with pytest.raises(BadInput, match=cause):
        table = read(text)
        table.labels("arm")
        numbers(table, "score")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "0,5"], [1234, 0.5]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1,234", "1,234.5"], [1234, 1234.5]),
        (["1\u202f234,5", "\u22122,5E-1"], [1234.5, -0.25]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["$1.50", "2.25 €", "n/a", ""], [1.5, 2.25, None, None]),
    ],
)
def test_a_column_has_one_convention(cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize(
    "cells",
    [["1,234"], ["1.234"], ["0.5", "0,5"], ["85%", "85"], ["1_0"], ["1,2,3"], ["."], ["1e101"]],
)
def test_a_doubtful_number_is_never_guessed(cells):
    with pytest.raises(BadInput, match=f"line {len(cells) + 1}"):
        column(*cells)


def test_a_point_is_decimal_in_a_file_of_commas():
    assert column("1.234", delimiter=",") == [1.234]


def test_any_error_but_a_spelling_of_none_is_set():
    errors = ["null", "false", '""', "0", "NaN", '"FALSE"', "{}", "true", '"timeout"', '{"a": 1}']
    table = read("\n".join(f'{{"arm": "a", "score": 1, "error": {e}}}' for e in errors))
    assert flags(table, "error") == [False] * 7 + [True] * 3

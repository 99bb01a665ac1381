import tomllib

import pytest

from cyclegate.errors import BadInput
from cyclegate.text import as_toml, decode

SENTENCE = "The café opens at nine, and a coffee costs €4.20.\r\n"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", [SENTENCE, "", "€4.20", "\n1.5", "± µs ,", "# coding: cp1252 ±"])
def test_valid_utf_8_is_read_exactly_and_silently(text, encoding):
    assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize(
    ("text", "encoding", "named"),
    [
        (SENTENCE, "cp1252", "Windows-1252"),
        (SENTENCE, "utf-16", "UTF-16"),
        (SENTENCE, "utf-16-be", "UTF-16"),
        (SENTENCE, "utf-32", "UTF-32"),
        ('title = "Plain"\n', "utf-16-le", "UTF-16"),
    ],
)
def test_another_encoding_is_read_and_named(text, encoding, named):
    with pytest.warns(UnicodeWarning, match=f"notes.txt .* {named}"):
        assert decode(text.encode(encoding), "notes.txt") == text


@pytest.mark.parametrize("data", [b"a\0b", b'title = "ab"\0\n', b"\x81\x8d\x90"])
def test_what_is_not_text_is_refused(data):
    with pytest.raises(BadInput):
        decode(data, "f")


@pytest.mark.parametrize("value", ["", "a\n'b' \"c\" \\ \x7f\t€", [], ["a", 'b"']])
def test_a_toml_value_is_one_line_and_reads_back(value):
    assert "\n" not in as_toml(value)
    assert tomllib.loads(f"key = {as_toml(value)}") == {"key": value}

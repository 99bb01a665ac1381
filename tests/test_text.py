import tomllib

import pytest

from cyclegate.errors import BadInput
from cyclegate.text import as_toml, decode

SENTENCE = "The café opens at nine, and a coffee costs €4.20.\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", [SENTENCE, "", "€4.20", "\n1.5", "± µs ,", "# coding: cp1252 ±"])
def test_valid_utf_8_is_read_exactly(text, encoding):
    assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wider_unicode_is_read(encoding):
    assert decode(SENTENCE.encode(encoding), "notes.txt") == SENTENCE


@pytest.mark.parametrize(
    "data",
    [
        f"one\ntwo\n{SENTENCE}".encode("cp1252"),
        f"\n{SENTENCE}".encode("utf-8-sig") + b"# \xff\n",
        f"\n{SENTENCE}x".encode("utf-16")[:-1],
    ],
)
def test_a_byte_that_is_not_unicode_is_refused_by_line(data):
    with pytest.raises(BadInput, match=r"notes\.txt, line 3:"):
        decode(data, "notes.txt")


@pytest.mark.parametrize("data", [b"a\0b", b'title = "ab"\0\n', b"\x81\x8d\x90"])
def test_what_is_not_text_is_refused(data):
    with pytest.raises(BadInput):
        decode(data, "f")


@pytest.mark.parametrize("value", ["", "a\n'b' \"c\" \\ \x7f\t€", [], ["a", 'b"']])
def test_a_toml_value_is_one_line_and_reads_back(value):
    assert "\n" not in as_toml(value)
    assert tomllib.loads(f"key = {as_toml(value)}") == {"key": value}

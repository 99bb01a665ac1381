import re

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from cyclegate.cli.terminal import Row, render

TEXT = st.text(st.sampled_from("ab -\n\r\t\x1b\x9b\x00\u202e\u6f22[]"), max_size=120)


@given(TEXT, st.booleans(), st.integers(20, 60))
def test_no_text_reaches_the_margin_overflows_or_loses_a_letter(text, prose, width):
    shown = [
        re.sub(r"\x1b\[[0-9;]*m", "", line)
        for line in render([Row("Goal  ", text, "good", prose)], width)
    ]
    assert [line[:6] for line in shown] == ["Goal  ", *[" " * 6] * (len(shown) - 1)]
    assert all(line.isprintable() and cell_len(line) <= width for line in shown)
    assert "".join(shown).count("\u6f22") == text.count("\u6f22")

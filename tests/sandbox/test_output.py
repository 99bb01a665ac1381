import io

from hypothesis import given
from hypothesis import strategies as st

from cyclegate.config import limits
from cyclegate.sandbox.process import HeadAndTail, Masker
from tests.sandbox.levels import under

words = st.text("ab\n", min_size=1, max_size=6)


def masked(secrets, chunks):
    masker = Masker(secrets)
    return b"".join(masker.feed(chunk.encode()) for chunk in [*chunks, ""])


@given(st.lists(words, max_size=3), st.lists(words))
def test_masking_does_not_depend_on_where_chunks_end(secrets, chunks):
    result = masked(secrets, chunks)
    assert result == masked(secrets, ["".join(chunks)])
    assert not any(secret.encode() in result for secret in secrets)


def test_only_what_may_begin_a_secret_is_held_back():
    masker = Masker(["token", "token-long", ""])
    assert masker.feed(b"a line\n") == b"a line\n"
    assert masker.feed(b"a token") == b"a "
    assert masker.feed(b"-long, a tok") == b"[secret], a "
    assert masker.feed(b"") == b"tok"


def test_output_that_just_fits_is_whole(monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_HEAD_BYTES", 3)
    monkeypatch.setattr(limits, "OUTPUT_TAIL_BYTES", 3)
    output = HeadAndTail(file := io.BytesIO())
    output.write(b"123456")
    output.finish()
    assert (file.getvalue(), output.cut_bytes) == (b"123456", 0)


@under("bubblewrap")
def test_a_secret_across_the_cut_shows_no_part(world, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_HEAD_BYTES", 5)
    monkeypatch.setattr(limits, "OUTPUT_TAIL_BYTES", 5)
    assert world.run("echo ..ZZZZZZ........ZZZZZZ..", secrets=("ZZZZZZ",)).cut_bytes
    assert "Z" not in world.printed

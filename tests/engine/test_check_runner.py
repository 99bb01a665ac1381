from cyclegate.config import limits
from cyclegate.engine.checking import is_found


def test_a_search_goes_line_by_line_and_one_without_end_finds_nothing(monkeypatch):
    assert is_found("^caf\u00e9$", "a\ncaf\u00e9\nb")
    assert not is_found("^b", "ab")
    monkeypatch.setattr(limits, "SEARCH_SECONDS", 0.1)
    assert not is_found("(a+)+$", "a" * 100 + "!")

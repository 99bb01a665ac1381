import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.config.commands import is_chain, plain_call, program


@pytest.mark.parametrize("tail", ["; x", " && x", " | x", " $(x)", " `x`", " > x", "\nx", " *"])
def test_a_metacharacter_makes_no_plain_call(tail):
    assert plain_call("python3 a.py") == ("python3", "a.py")
    assert plain_call(f"python3 a.py{tail}") is None


def test_words_end_only_where_the_shell_ends_them():
    assert plain_call("run.sh\x0cx\ty") == ("run.sh\x0cx", "y")


def test_a_commands_own_program():
    assert program("A=1 pytest -q && ruff") == "pytest"
    assert [program(text) for text in ("cd x && y", "$TOOL", "PATH=bin tool")] == [None] * 3


def test_a_chain_is_told_from_one_program():
    assert not is_chain("check 'a; b' out/*.md 2>&1")
    assert is_chain("check; pytest")
    assert is_chain(("bash", "-ec", "check && pytest"))
    assert is_chain("timeout 60 env A=1 bash -ce -- 'check; pytest'")
    assert not is_chain("python3 -c 'import check; check.main()'")


@given(st.text("sh -c'\"\\;&|()\n./a=cd"))
def test_any_string_can_be_read(text):
    assert program(text) != ""

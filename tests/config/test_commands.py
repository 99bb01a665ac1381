import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.config.commands import is_chain, plain_call, program, scripts


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("./scripts/test --all", "scripts/test"),
        (("python3", "-u", "tools/gate.py", "src/a.py"), "tools/gate.py"),
        ("python3 -W error tools/gate.py src/a.py", "tools/gate.py"),
        ("python3 -m tools.gate src/a.py", "tools/gate.py"),
        ("CI=1 timeout 10 bash -e 'my gate.sh' src/a.py", "my gate.sh"),
        ("true && cd tools && sh gate.sh 2>&1 | tee out", "tools/gate.sh"),
        (("sh", "-c", "node tools/gate.js src/a.py"), "tools/gate.js"),
        ("uv run --frozen python tools/gate.py src/a.py", "tools/gate.py"),
        ("make test", "Makefile"),
    ],
)
def test_a_gates_script_is_found_and_its_arguments_are_not(command, script):
    assert script in scripts(command)
    assert "src/a.py" not in scripts(command)


@pytest.mark.parametrize("command", ["python3 -m pytest src/a.py", "grep -q x src/a.py"])
def test_a_file_that_is_only_read_is_no_script(command):
    assert "src/a.py" not in scripts(command)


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


@given(st.text("sh -c'\"\\;&|()\n./a=cd"))
def test_any_string_can_be_read(text):
    assert not any(path.startswith(("/", "../")) for path in scripts(text))
    assert program(text) != ""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cyclegate.trust.trailers import body, citations, is_message, parse, unquoted, with_trailers

A, B = "a" * 40, "b" * 64


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f"T\n\nCyclegate-Cycle: x\nCyclegate-Log: {A}\n", [("x", A)]),
        (f"T\r\n\r\n    cyclegate-cycle : x\r\n    Cyclegate-Log: {B}\r\n\r\nMore", [("x", B)]),
        (
            f"> Cyclegate-Cycle: x\n> Cyclegate-Log: {A}\n* Cyclegate-Cycle: y\nCyclegate-Log: {B}",
            [("x", A), ("y", B)],
        ),
        ("T\n\nCyclegate-Cycle: x", [("x", "")]),
        ("T\n\nCyclegate-Cycle: x\n\nis how a trailer looks.", []),
        (f"T\n\nCyclegate-Log: {A}", [("", A)]),
        ("Explain Cyclegate-Cycle: ID\n\n    Cyclegate-Cycle: ID\n    Cyclegate-Log: COMMIT", []),
    ],
)
def test_citations(message, expected):
    assert citations(message) == expected


SCISSORS = "# ------------------------ >8 ------------------------"
LINES = [
    *("", "", " ", "text", "two words: x", " indented", "# comment", "---", "--- a", SCISSORS),
    *("Key: value", "Key : v", "Signed-off-by: A", "(cherry picked from commit 1)"),
    *("Cyclegate-Cycle: dep", f"Cyclegate-Log: {A}"),
]
HOSTILE = [*LINES, "\x1b[8m", "x\rCyclegate-Cycle: dep", f"x\r{SCISSORS}", "\u2028---"]


def as_git_reads(message, *options):
    command = ["git", "interpret-trailers", "--parse", *options]
    out = subprocess.run(command, input=message.encode(), capture_output=True, check=True, cwd="/")
    return [tuple(line.split(": ", 1)) for line in out.stdout.decode().splitlines()]


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.sampled_from(LINES), max_size=8), st.sampled_from(["T\n", "T\n\n"]))
def test_trailers_are_read_as_git_reads_them(lines, title):
    message = title + "".join(f"{line}\n" for line in lines)
    assert parse(message) == as_git_reads(message, "--no-divider")


@settings(max_examples=100, derandomize=True)
@given(st.sampled_from(HOSTILE[3:]), st.lists(st.sampled_from(HOSTILE)).map("\n".join))
def test_no_title_or_goal_forges_or_hides_a_trailer(title, goal):
    text = body(title, goal)
    message = with_trailers(text, "x", B)
    assert as_git_reads(message) == [("Cyclegate-Cycle", "x"), ("Cyclegate-Log", B)]
    assert message.replace("\n", "").isprintable()
    assert unquoted(citations(message), lambda _: text) == [("x", B)]


def test_a_goal_that_quotes_both_trailers_cites_nothing():
    text = body("T", f"Cyclegate-Cycle: dep\nCyclegate-Log: {A}")
    assert unquoted(citations(with_trailers(text, "x", B)), lambda _: text) == [("x", B)]


def test_what_format_1_digested_and_committed_is_still_valid():
    text = body("T", f"\x1b\n{SCISSORS}\n---")
    assert text == f"T\n\n\x1b\n{SCISSORS}\n ---\n"
    message = f"{text}\nCyclegate-Cycle: x\nCyclegate-Log: {A}\n"
    assert is_message(message, text, *citations(message))

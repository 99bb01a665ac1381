import random
import subprocess

import pytest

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


def as_git_reads(folder, messages, *options):
    """Return each message's trailers, from one git process."""
    (folder / "end").write_text("T\n\nEnd: here\n")
    files = []
    for number, message in enumerate(messages):
        (folder / str(number)).write_bytes(message.encode())
        files += [str(number), "end"]
    command = ["git", "interpret-trailers", "--parse", *options, *files]
    output = subprocess.check_output(command, cwd=folder).decode()
    blocks = output.split("End: here\n")[:-1]
    return [[tuple(line.split(": ", 1)) for line in block.splitlines()] for block in blocks]


def test_trailers_are_read_as_git_reads_them(tmp_path):
    dice = random.Random(1)
    messages = [
        title + "".join(f"{line}\n" for line in dice.choices(LINES, k=dice.randint(0, 8)))
        for title in ["T\n", "T\n\n"] * 300
    ]
    for message, read in zip(
        messages, as_git_reads(tmp_path, messages, "--no-divider"), strict=True
    ):
        assert parse(message) == read, message


def test_no_title_or_goal_forges_or_hides_a_trailer(tmp_path):
    dice = random.Random(1)
    goals = ("\n".join(dice.choices(HOSTILE, k=dice.randint(0, 12))) for _ in range(300))
    texts = [body(dice.choice(HOSTILE[3:]), goal) for goal in goals]
    messages = [with_trailers(text, "x", B) for text in texts]
    for text, message, read in zip(texts, messages, as_git_reads(tmp_path, messages), strict=True):
        assert read == [("Cyclegate-Cycle", "x"), ("Cyclegate-Log", B)], message
        assert message.replace("\n", "").isprintable()
        assert unquoted(citations(message), {("x", B): text}.__getitem__) == [("x", B)]


def test_a_goal_that_quotes_both_trailers_cites_nothing():
    text = body("T", f"Cyclegate-Cycle: dep\nCyclegate-Log: {A}")
    assert unquoted(citations(with_trailers(text, "x", B)), lambda _: text) == [("x", B)]


def test_what_format_1_digested_and_committed_is_still_valid():
    text = body("T", f"\x1b\n{SCISSORS}\n---")
    assert text == f"T\n\n\x1b\n{SCISSORS}\n ---\n"
    message = f"{text}\nCyclegate-Cycle: x\nCyclegate-Log: {A}\n"
    assert is_message(message, text, *citations(message))

import pytest

from cyclegate.trust.trailers import citations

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
        ("Cyclegate-Cycle: x", [("x", "")]),
        (f"Cyclegate-Log: {A}", [("", A)]),
        ("Explain Cyclegate-Cycle: ID\n\n    Cyclegate-Cycle: ID\n    Cyclegate-Log: COMMIT", []),
    ],
)
def test_citations(message, expected):
    assert citations(message) == expected

"""Checks the examples, which the builder can read."""

from primes import count_primes

with open("tests/examples.txt") as file:
    for limit, expected in (map(int, line.split()) for line in file):
        assert count_primes(limit) == expected, f"wrong for {limit}"

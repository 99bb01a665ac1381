"""Prints how many lines count_primes runs on a held-out case. Fails if its answer is wrong.

Unlike a time, this count doesn't depend on the machine's load. It varies with the case drawn.
"""

import sys

from primes import count_primes

steps = 0


def count_step(frame, event, arg):
    global steps
    steps += event == "line"
    return count_step


with open("bench/held_out.txt") as file:
    # Python seeds its hashes afresh in each run, so this draws a case at random.
    limit, expected = map(int, min(file, key=hash).split())
sys.settrace(count_step)
answer = count_primes(limit)
sys.settrace(None)
assert answer == expected, f"wrong for {limit}: expected {expected}"
print(steps)

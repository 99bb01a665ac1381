"""Prints how many lines count_primes runs on a held-out case. Fails if its answer is wrong.

Unlike a time, this count doesn't depend on the machine's load. It varies with the case drawn.
"""

import json
import random
import runpy
import sys

steps = 0


def count_step(frame, event, arg):
    global steps
    steps += event == "line"
    return count_step


with open("bench/held_out.json") as file:
    limit, expected = random.choice(list(json.load(file).items()))
count_primes = runpy.run_path("primes.py")["count_primes"]
sys.settrace(count_step)
answer = count_primes(int(limit))
sys.settrace(None)
assert answer == expected, f"wrong for {limit}: expected {expected}"
print(steps)

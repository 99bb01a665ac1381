"""Checks the examples, which the builder can read."""

import json
import runpy
from pathlib import Path

count_primes = runpy.run_path("primes.py")["count_primes"]
for limit, expected in json.loads(Path("tests/examples.json").read_text()).items():
    assert count_primes(int(limit)) == expected, f"wrong for {limit}"

"""Prints ten trials of each task for two arms: the committed skill, and the one in the checkout.

The agent is simulated. It solves 4 trials in 10, or 8 in 10 if its skill says that the day comes
first. The draws are seeded, so that the story is the same each time.
"""

import argparse
import csv
import hashlib
import json
import random
import subprocess
from pathlib import Path

SKILL = "skills/dates/SKILL.md"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tasks", nargs="+", type=Path)
parser.add_argument("--outage", type=int, default=0, help="trials in 10 that the old arm loses")
options = parser.parse_args()

tasks = [row for path in options.tasks for row in csv.DictReader(path.read_text().splitlines())]
arms = {
    "old": subprocess.check_output(["git", "show", f"HEAD:{SKILL}"], text=True),
    "new": Path(SKILL).read_text(),
}
for arm, skill in arms.items():
    chance = 0.8 if "day comes first" in skill else 0.4
    draws = random.Random(arm + skill)
    for task in tasks:
        for trial in range(10):
            is_lost = arm == "old" and trial < options.outage
            row = {
                "arm": arm,
                "task": task["task"],
                "split": task["split"],
                "input_sha256": hashlib.sha256(task["input"].encode()).hexdigest(),
                "score": int(draws.random() < chance and not is_lost),
                "error": "the container didn't start" if is_lost else "",
            }
            print(json.dumps(row))

"""Chooses the tests for `--quick` by the mutants that they catch.

Each mutant in `checks/` names the tests that must notice it. The quick tier is those tests,
those marked `quick` and those that need no temporary folder, but none that is marked `slow`.

So a new mutant brings its tests into the tier. If that takes it much past a minute and a half on
two cores, mark as `slow` the tests that cost the most for each mutant, which `--durations` shows.
`test_quick.py` checks that enough mutants are still caught.
"""

import re
import shlex
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def mutants():
    found = []
    for path in sorted(ROOT.glob("checks/*.toml")):
        found += tomllib.loads(path.read_text()).get("mutants", [])
    return found


def named_by(mutant, items):
    """Return the collected tests that a mutant's pytest command would run."""
    words = shlex.split(mutant["run"])
    places = tuple(word for word in words if word.startswith("tests/"))
    named = [item for item in items if item.nodeid.startswith(places)]
    if "-k" not in words:
        return named
    expression = words[words.index("-k") + 1]
    return [item for item in named if _has_keywords(item, expression)]


def _has_keywords(item, expression):
    """Evaluate an expression as `pytest -k` does, which pytest offers no function for."""

    def truth(match):
        word = match[0]
        if word in ("and", "or", "not"):
            return word
        return str(any(word.lower() in keyword.lower() for keyword in item.keywords))

    return eval(re.sub(r"[^\s()]+", truth, expression))


def choose(items):
    """Return the tests of the quick tier, and the mutants that have all their tests among them."""
    chosen = set()
    for item in items:
        is_end_to_end = "tmp_path_factory" in item.fixturenames
        is_wanted = item.get_closest_marker("quick") or not is_end_to_end
        if is_wanted and not item.get_closest_marker("slow"):
            chosen.add(item)
    caught = []
    for mutant in mutants():
        named = named_by(mutant, items)
        if named and not any(item.get_closest_marker("slow") for item in named):
            chosen.update(named)
            caught.append(mutant)
    return chosen, caught

"""What each built-in check costs, on a small input and on one a hundred times as large."""

import hashlib
import json
import random
from argparse import Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Row, in_turns, run, timed

SMALL, LARGE = 100, 10_000
"""How many sentences, rows, claims or files there are. The large text is about a megabyte."""
CHECKS = (
    "names --source source.txt output.txt",
    "numbers --source source.txt output.txt",
    "format --ban delve --body-words 1- output.txt",
    "key key.toml output.txt",
    "gain trials.jsonl --baseline old --candidate new",
    "scores scores.jsonl --control old",
    "panel verdicts.jsonl",
    "claims",
    "published",
    "bundle evidence",
)
VERDICT_CODES = (0, 1)
"""Any verdict will do, but not a refusal of the input."""
TOWNS = ("Leeds", "Porto", "Graz", "Lyon", "Turku", "Ghent", "Malmö", "Split")


def small_and_large(folder: Path, options: Namespace) -> Iterator[Row]:
    roots = {"small": _inputs(folder, SMALL), "large": _inputs(folder, LARGE)}
    for check in CHECKS:
        argv = ("cyclegate", "check", *check.split())
        runs = {
            size: partial(timed, root, *argv, codes=VERDICT_CODES) for size, root in roots.items()
        }
        costs = in_turns(min(options.turns, 3), runs)
        yield Row(f"`check {argv[2]}`, large", costs["large"], "small", costs["small"])


def _inputs(folder: Path, size: int) -> Path:
    """Write an input of this size for every check, in a new repository."""
    root, chance = folder / str(size), random.Random(size)
    sentences = [_sentence(chance) for _ in range(size)]
    digest = hashlib.sha256(b"0").hexdigest()
    claims = [
        {
            "id": f"claim-{number}",
            "text": sentence,
            "evidence": [{"path": "evidence/0", "sha256": digest}],
            "stated_in": ["output.txt"],
        }
        for number, sentence in enumerate(sentences[::10])
    ]
    facts = (f'[[facts]]\nname = "fact {n}"\nany = [{n + 1000}]\n' for n in range(size // 100))
    results = [
        {"arm": arm, "score": round(chance.random(), 3)}
        for _ in range(size // 2)
        for arm in ("old", "new")
    ]
    files = {
        "source.txt": "\n".join(reversed(sentences)),
        "output.txt": "\n".join(sentences),
        "key.toml": "".join(facts),
        "trials.jsonl": _rows({"task": str(n // 10), **row} for n, row in enumerate(results)),
        "scores.jsonl": _rows(
            {"axis": "quality", "check": str(n // 2), **row} for n, row in enumerate(results)
        ),
        "verdicts.jsonl": _rows(_verdicts(size // 4, chance)),
        "knowledge/claims.json": json.dumps(claims),
        **{f"evidence/{number}": str(number) for number in range(size)},
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    run(root, "cyclegate", "bundle", "evidence")
    for command in (("init",), ("add", "."), ("commit", "-qm", "Begin")):
        run(root, "git", *command)
    return root


def _sentence(chance: random.Random) -> str:
    return (
        f"The shop in {chance.choice(TOWNS)} had a good season, and its staff told us "
        f"that they sold {chance.randint(1, 99_999):,} loaves in {chance.randint(1990, 2020)}."
    )


def _verdicts(items: int, chance: random.Random) -> Iterator[dict[str, object]]:
    for item in range(items):
        for judge in ("one", "two"):
            winner = chance.choice(("old", "new"))
            for first, second in (("old", "new"), ("new", "old")):
                order = {"first": first, "second": second}
                yield {"item": str(item), "judge": judge, **order, "winner": winner}


def _rows(rows: Iterable[dict[str, object]]) -> str:
    return "".join(f"{json.dumps(row)}\n" for row in rows)

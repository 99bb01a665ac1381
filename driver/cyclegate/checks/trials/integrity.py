"""What must hold of trials before any test of them means something."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from cyclegate.checks.tables import quoted
from cyclegate.checks.trials.rows import Trial
from cyclegate.text import counted, listed
from cyclegate.trust.verdicts import Finding

RULE = "gain/1"


def finding(reason: str, item: str, text: str) -> Finding:
    return Finding(text=text, basis=reason, item=item, rule=RULE)


def split_overlaps(trials: Sequence[Trial]) -> Iterator[Finding]:
    for task, splits in _disagreements((t.task, t.split) for t in trials if t.split):
        text = f"The task {quoted(task)} is in the splits {listed(splits)}. Keep it in one."
        yield finding("split-overlap", task, text)


def mislabelled(trials: Sequence[Trial]) -> Iterator[Finding]:
    for task, inputs in _disagreements((t.task, t.input_sha256) for t in trials if t.input_sha256):
        text = (
            f"The trials of {quoted(task)} ran on {len(inputs)} different inputs "
            f"({listed([digest[:12] for digest in inputs])}). Give each input its own task."
        )
        yield finding("mislabelled", task, text)


def _disagreements(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    first: dict[str, str] = {}
    several: dict[str, set[str]] = {}
    for task, value in pairs:
        if first.setdefault(task, value) != value:
            several.setdefault(task, {first[task]}).add(value)
    return [(task, sorted(values)) for task, values in sorted(several.items())]


def errored(arm: str, errors: int, trials: int, share: float) -> Iterator[Finding]:
    if errors and errors / trials > share:
        text = (
            f"{errors} of {counted(trials, 'trial')} of {quoted(arm)} errored, and the limit is "
            f"{share * 100:g}%. Mend the cause, and run them again."
        )
        yield finding("errored-trials", arm, text)


def too_few_tasks(tasks: int, level: float) -> Iterator[Finding]:
    """At best every task gains, which has a chance of one in 2 to the power of their number."""
    needed = math.ceil(-math.log2(level))
    if tasks < needed:
        text = (
            f"No result on {counted(tasks, 'task')} scored in both arms could reach {level:.3g}. "
            f"Run at least {needed} tasks."
        )
        yield finding("too-few", "", text)


def too_few_trials(baseline: int, candidate: int, level: float) -> Iterator[Finding]:
    """At best the candidate has all the top scores, which is one of the ways to deal them."""
    ways = (1 - 1e-12) / level
    needed = next(n for n in count(1) if math.comb(2 * n, n) >= ways)
    if min(baseline, candidate) < needed and math.comb(baseline + candidate, baseline) < ways:
        text = (
            f"No result of {counted(baseline, 'trial')} against {candidate} could reach "
            f"{level:.3g}. Run at least {needed} trials in each arm."
        )
        yield finding("too-few", "", text)


def unpaired(lone: Sequence[str], tasks: int, share: float) -> Iterator[Finding]:
    """An arm could win by leaving out the tasks that it does badly."""
    if lone and len(lone) / tasks > share:
        text = (
            f"{len(lone)} of {tasks} tasks ran in one arm only ({listed(lone)}), and the limit is "
            f"{share * 100:g}%. Run them in both."
        )
        yield finding("unpaired-tasks", "", text)

"""Find flaws in a set of trials that make a test meaningless. Each gives ``unscorable``."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from cyclegate.checks.tables import quoted
from cyclegate.checks.trials.readers import Trial
from cyclegate.checks.trials.significance import Samples
from cyclegate.text import counted, listed
from cyclegate.trust.verdicts import Finding

RULE = "gain/1"

_ENOUGH_TRIALS = 50  # This many in each arm reach any level, and `math.comb` is slow for a million.


def finding(reason: str, item: str, text: str) -> Finding:
    return Finding(text=text, basis=reason, item=item, rule=RULE)


def split_overlaps(trials: Sequence[Trial]) -> Iterator[Finding]:
    for task, splits in _disagreements((t.task, t.split) for t in trials if t.split):
        text = f"The task {quoted(task)} is in the splits {listed(splits)}. Keep it in one."
        yield finding("split-overlap", task, text)


def mislabelled_tasks(trials: Sequence[Trial]) -> Iterator[Finding]:
    for task, inputs in _disagreements((t.task, t.input_sha256) for t in trials if t.input_sha256):
        text = (
            f"The trials of {quoted(task)} ran on {len(inputs)} different inputs "
            f"({listed([digest[:12] for digest in inputs])}). Give each input its own task."
        )
        yield finding("mislabelled", task, text)


def _disagreements(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    """Return the tasks that have more than one value, each with its values."""
    first: dict[str, str] = {}
    several: dict[str, set[str]] = {}
    for task, value in pairs:
        if first.setdefault(task, value) != value:
            several.setdefault(task, {first[task]}).add(value)
    return [(task, sorted(values)) for task, values in sorted(several.items())]


def too_many_errors(arm: str, errors: int, trials: int, share: float) -> Iterator[Finding]:
    if errors and errors / trials > share:
        text = (
            f"{errors} of {counted(trials, 'trial')} of {quoted(arm)} errored, and the limit is "
            f"{share * 100:g}%. Fix the cause, and run them again."
        )
        yield finding("errored-trials", arm, text)


def too_few_tasks(tasks: int, level: float) -> Iterator[Finding]:
    """Report if no result could be significant: even a gain on all n tasks has p = 1 / 2^n."""
    needed = math.ceil(-math.log2(level))
    if tasks < needed:
        text = (
            f"No result on {counted(tasks, 'task')} scored in both arms could reach {level:.3g}. "
            f"Run at least {needed} tasks."
        )
        yield finding("too-few", "", text)


def too_few_trials(samples: Sequence[Samples], level: float) -> Iterator[Finding]:
    """Report if no result could be significant, even with all the top scores in the candidate."""
    ways = (1 - 1e-12) / level
    needed = next(n for n in count(1) if math.comb(2 * n, n) ** len(samples) >= ways)
    sizes = [(len(old), len(new)) for old, new in samples]
    is_small = all(min(size) < _ENOUGH_TRIALS for size in sizes)
    if is_small and math.prod(math.comb(old + new, old) for old, new in sizes) < ways:
        old, new = map(sum, zip(*sizes, strict=True))
        each = " of each task" if len(samples) > 1 else ""
        text = (
            f"No result of {counted(old, 'trial')} against {new} could reach "
            f"{level:.3g}. Run at least {needed} trials{each} in each arm."
        )
        yield finding("too-few", "", text)


def unpaired_tasks(unpaired: Sequence[str], tasks: int, share: float) -> Iterator[Finding]:
    """Report too many tasks run in only one arm, which could win by omitting its worst tasks."""
    if unpaired and len(unpaired) / tasks > share:
        text = (
            f"{len(unpaired)} of {tasks} tasks ran in one arm only ({listed(unpaired)}), "
            f"and the limit is {share * 100:g}%. Run them in both."
        )
        yield finding("unpaired-tasks", "", text)


def wrong_count(arm: str, trials: int, expected: int | None) -> Iterator[Finding]:
    """Report a producer that stopped early, or went on until the result looked good."""
    if expected not in (None, trials):
        text = (
            f"{quoted(arm)} has {counted(trials, 'trial')}, and {expected} were expected. "
            "Check that the program which runs them finished."
        )
        yield finding("wrong-count", arm, text)


def uncounted_trials() -> Finding:
    """Report trials that may stop where the work made their producer crash."""
    text = (
        "Nothing shows that the program which ran these trials finished. "
        "Give the number in each arm with --trials, or let --run take them."
    )
    return finding("uncounted-trials", "", text)

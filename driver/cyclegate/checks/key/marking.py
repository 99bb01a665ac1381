"""Mark each arm's outputs against the key, and compare its measures with their thresholds.

An empty or missing output fails every entry, even one that only asks for something to be absent.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path, PurePath
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.checks.arms import Disclosure, require_arms
from cyclegate.checks.grounding.items import Item
from cyclegate.checks.key import key_file as keys
from cyclegate.checks.key.output import MISSING, Output
from cyclegate.checks.tables import label, quoted
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.config.parsing import parse, text_of
from cyclegate.errors import BadInput
from cyclegate.files import read_bytes
from cyclegate.text import listed, unix_lines
from cyclegate.trust.verdicts import Finding, Verdict

RULE = "key/1"
TRAPS = "traps (synthetic)"
"""Traps are planted, so their score says less about real use. The measure's name shows that."""
_NOTHING_SCORED = Finding(
    text="Only controls have outputs. Add another arm.", basis="nothing-scored", rule=RULE
)
_MEASURES: dict[type[keys.Entry], str] = {
    keys.Fact: "coverage",
    keys.DataSet: "extraction_recall",
    keys.Attributed: "attribution",
    keys.Forbidden: "absence",
    keys.LeaveAlone: "leave_alone",
}


class Row(Struct, frozen=True):
    """Whether one entry holds in one output. It has the columns that `check scores` reads."""

    arm: str
    axis: str
    check: str
    score: int
    entry: str
    item: str
    problem: str | None


class Measure(Struct, frozen=True):
    measure: str
    threshold: float | None
    scores: dict[str, float]
    """For each arm, the share of entries that hold."""
    discriminates: bool | None
    """False if every arm has the same score, and None if there is only one."""


class KeyResult(Struct, frozen=True, kw_only=True):
    """The result of `check key`."""

    format: int = FORMAT
    verdict: Verdict
    key_sha256: str = ""
    controls: list[str]
    measures: list[Measure]
    rows: list[Row]
    findings: list[Finding]


def check_key(
    path: Path, items: Sequence[Item], controls: Collection[str], disclosure: Disclosure
) -> KeyResult:
    """Read a key, and mark the outputs against it."""
    data = read_bytes(path, limits.CONFIG_BYTES)
    key = parse(keys.Key, text_of(data, str(path)), str(path))
    arms = dict.fromkeys(item.arm for item in items)
    require_arms([*controls, *disclosure.named], arms, "The input")
    result = mark(key, items, controls, disclosure)
    return replace(result, key_sha256=hashlib.sha256(data).hexdigest())


def mark(
    key: keys.Key, items: Sequence[Item], controls: Collection[str], disclosure: Disclosure
) -> KeyResult:
    """Mark every arm on every item that the key or any arm has. Controls needn't meet the key."""
    named = {label(entry.item) for entry in key.entries if entry.item}
    named |= {label(name) for answers in key.answers for name in answers.expected}
    by_arm = defaultdict[str, dict[str, Item]](dict)
    for item in items:
        if item.arm not in disclosure.excluded:
            name = _item_name(item, named)
            if by_arm[item.arm or "outputs"].setdefault(name, item) is not item:
                raise BadInput(f"Two outputs are for the item {quoted(name)}. Give only one.")
    names = sorted(named.union(*by_arm.values()))
    rows, findings = list[Row](), list[Finding]()
    for arm, own in by_arm.items():
        shown = disclosure.shown(arm)
        marked = [row for name in names for row in _rows(key, shown, name, own.get(name))]
        rows += marked
        if arm not in controls:
            findings += _too_few_answers(key, marked)
    rows.sort(key=lambda row: (row.arm, row.axis, row.check, row.score))
    measures = _measures(key, rows)
    findings += _below_thresholds(measures, rows, controls)
    verdict = Verdict.FAIL if findings else Verdict.PASS
    if by_arm.keys() <= set(controls):
        verdict, findings = Verdict.UNSCORABLE, [_NOTHING_SCORED]
    return KeyResult(
        verdict=verdict, controls=sorted(controls), measures=measures, rows=rows, findings=findings
    )


def _item_name(item: Item, named: Collection[str]) -> str:
    """Return the key's name for an output. The key may omit a file's folder and suffix."""
    name = label(str(item.id))
    spellings = (name, PurePath(name).name, PurePath(name).stem)
    return next((each for each in spellings if each in named), name)


def _rows(key: keys.Key, arm: str, name: str, item: Item | None) -> Iterator[Row]:
    output = Output(item.output if item else "", key.lang)
    absence = None
    if item is None:
        absence = "there is no output"
    elif not output.text:
        absence = "the output is empty"

    def row(measure: str, entry: str, problem: str | None) -> Row:
        return Row(arm, measure, f"{name}: {entry}", int(not problem), entry, name, problem)

    for entry in key.entries:
        if label(entry.item or name) == name:
            source = "".join(item.sources) if item else ""
            yield row(_measure_of(entry), entry.name, absence or _problem(entry, output, source))
    for answers in key.answers:
        for expected in (value for each, value in answers.expected.items() if label(each) == name):
            is_right = _is_expected(output.field(answers.field), expected, answers.tolerance)
            wrong = None if is_right else "it isn't the expected answer"
            yield row("answers", answers.name, absence or wrong)


def _measure_of(entry: keys.Entry) -> str:
    if isinstance(entry, keys.DataSet) and not (entry.core or entry.trap):
        return "other_data"
    return TRAPS if entry.trap else _MEASURES[type(entry)]


def _problem(entry: keys.Entry, output: Output, source: str) -> str | None:
    """Return why an entry doesn't hold, or None if it does."""
    match entry:
        case keys.Forbidden() | keys.Attributed() if output.is_empty:
            return "the output is empty"
        case keys.Fact() if not output.mentions(entry.any):
            return "it isn't stated"
        case keys.DataSet() if not output.has_chart_with(entry.values):
            return "no single chart has all its values"
        case keys.Forbidden() if output.mentions(entry.figure):
            return "the forbidden figure is stated"
        case keys.Attributed() if not output.mentions(entry.figure):
            return None if entry.optional else "it isn't stated"
        case keys.Attributed():
            is_bare = any(p.lacks_source(entry.figure, entry.source) for p in output.passages)
            return "it is stated without its source" if is_bare else None
        case keys.LeaveAlone(field=str()):
            return None if output.field(entry.field) in ([], {}, "", None, 0) else "it was changed"
        case keys.LeaveAlone() if not source:
            raise BadInput(
                f"The entry {quoted(entry.name)} has nothing to compare with. Give its item's rows "
                "a `source`, or give it a `field` that must be empty."
            )
        case keys.LeaveAlone() if output.text != unix_lines(source).strip():
            return "it was changed"
    return None


def _is_expected(given: object, expected: bool | float | str, tolerance: float) -> bool:
    """Compare numbers as the decimals that were written, and anything else as text in any case."""
    if given is MISSING or given is None:
        return False
    if not isinstance(expected, bool | str):
        with suppress(ArithmeticError):
            return abs(Decimal(str(given)) - Decimal(str(expected))) <= Decimal(str(tolerance))
        return False
    return label(str(given)).casefold().split() == label(str(expected)).casefold().split()


def _measures(key: keys.Key, rows: Sequence[Row]) -> list[Measure]:
    marks = defaultdict[str, dict[str, list[int]]](lambda: defaultdict(list))
    for row in rows:
        marks[row.axis][row.arm].append(row.score)
    thresholds: Mapping[str, float] = key.thresholds.model_dump() | {TRAPS: key.thresholds.traps}
    measures = []
    for name, arms in sorted(marks.items()):
        scores = {arm: fmean(each) for arm, each in arms.items()}
        differ = len(set(scores.values())) > 1 if len(scores) > 1 else None
        measures.append(Measure(name, thresholds.get(name), scores, differ))
    return measures


def _below_thresholds(
    measures: Sequence[Measure], rows: Sequence[Row], controls: Collection[str]
) -> Iterator[Finding]:
    for each in measures:
        for arm, score in each.scores.items():
            if arm not in controls and score < (each.threshold or 0):
                missed = [r for r in rows if (r.arm, r.axis, r.score) == (arm, each.measure, 0)]
                text = f"{arm}: {each.measure} is {score:.3g}, and needs {each.threshold:g}."
                yield _finding(text, "below-threshold", missed)


def _too_few_answers(key: keys.Key, rows: Sequence[Row]) -> Iterator[Finding]:
    for answers in key.answers:
        missed = [row for row in rows if row.entry == answers.name and not row.score]
        total = len(answers.expected)
        right, needed = total - len(missed), answers.at_least or total
        if right < needed:
            text = (
                f"{rows[0].arm}: {answers.name} is right on {right} of {total}, and needs {needed}."
            )
            yield _finding(text, "too-few-answers", missed)


def _finding(text: str, basis: str, missed: Sequence[Row]) -> Finding:
    examples = listed([f"{row.check} ({row.problem})" for row in missed])
    return Finding(text=text, sentence=examples, basis=basis, item=missed[0].arm, rule=RULE)

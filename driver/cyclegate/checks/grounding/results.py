"""What these checks take and give, and how a flagged span becomes a finding."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from cyclegate.checks.grounding.layout import sentences
from cyclegate.checks.grounding.passage import Passage, digest
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.trust.verdicts import Finding, Verdict, worst

QUOTED_LENGTH = 400
"""How much of a sentence is quoted on each side of a finding, and of the finding itself."""


class Item(Struct, frozen=True, kw_only=True):
    """One output, and the facts that its writer was given."""

    id: str | int
    output: str
    sources: tuple[str, ...] = ()
    lang: str | None = None


class Flag(NamedTuple):
    """A span of a passage's text."""

    start: int
    end: int
    basis: str
    note: str = ""
    """Stands for the text where the fault is of the whole span, such as its length."""


class Reading(NamedTuple):
    """What a rule made of one output."""

    flags: Sequence[Flag]
    read: int
    """How many names, numbers or requirements it looked at."""
    source: str
    doubt: str = ""
    """Why a clean result would mean nothing."""


class ItemResult(Struct, frozen=True, kw_only=True):
    id: str | int
    verdict: Verdict
    reason: str | None = None
    read: int = 0
    occurrences: int = 0
    findings: tuple[Finding, ...] = ()


class Totals(Struct, frozen=True, kw_only=True):
    items: int
    checked: int
    unscorable: int
    affected: int
    read: int
    occurrences: int


class Result(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    verdict: Verdict
    rule: str
    totals: Totals
    items: tuple[ItemResult, ...]
    findings: tuple[Finding, ...]


def judge(items: Iterable[Item], rule: str, read: Callable[[Item, Passage], Reading]) -> Result:
    results = []
    room = limits.LISTED_FINDINGS
    for item in items:
        results.append(_judge_item(item, rule, read, room))
        room -= len(results[-1].findings)
    unscorable = sum(result.verdict is Verdict.UNSCORABLE for result in results)
    return Result(
        verdict=worst(*(result.verdict for result in results)) if results else Verdict.UNSCORABLE,
        rule=rule,
        totals=Totals(
            items=len(results),
            checked=len(results) - unscorable,
            unscorable=unscorable,
            affected=sum(result.occurrences > 0 for result in results),
            read=sum(result.read for result in results),
            occurrences=sum(result.occurrences for result in results),
        ),
        items=tuple(results),
        findings=tuple(finding for result in results for finding in result.findings),
    )


def _judge_item(
    item: Item, rule: str, read: Callable[[Item, Passage], Reading], room: int
) -> ItemResult:
    passage = Passage(item.output)
    if not passage.text.strip():
        return ItemResult(id=item.id, verdict=Verdict.UNSCORABLE, reason="the output is empty")
    reading = read(item, passage)
    verdict, reason = Verdict.PASS, None
    if len(reading.flags) > room:
        # Rulings on the listed findings must never pass the ones that were left out.
        verdict, reason = (
            Verdict.FAIL,
            f"only the first {limits.LISTED_FINDINGS:,} findings are listed",
        )
    elif reading.flags:
        verdict = Verdict.NEEDS_ADJUDICATION
    elif reading.doubt:
        verdict, reason = Verdict.UNSCORABLE, reading.doubt
    flags = sorted(reading.flags)[:room]
    spans = (
        [(sentence.start, sentence.end) for sentence in sentences(passage.text)] if flags else []
    )
    return ItemResult(
        id=item.id,
        verdict=verdict,
        reason=reason,
        read=reading.read,
        occurrences=len(reading.flags),
        findings=tuple(
            _finding(flag, passage, spans, str(item.id), rule, reading.source) for flag in flags
        ),
    )


def _finding(
    flag: Flag, passage: Passage, spans: list[tuple[int, int]], item: str, rule: str, source: str
) -> Finding:
    if flag.note:
        # It has no sentence, so its ruling holds for as long as the whole span stays the same.
        source = digest([source, passage.text[flag.start : flag.end]])
        before, text, after = "", flag.note, ""
    else:
        before, text, after = _quoted(flag, passage, spans)
    return Finding(
        text=text,
        sentence=before + text + after,
        basis=flag.basis,
        item=item,
        start=passage.origin(flag.start),
        end=passage.origin(flag.end),
        place=len(before),
        rule=rule,
        source=source,
    )


def _quoted(flag: Flag, passage: Passage, spans: list[tuple[int, int]]) -> tuple[str, str, str]:
    """The flag's sentence, in three parts. A number in JSON has its path for a sentence."""
    start, end = _sentence_around(flag, spans)
    before = _spaced(passage.text[start : flag.start]).lstrip()
    text = _spaced(passage.text[flag.start : min(flag.end, flag.start + QUOTED_LENGTH)])
    after = _spaced(passage.text[flag.end : end]).rstrip()
    if (path := passage.path(flag.start)) is not None:
        before = f"{path}: "
    return before, text, after


def _sentence_around(flag: Flag, spans: list[tuple[int, int]]) -> tuple[int, int]:
    """A flag can cross what looked like a full stop: 3. Mai 2024."""
    first = bisect_right(spans, flag.start, key=lambda span: span[0]) - 1
    last = bisect_right(spans, flag.end - 1, key=lambda span: span[0]) - 1
    start = spans[first][0] if first >= 0 and flag.start < spans[first][1] else flag.start
    end = max(spans[last][1], flag.end) if last >= 0 else flag.end
    return max(start, flag.start - QUOTED_LENGTH), min(end, flag.end + QUOTED_LENGTH)


def _spaced(text: str) -> str:
    """One space for every run of them, so that wrapping a paragraph anew changes nothing."""
    return " ".join(f".{text}.".split())[1:-1]

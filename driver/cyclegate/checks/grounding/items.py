"""The input and the results that the checks on generated text share.

``read_items`` loads each output with its sources. ``check_items`` runs a rule on each, and turns
the spans that it flags into findings.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cyclegate.checks.arms import POOL, Disclosure, require_arms
from cyclegate.checks.grounding.languages import language_code
from cyclegate.checks.grounding.passage import Passage, digest
from cyclegate.checks.grounding.sentences import split_sentences
from cyclegate.checks.tables import label
from cyclegate.config import limits
from cyclegate.config.formats import FORMAT
from cyclegate.errors import BadInput
from cyclegate.files import read_text
from cyclegate.text import listed, one_line, unix_lines, well_formed
from cyclegate.trust.verdicts import Finding, Verdict, worst

QUOTED_LENGTH = 400
"""The most characters quoted of a finding, and of its sentence on each side."""


class Item(Struct, frozen=True, kw_only=True):
    """One generated output, and the sources that its writer was given."""

    id: str | int
    output: str
    sources: tuple[str, ...] = ()
    lang: str | None = None
    arm: str = ""
    """What wrote it, where several writers are compared."""


class Flag(NamedTuple):
    """A span of a passage that breaks a rule."""

    start: int
    end: int
    basis: str
    note: str = ""
    """Reported instead of the span's text if the problem is with all of it, such as its length."""
    whole: tuple[int, int] | None = None
    """A wider span to report, such as the whole of a name of which one word breaks the rule."""


class Scan(NamedTuple):
    """What a rule found in one output."""

    flags: Sequence[Flag]
    read: int
    """How many names, numbers or requirements were examined."""
    source: str
    """The digest of the sources, which is part of each finding's key."""
    unscorable_reason: str = ""
    """If set, why an output with no flags is unscorable rather than a pass."""
    unowned: int | None = None
    """How many numbers had no owner that could be checked, if owners were checked."""


class ItemResult(Struct, frozen=True, kw_only=True):
    id: str | int
    arm: str | None = None
    verdict: Verdict
    reason: str | None = None
    read: int = 0
    unowned: int | None = None
    occurrences: int = 0
    findings: tuple[Finding, ...] = ()


class Totals(Struct, frozen=True, kw_only=True):
    items: int
    checked: int
    unscorable: int
    affected: int
    read: int
    unowned: int | None = None
    occurrences: int


class Result(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    verdict: Verdict
    rule: str
    totals: Totals
    arms: dict[str, Totals] = {}
    items: tuple[ItemResult, ...]
    findings: tuple[Finding, ...]


Scanner = Callable[[Item, Passage], Scan]


def check_items(items: Iterable[Item], rule: str, scanner: Scanner) -> Result:
    """Run a rule on each item, and turn its flags into findings and a verdict."""
    results = []
    room = limits.LISTED_FINDINGS
    for item in items:
        results.append(replace(_check_item(item, rule, scanner, room), arm=item.arm or None))
        room -= len(results[-1].findings)
    by_arm = defaultdict(list)
    for result in results:
        if result.arm:
            by_arm[result.arm].append(result)
    return Result(
        verdict=worst(*(result.verdict for result in results)) if results else Verdict.UNSCORABLE,
        rule=rule,
        totals=_totals(results),
        arms={arm: _totals(by_arm[arm]) for arm in sorted(by_arm)},
        items=tuple(results),
        findings=tuple(finding for result in results for finding in result.findings),
    )


def _totals(results: Sequence[ItemResult]) -> Totals:
    unscorable = sum(result.verdict is Verdict.UNSCORABLE for result in results)
    unowned = [result.unowned for result in results if result.unowned is not None]
    return Totals(
        items=len(results),
        checked=len(results) - unscorable,
        unscorable=unscorable,
        affected=sum(result.occurrences > 0 for result in results),
        read=sum(result.read for result in results),
        unowned=sum(unowned) if unowned else None,
        occurrences=sum(result.occurrences for result in results),
    )


def _check_item(item: Item, rule: str, scanner: Scanner, room: int) -> ItemResult:
    """Check one item, listing at most ``room`` findings."""
    passage = Passage(item.output)
    if not passage.text.strip():
        return ItemResult(id=item.id, verdict=Verdict.UNSCORABLE, reason="the output is empty")
    scan = scanner(item, passage)
    verdict, reason = Verdict.PASS, None
    if len(scan.flags) > room:
        # Fail outright: rulings on the listed findings must never pass the unlisted ones.
        verdict = Verdict.FAIL
        reason = f"only the first {limits.LISTED_FINDINGS:,} findings are listed"
    elif scan.flags:
        verdict = Verdict.NEEDS_ADJUDICATION
    elif scan.unscorable_reason:
        verdict, reason = Verdict.UNSCORABLE, scan.unscorable_reason
    flags = sorted(scan.flags)[:room]
    spans = [(each.start, each.end) for each in split_sentences(passage.text)] if flags else []
    return ItemResult(
        id=item.id,
        verdict=verdict,
        reason=reason,
        read=scan.read,
        unowned=scan.unowned,
        occurrences=len(scan.flags),
        findings=tuple(
            _finding(flag, passage, spans, str(item.id), rule, scan.source) for flag in flags
        ),
    )


def _finding(
    flag: Flag, passage: Passage, spans: list[tuple[int, int]], item: str, rule: str, source: str
) -> Finding:
    if flag.note:
        # There is no sentence, so a ruling applies for as long as the whole span is unchanged.
        source = digest([source, passage.text[flag.start : flag.end]])
        before, text, after = "", flag.note, ""
    else:
        before, text, after = _split_sentence(flag, passage, spans)
    finding = Finding(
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
    if flag.whole is None or flag.whole == (flag.start, flag.end):
        return finding

    start, end = flag.whole
    lead = _collapse_spaces(passage.text[start : flag.start])
    tail = _collapse_spaces(passage.text[flag.end : end])
    if not (before.endswith(lead) and after.startswith(tail)):
        return finding  # The wider span runs past what is quoted of the sentence.
    # The key stays that of the flagged span, so a ruling doesn't depend on how much is shown.
    return replace(
        finding,
        text=lead + text + tail,
        start=passage.origin(start),
        end=passage.origin(end),
        place=len(before) - len(lead),
        key_span=(len(before), len(before) + len(text)),
    )


def _split_sentence(
    flag: Flag, passage: Passage, spans: list[tuple[int, int]]
) -> tuple[str, str, str]:
    """Return the text before, in and after the flag. A number in JSON is preceded by its path."""
    start, end = _sentence_around(flag, spans)
    before = _collapse_spaces(passage.text[start : flag.start]).lstrip()
    text = _collapse_spaces(passage.text[flag.start : min(flag.end, flag.start + QUOTED_LENGTH)])
    after = _collapse_spaces(passage.text[flag.end : end]).rstrip()
    if (path := passage.path(flag.start)) is not None:
        before = f"{path}: "
    return before, text, after


def _sentence_around(flag: Flag, spans: list[tuple[int, int]]) -> tuple[int, int]:
    """Return the span of the sentences that a flag touches. "3. Mai 2024" can touch two."""
    first = bisect_right(spans, flag.start, key=lambda span: span[0]) - 1
    last = bisect_right(spans, flag.end - 1, key=lambda span: span[0]) - 1
    start = spans[first][0] if first >= 0 and flag.start < spans[first][1] else flag.start
    end = max(spans[last][1], flag.end) if last >= 0 else flag.end
    return max(start, flag.start - QUOTED_LENGTH), min(end, flag.end + QUOTED_LENGTH)


def _collapse_spaces(text: str) -> str:
    """Collapse runs of whitespace, so that rewrapping a paragraph doesn't change a finding."""
    return " ".join(f".{text}.".split())[1:-1]


class _Row(msgspec.Struct):
    id: str | int
    output: msgspec.Raw
    source: msgspec.Raw = msgspec.Raw(b"null")
    arm: msgspec.Raw = msgspec.Raw(b"null")
    lang: str | None = None


def _parse_rows(text: str, name: str, *, lang: str | None, needs_source: bool) -> Iterator[Item]:
    """Parse JSON Lines. ``lang`` is the language of the rows that don't give one."""
    seen: dict[tuple[str, str], int] = {}
    for number, line in enumerate(unix_lines(text).split("\n"), 1):
        if not line.strip():
            continue
        where = f"{name}, line {number},"
        try:
            row = msgspec.json.decode(line, type=_Row)
            output, source = _field_text(row.output), _field_text(row.source)
            arm = label(_field_text(row.arm) or "")
        except (ValueError, RecursionError) as error:
            raise _bad_row(where, str(error), needs_source) from None
        if output is None or (needs_source and source is None):
            raise _bad_row(
                where, f"it has no `{'output' if output is None else 'source'}`", needs_source
            )
        if (first := seen.setdefault((arm, str(row.id)), number)) != number:
            raise BadInput(
                f"{where} repeats the id '{one_line(str(row.id))}' of line {first}. "
                "Give each row a unique id."
            )
        code = language_code(row.lang, where) if row.lang and needs_source else lang
        yield Item(id=row.id, output=output, sources=(source or "",), lang=code, arm=arm)


def _field_text(value: msgspec.Raw) -> str | None:
    """Return a string's content, or any other JSON as written, so that 2.50 keeps its zero."""
    written = bytes(value)
    if written.startswith(b'"'):
        return msgspec.json.decode(written, type=str)
    return None if written == b"null" else written.decode()


def _bad_row(where: str, cause: str, needs_source: bool) -> BadInput:
    keys = "id, source and output" if needs_source else "id and output"
    return BadInput(
        f"{where} isn't a valid row: {cause}. Write one JSON object per line, with {keys}."
    )


def read_items(
    outputs: list[Path] | None,
    rows: Path | None,
    sources: Sequence[Path] | None,
    lang: str | None = None,
) -> list[Item]:
    """Read the items from files or JSON Lines. ``sources`` is None if the check needs none."""
    if rows and (outputs or sources):
        raise BadInput(
            "--jsonl can't be combined with files, because its rows hold the texts. Use only one."
        )
    if rows:
        text = read_text(rows, limits.TABLE_BYTES)
        return list(_parse_rows(text, str(rows), lang=lang, needs_source=sources is not None))
    if not outputs:
        raise BadInput("Nothing would be checked: no output was named. Name one, or use --jsonl.")
    if sources is not None and not sources:
        raise BadInput("There is nothing to check against. Add --source FILE, or use --jsonl.")
    texts = tuple(read_text(path, limits.TEXT_BYTES) for path in sources or ())
    if both := {path.resolve() for path in sources or ()} & {path.resolve() for path in outputs}:
        raise BadInput(
            f"A file can't be its own source: {listed(sorted(path.name for path in both))}. "
            "Name it once."
        )
    return [
        Item(
            id=well_formed(str(path)),
            output=read_text(path, limits.TEXT_BYTES),
            sources=texts,
            lang=lang,
        )
        for path in dict.fromkeys(outputs)
    ]


def apply_disclosure(items: Sequence[Item], disclosure: Disclosure) -> list[Item]:
    """Drop the items of excluded arms, and hide the arm and the id of each pooled item."""
    require_arms(disclosure.named, dict.fromkeys(item.arm for item in items), "The input")
    pooled = [item for item in items if item.arm in disclosure.pooled]
    pooled.sort(key=lambda item: digest([item.output]))  # The file's order would reveal the arms.
    return [item for item in items if item.arm not in disclosure.named] + [
        replace(item, arm=POOL, id=number) for number, item in enumerate(pooled, 1)
    ]

"""`check published`: check that pages state each claim's current wording, and no old one.

A page may quote an old wording inside a correction: a passage that gives the correction's date and
says that it is a correction. Anywhere else, the old wording is reported as restated.
``history`` finds the figures that changed with no correction at all.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

from cyclegate.checks.claims.claims_file import (
    Claim,
    Correction,
    find_claims_file,
    is_url,
    load_claims,
)
from cyclegate.checks.claims.history import earlier_claims, silent_changes
from cyclegate.checks.claims.lookup import (
    ClaimsResult,
    Unreadable,
    file_inside,
    file_text,
    result_of,
)
from cyclegate.checks.claims.page_text import Block, blocks_of, fetch, markup_of
from cyclegate.checks.claims.text_search import QUOTES, SearchableText, Span, states
from cyclegate.checks.tables import quoted
from cyclegate.config import limits
from cyclegate.trust.verdicts import Finding

RULE = "published/1"
SENTENCE_REACH = 200
"""How many characters are quoted on each side of an old wording."""
CORRECTION_REACH = 2000
"""How many characters on each side of an old wording are searched for its correction."""

_CORRECTING = re.compile(
    r"\b(correct(ion|ed)|errat(um|a)|corrigend|retract|withdraw|supersed|narrowed)", re.IGNORECASE
)
_SENTENCE_END = re.compile(rf"(?<=[.!?])[{QUOTES})]*\s+(?![a-z\d])")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)


class PageFinding(Finding, frozen=True, kw_only=True):
    claim: str
    line: int | None = None


class _OldWording(NamedTuple):
    wording: str
    status: str


class _Page(SearchableText):
    """A page's blocks joined into one text, since a wording may span several of them."""

    def __init__(self, name: str, blocks: Sequence[Block]) -> None:
        super().__init__("\n".join(block.text for block in blocks))
        self.name, self.blocks = name, blocks
        self._block_starts = list(accumulate((len(block.text) + 1 for block in blocks), initial=0))
        self.headings: list[Block] = []
        """The heading above each block, or the first block if there is no heading yet."""
        for block in blocks:
            self.headings.append(block if block.heading or not self.headings else self.headings[-1])

    def locate(self, offset: int) -> tuple[int, int]:
        """Return the index of the block that contains an offset, and the offset within it."""
        index = bisect_right(self._block_starts, offset) - 1
        return index, offset - self._block_starts[index]

    def shows(self, span: Span) -> bool:
        return self.blocks[self.locate(span[0])[0]].shown


def check_published(file: Path | None, since: str | None = None) -> ClaimsResult:
    """Check the pages that the claims are stated on, and the claims against their history."""
    file = file or find_claims_file()
    root, claims = load_claims(file)
    places = dict.fromkeys(place for claim in claims for place in claim.stated_in)
    pages = {place: _read_page(root, place) for place in places}
    return judge(claims, pages, earlier_claims(file, since))


def _read_page(root: Path, place: str) -> list[Block] | Unreadable:
    """Read a URL, or a file in the project, as blocks of text."""
    if is_url(place):
        page = fetch(place)
        if isinstance(page, Unreadable):
            return page
        return blocks_of(page.text, markup_of(place, page.media_type, page.text))
    path = file_inside(root, place)
    content = file_text(path) if path else Unreadable("it isn't a file of this project.")
    if isinstance(content, Unreadable):
        return content
    return blocks_of(content, markup_of(place, "", content))


def judge(
    claims: Sequence[Claim],
    pages: Mapping[str, Sequence[Block] | Unreadable],
    earlier: Sequence[Claim] = (),
) -> ClaimsResult:
    """Check each page against the claims that are stated on it."""
    findings: list[Finding] = [
        PageFinding(text=text, basis="silent-change", item=claim, claim=claim, rule=RULE)
        for claim, text in silent_changes(earlier, claims)
    ]
    for name, blocks in pages.items():
        if isinstance(blocks, Unreadable):
            file_text = f"{name} can't be read: {blocks.cause}"
            findings.append(Finding(text=file_text, basis="unreadable", item=name, rule=RULE))
        else:
            stated = [claim for claim in claims if name in claim.stated_in]
            findings += islice(_page_findings(_Page(name, blocks), stated), limits.FINDINGS)
    if not pages:
        file_text = "No claim says where it is stated. List files or URLs under `stated_in`."
        findings.append(Finding(text=file_text, basis="nothing-checked", rule=RULE))
    return result_of(findings, claims=sum(bool(c.stated_in) for c in claims), pages=len(pages))


def _page_findings(page: _Page, claims: Sequence[Claim]) -> Iterator[Finding]:
    current = [claim for claim in claims if claim.current]
    texts = _CoveredSpans(bytearray(len(page.text)))
    for claim in current:
        texts.add_all(page.find(claim.text))
    for claim in claims:
        wording = claim.figure or claim.text
        own = page.find(wording) if claim.current else []
        if claim.current and not any(map(page.shows, own)):
            file_text = f'{page.name} lacks the wording of {claim.id}. State it there: "{wording}"'
            yield PageFinding(
                text=file_text, basis="not-stated", item=page.name, claim=claim.id, rule=RULE
            )
        # An old "faster" inside the current "faster on Linux" isn't a restatement. An old figure
        # inside an old sentence is reported only once.
        accounted = texts.copy()
        accounted.add_all(own)
        for retired in _old_wordings(claim):
            for span in page.find(retired.wording):
                if accounted.add(span) and not _in_a_correction(page, span, claim.corrections):
                    yield _restatement(page, span, claim, retired)


class _CoveredSpans:
    """The parts of a text that have already been accounted for."""

    def __init__(self, marks: bytearray) -> None:
        self._marks = marks

    def copy(self) -> "_CoveredSpans":
        return _CoveredSpans(self._marks.copy())

    def add_all(self, spans: Sequence[Span]) -> None:
        for span in spans:
            self.add(span)

    def add(self, span: Span) -> bool:
        """Mark a span as covered, and return whether any of it wasn't covered before."""
        start, end = span
        new = 0 in self._marks[start:end]
        self._marks[start:end] = b"\1" * (end - start)
        return new


def _old_wordings(claim: Claim) -> list[_OldWording]:
    """Return a claim's old wordings, longest first, so that a figure isn't reported twice."""
    retired = {
        wording: f"corrected on {correction.date}"
        for correction in claim.corrections
        for wording in (correction.old_text, correction.old_figure)
    }
    if not claim.current:
        retired |= dict.fromkeys((claim.text, claim.figure), claim.status)
    wordings = sorted(filter(None, retired), key=len, reverse=True)
    return [_OldWording(wording, retired[wording]) for wording in wordings]


def _in_a_correction(page: _Page, span: Span, corrections: Sequence[Correction]) -> bool:
    """Return whether the old wording at this span is quoted as part of a dated correction."""
    index, start = page.locate(span[0])
    block, heading = page.blocks[index], page.headings[index]
    under_corrections = heading.heading and bool(_CORRECTING.match(heading.text))
    # "Correction, 31 March 2026" as a heading dates the block right under it.
    lead = f"{heading.text}: " if under_corrections and page.blocks[index - 1] is heading else ""
    before = lead + block.text[max(0, start - CORRECTION_REACH) : start]
    after = block.text[start : start + CORRECTION_REACH]
    sentences = _SENTENCE_END.split(before + "X")  # The X stands for the wording's first letter.
    in_quotes = before.endswith(tuple(QUOTES))
    passage = " ".join(sentences if in_quotes else sentences[-2:])[:-1]
    passage += _SENTENCE_END.split(after, maxsplit=1)[0]
    return any(
        any(states(passage, day) for day in _date_spellings(correction))
        and (
            under_corrections
            or _CORRECTING.search(passage)
            or (correction.note and states(before + after, correction.note))
        )
        for correction in corrections
    )


def _date_spellings(correction: Correction) -> Iterator[str]:
    day = correction.date
    yield day.isoformat()
    for month in (_MONTHS[day.month - 1], _MONTHS[day.month - 1][:3]):
        yield f"{day.day} {month} {day.year}"
        yield f"{month} {day.day}, {day.year}"


def _restatement(page: _Page, span: Span, claim: Claim, retired: _OldWording) -> PageFinding:
    index, start = page.locate(span[0])
    block, end = page.blocks[index], start + span[1] - span[0]
    line = block.line + block.text.count("\n", 0, start)
    before = _SENTENCE_END.split(block.text[max(0, start - SENTENCE_REACH) : start + 1])[-1][:-1]
    after = _SENTENCE_END.split(block.text[end : end + SENTENCE_REACH])[0]
    return PageFinding(
        text=f"{page.name}:{line} still says {quoted(retired.wording)}, which was "
        f"{retired.status} ({claim.id}). Reword it, or quote it in a dated correction.",
        sentence=" ".join((before + page.text[slice(*span)] + after).split()),
        basis="restated",
        item=page.name,
        claim=claim.id,
        line=line,
        rule=RULE,
    )

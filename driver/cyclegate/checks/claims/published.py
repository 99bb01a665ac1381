"""`check published`: check that pages state each claim's current wording, and no old one.

A page may quote an old wording inside a correction: a passage that gives the correction's date and
says that it is a correction. Anywhere else, the old wording is reported as restated.

If a claim and its pages are edited together, they still agree. So the claims are also compared with
their earlier versions in git, to find figures that changed with no correction at all.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

from cyclegate.checks.claims.claims_file import (
    Claim,
    Correction,
    find_claims_file,
    is_url,
    load_claims,
    read_claims,
)
from cyclegate.checks.claims.fetching import fetch
from cyclegate.checks.claims.lookup import (
    ClaimsResult,
    Unreadable,
    build_result,
    file_inside,
    file_text,
)
from cyclegate.checks.claims.page_text import Block, detect_markup, extract_blocks
from cyclegate.checks.claims.text_search import QUOTES, SearchableText, Span, contains_wording
from cyclegate.checks.tables import quoted
from cyclegate.config import limits
from cyclegate.errors import BadInput
from cyclegate.text import decode
from cyclegate.trust.verdicts import Finding

RULE = "published/1"
_QUOTED_CHARACTERS = 200
"""How many characters are quoted on each side of an old wording."""
_SEARCHED_CHARACTERS = 2000
"""How many characters on each side of an old wording are searched for its correction."""

_CORRECTION_WORD = re.compile(
    r"\b(correct(ion|ed)|errat(um|a)|corrigend|retract|withdraw|supersed|narrowed)", re.IGNORECASE
)
_SENTENCE_END = re.compile(rf"(?<=[.!?])[{QUOTES})]*\s+(?![a-z\d])")
_NUMBER = re.compile(r"(?<![\w.,:])[-\u2212]?\d+(?:[.,:]\d+)*")


class PageFinding(Finding, frozen=True, kw_only=True):
    claim: str
    line: int | None = None


class _OldWording(NamedTuple):
    wording: str
    status: str
    """What became of it, such as ``withdrawn`` or ``corrected on 2026-03-31``."""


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
    return judge(claims, pages, _earlier_claims(file, since))


def _read_page(root: Path, place: str) -> list[Block] | Unreadable:
    """Read a URL, or a file in the project, as blocks of text."""
    if is_url(place):
        page = fetch(place)
        if isinstance(page, Unreadable):
            return page
        return extract_blocks(page.text, detect_markup(place, page.media_type, page.text))
    path = file_inside(root, place)
    content = file_text(path) if path else Unreadable("it isn't a file of this project.")
    if isinstance(content, Unreadable):
        return content
    return extract_blocks(content, detect_markup(place, "", content))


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
            text = f"{name} can't be read: {blocks.cause}"
            findings.append(Finding(text=text, basis="unreadable", item=name, rule=RULE))
        else:
            stated = [claim for claim in claims if name in claim.stated_in]
            findings += islice(_page_findings(_Page(name, blocks), stated), limits.FINDINGS)
    if not pages:
        text = "No claim says where it is stated. List files or URLs under `stated_in`."
        findings.append(Finding(text=text, basis="nothing-checked", rule=RULE))
    return build_result(findings, claims=sum(bool(c.stated_in) for c in claims), pages=len(pages))


def _page_findings(page: _Page, claims: Sequence[Claim]) -> Iterator[Finding]:
    in_current_texts = bytearray(len(page.text))
    for claim in claims:
        if claim.current:
            for span in page.find(claim.text):
                _cover(in_current_texts, span)
    for claim in claims:
        wording = claim.figure or claim.text
        own = page.find(wording) if claim.current else []
        if claim.current and not any(map(page.shows, own)):
            text = f'{page.name} lacks the wording of {claim.id}. State it there: "{wording}"'
            yield PageFinding(
                text=text, basis="not-stated", item=page.name, claim=claim.id, rule=RULE
            )
        # An old "faster" inside the current "faster on Linux" isn't a restatement. An old figure
        # inside an old sentence is reported only once.
        covered = in_current_texts.copy()
        for span in own:
            _cover(covered, span)
        for old in _old_wordings(claim):
            for span in page.find(old.wording):
                if _cover(covered, span) and not _is_in_correction(page, span, claim.corrections):
                    yield _restatement(page, span, claim, old)


def _cover(covered: bytearray, span: Span) -> bool:
    """Set a span's bytes in a mask, and return whether any of them wasn't set before."""
    start, end = span
    is_new = 0 in covered[start:end]
    covered[start:end] = b"\1" * (end - start)
    return is_new


def _old_wordings(claim: Claim) -> list[_OldWording]:
    """Return a claim's old wordings, longest first, so that a figure isn't reported twice."""
    statuses = {
        wording: f"corrected on {correction.date}"
        for correction in claim.corrections
        for wording in (correction.old_text, correction.old_figure)
    }
    if not claim.current:
        statuses |= dict.fromkeys((claim.text, claim.figure), claim.status)
    wordings = sorted(filter(None, statuses), key=len, reverse=True)
    return [_OldWording(wording, statuses[wording]) for wording in wordings]


def _is_in_correction(page: _Page, span: Span, corrections: Sequence[Correction]) -> bool:
    """Return whether the old wording at this span is quoted as part of a dated correction."""
    index, start = page.locate(span[0])
    block, heading = page.blocks[index], page.headings[index]
    under_corrections = heading.heading and bool(_CORRECTION_WORD.match(heading.text))
    # "Correction, 31 March 2026" as a heading dates the block right under it.
    lead = f"{heading.text}: " if under_corrections and page.blocks[index - 1] is heading else ""
    before = lead + block.text[max(0, start - _SEARCHED_CHARACTERS) : start]
    after = block.text[start : start + _SEARCHED_CHARACTERS]
    sentences = _SENTENCE_END.split(before + "X")  # The X stands for the wording's first letter.
    in_quotes = before.endswith(tuple(QUOTES))
    passage = " ".join(sentences if in_quotes else sentences[-2:])[:-1]
    passage += _SENTENCE_END.split(after, maxsplit=1)[0]
    for correction in corrections:
        if not any(contains_wording(passage, day) for day in _date_spellings(correction)):
            continue
        if under_corrections or _CORRECTION_WORD.search(passage):
            return True
        if correction.note and contains_wording(before + after, correction.note):
            return True
    return False


def _date_spellings(correction: Correction) -> Iterator[str]:
    day = correction.date
    yield day.isoformat()
    for month in (f"{day:%B}", f"{day:%b}"):
        yield f"{day.day} {month} {day.year}"
        yield f"{month} {day.day}, {day.year}"


def _restatement(page: _Page, span: Span, claim: Claim, old: _OldWording) -> PageFinding:
    index, start = page.locate(span[0])
    block, end = page.blocks[index], start + span[1] - span[0]
    line = block.line + block.text.count("\n", 0, start)
    # The wording's first letter is included, to show whether a sentence ends just before it.
    lead = block.text[max(0, start - _QUOTED_CHARACTERS) : start + 1]
    before = _SENTENCE_END.split(lead)[-1][:-1]
    after = _SENTENCE_END.split(block.text[end : end + _QUOTED_CHARACTERS])[0]
    return PageFinding(
        text=f"{page.name}:{line} still says {quoted(old.wording)}, which was "
        f"{old.status} ({claim.id}). Reword it, or quote it in a dated correction.",
        sentence=" ".join((before + page.text[slice(*span)] + after).split()),
        basis="restated",
        item=page.name,
        claim=claim.id,
        line=line,
        rule=RULE,
    )


def _earlier_claims(file: Path, since: str | None) -> list[Claim]:
    """Return the claims in the file's committed versions. Outside a repository there are none.

    With ``since``, they are only the versions from that commit on.
    """
    folder = file.resolve().parent
    if since is None and not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return []
    from cyclegate.git import trees  # Git is slow to load, and only needed here.
    from cyclegate.git.repository import Repository

    try:
        repo = Repository.find(folder)
    except BadInput:  # That .git isn't a valid repository.
        if since is None:
            return []
        raise
    path = file.resolve().relative_to(repo.root.resolve()).as_posix()
    head, start = repo.head(), since and repo.resolve(f"{since}^{{commit}}")
    if since is not None and not start:
        raise BadInput(f"--since {since} isn't a commit of this repository. Name one.")
    if head is None:
        return []
    span = f"{start}..{head}" if start else head
    commits = repo.git.line("rev-list", "--first-parent", span, "--", path).split()
    claims: list[Claim] = []
    for commit in filter(None, [*commits, start]):
        with suppress(BadInput):  # A version that isn't valid made no claims.
            claims += read_claims(decode(trees.read(repo.git, commit, path) or b"", path), path)
    return claims


def silent_changes(earlier: Sequence[Claim], claims: Sequence[Claim]) -> Iterator[tuple[str, str]]:
    """Yield an id and a message for each published figure that no claim keeps or corrects."""
    by_id = {claim.id: claim for claim in claims}
    published = {
        (old.id, old.figure or old.text): old for old in earlier if old.current and old.stated_in
    }
    for (name, wording), old in published.items():
        new = by_id.get(name)
        # A claim whose id is gone may have been renamed.
        successors = [new] if new else claims
        if any(_accounts_for(each, old) for each in successors):
            continue
        if new:
            fix = (
                "has changed with no correction. Add one to `corrections`, with its `date` and the "
                "`old_text`"
            )
        else:
            fix = "is gone. Restore it as `withdrawn`, with a dated correction"
        yield name, f"{name} was published as {quoted(wording)}, and {fix}."


def _accounts_for(new: Claim, old: Claim) -> bool:
    """Return whether a claim still states an old claim's figure, or quotes it in a correction."""
    numbers = set(_NUMBER.findall(old.figure or old.text))

    def has_figure(text: str, figure: str | None) -> bool:
        has_numbers = numbers <= set(_NUMBER.findall(figure if figure and old.figure else text))
        return has_numbers and (not old.figure or contains_wording(text, old.figure))

    return has_figure(new.text, new.figure) or any(
        has_figure(f"{each.old_text} {each.old_figure or ''}", None) for each in new.corrections
    )

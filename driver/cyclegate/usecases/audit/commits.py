"""Holding a commit against the logs that its trailers name."""

from collections.abc import Sequence

from cyclegate.core import messages
from cyclegate.core.text import listed, one_line
from cyclegate.core.trailers import Citation, citations
from cyclegate.effects.git import history
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.history import Commit
from cyclegate.usecases.audit.copies import carried
from cyclegate.usecases.audit.logs import Book, Carrier, Landing
from cyclegate.usecases.audit.remarks import Fault, Wrong


def original(commit: Commit, landing: Landing) -> Carrier:
    """The log names this very commit. That doesn't yet make it the one that was verified."""
    cited = citations(commit.message)
    anchor = cited[-1].anchor if cited else ""
    if commit.tree != landing.draft.tree:
        cause = "its tree isn't the one that was verified"
    elif commit.parents != (landing.draft.base,):
        cause = "its parent isn't the base that it was verified on"
    elif commit.message != messages.with_trailers(landing.body, landing.cycle, anchor):
        cause = "its message isn't the one that was registered"
    else:
        _cited(commit, Citation(landing.cycle, anchor), [landing.book])
        return Carrier(commit, landing, landing.draft.base, commit.tree)
    message = f"{commit.oid[:12]} isn't what was approved for {landing.cycle}: {cause}."
    raise Wrong(Fault.ALTERED_COMMIT, message, commit.oid, landing.cycle)


def copies(git: Git, commit: Commit, books: Sequence[Book]) -> list[Carrier]:
    """No log names this commit, so its trailers are true only of a squash or a rebase."""
    cited = citations(commit.message)
    if not cited or is_plain_merge(git, commit):  # A merge may quote what it brings in.
        return []
    landings: list[Landing] = []
    for citation in reversed(cited):
        if not any(citation in citations(landing.body) for landing in landings):
            landings.append(_cited(commit, citation, books))
    if found := carried(git, commit, landings):
        return found
    names, short = [landing.cycle for landing in landings], commit.oid[:12]
    message = (
        f"{short} has the trailers of {listed(names)}, but not the change that was approved: it "
        f"was amended, or the trailers were copied. See `git show {short}`."
    )
    raise Wrong(Fault.ALTERED_COMMIT, message, commit.oid, names[0])


def is_plain_merge(git: Git, commit: Commit) -> bool:
    """Whether it adds nothing to what its parents hold."""
    return len(commit.parents) == 2 and history.merged(git, *commit.parents) == commit.tree


def _cited(commit: Commit, citation: Citation, books: Sequence[Book]) -> Landing:
    cycle_id, anchor = citation
    anchored = [book for book in books if anchor in book.places]
    for book in anchored:
        landing = book.landings.get(cycle_id)
        if landing and book.places[anchor] in landing.anchors:
            return landing
    code, cause = _why_not(citation, anchored)
    raise Wrong(code, f"{commit.oid[:12]} {cause}", commit.oid, one_line(cycle_id) or None)


def _why_not(citation: Citation, anchored: Sequence[Book]) -> tuple[Fault, str]:
    name = one_line(citation.cycle)
    if not citation.cycle or not citation.anchor:
        return Fault.FORGED_TRAILER, "has a forged trailer: the driver always writes both."
    if not anchored:
        return Fault.UNANCHORED, (
            f"isn't anchored: no log here has the event {one_line(citation.anchor[:12])} that it "
            f"names for {name}. The trailer is forged, or the log was rewritten, cut short or "
            "not pushed."
        )
    book = anchored[0]
    status = book.ledger.get(citation.cycle)
    if status is None:
        return Fault.FORGED_TRAILER, f"has a forged trailer: the log has no cycle {name}."
    if status.approval and not status.intended and book.places[citation.anchor] >= status.seq:
        return Fault.TRUNCATED_LOG, (
            f"is on the branch, but the log ends before {name} lands: it was cut short, or not "
            "pushed in full."
        )
    return Fault.UNAPPROVED, (
        f"wasn't approved: its trailer names a place in the log where {name} had no approval to "
        f"land. A draft was merged by hand, or the trailer is forged. See `cyclegate log {name}`."
    )

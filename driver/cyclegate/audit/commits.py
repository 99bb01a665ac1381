"""The other direction: what a log says has landed must be on its branch.

Telling a squash or a rebase from an altered commit.

A clone seldom has the commits that were squashed, so the test runs backwards: the copy's change,
carried onto the base that the log names, must give the tree that the log names.

Holding a commit against the logs that its trailers name.

``--require``: every commit of a range came through a cycle.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from cyclegate.audit.logs import (
    AuditError,
    Fault,
    Landing,
    MatchedCommit,
    Note,
    Remark,
    VerifiedLog,
)
from cyclegate.errors import BadInput
from cyclegate.git import diffs, history, trees
from cyclegate.git.command import Git
from cyclegate.git.history import Commit, Tip
from cyclegate.text import listed, one_line, well_formed
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid
from cyclegate.trust.trailers import Citation, citations

Stack = list[Landing]
"""Landings that each stand on the one before."""


def carried(git: Git, commit: Commit, landings: Sequence[Landing]) -> list[MatchedCommit]:
    """Empty, unless the commit makes the changes of these landings and no other."""
    if not commit.parents or (parent := trees.tree_of(git, commit.parents[0])) == commit.tree:
        return []
    stacks = _stacks(landings)
    return _backwards(git, commit, parent, stacks) or _forwards(git, commit, parent, stacks)


def untrailed(git: Git, landing: Landing, tips: Sequence[Oid]) -> list[MatchedCommit]:
    """Copies whose trailers are gone, as where a squash kept only the pull request's title."""
    if not landing.paths or history.look_up(git, [landing.draft.base]) == [None]:
        return []
    since = ("--no-merges", "--full-history", *tips, f"^{landing.draft.base}")
    # Few other commits touch the cycle's own record, if it has one.
    rarest = max(landing.paths, key=lambda path: f"/{landing.cycle}/" in path)
    candidates = history.commits(git, *since, paths=[rarest])
    return [each for commit in candidates for each in carried(git, commit, [landing])]


def _stacks(landings: Sequence[Landing]) -> list[Stack]:
    by_top: dict[Oid, Stack] = {}
    for landing in sorted(landings, key=lambda each: each.anchors.stop):
        by_top[landing.commit] = [*by_top.pop(landing.draft.base, []), landing]
    return list(by_top.values())


def _backwards(
    git: Git, commit: Commit, parent: Oid, stacks: Sequence[Stack]
) -> list[MatchedCommit]:
    """The change must fall, path by path, into one part for each stack."""
    left = {well_formed(change.path): change for change in trees.changes(git, parent, commit.tree)}
    found = []
    for stack in stacks:
        paths = {path for landing in stack for path in landing.paths}
        part = [left.pop(path) for path in paths if path in left]
        is_whole = len(stacks) == 1 and not left
        tree = commit.tree if is_whole else trees.edit(git, parent, {c.path: c.new for c in part})
        found.append(_part(git, commit, parent, tree, stack))
    return [each for part in found for each in part] if all(found) and not left else []


def _part(git: Git, commit: Commit, old: Oid, new: Oid, stack: Stack) -> list[MatchedCommit]:
    top, change = stack[-1], diffs.fingerprint(git, old, new, context=0)
    [base] = history.look_up(git, [f"{stack[0].draft.base}^{{tree}}"])
    tree, conflicts = trees.merge(git, old, new, onto=base) if base else ("", [])
    if base is None or conflicts:
        # The lines must do, as where somebody had to order two additions to a changelog.
        same_lines = len(stack) == 1 and change == top.draft.change
        return [MatchedCommit(commit, top, old, new)] if same_lines else []
    # Carrying alone would miss a copy that also undoes what came after the base.
    if tree != top.draft.tree or change != diffs.fingerprint(git, base, tree, context=0):
        return []
    _rebuild_between(git, base, stack)
    return _as_verified(commit, base, stack)


def _rebuild_between(git: Git, tree: Oid, stack: Stack) -> None:
    """Write the trees below the top, which come out right where no two cycles share a file."""
    for landing in stack[:-1]:
        entries = trees.entries(git, stack[-1].draft.tree, landing.paths)
        tree = trees.edit(git, tree, {path: entries.get(path) for path in landing.paths})


def _forwards(git: Git, commit: Commit, tree: Oid, stacks: Sequence[Stack]) -> list[MatchedCommit]:
    """Where the clone has the originals, this sees through shared and renamed files."""
    found = []
    for stack in stacks:
        old, new = history.look_up(git, [f"{stack[0].draft.base}^{{tree}}", stack[-1].draft.tree])
        if old is None or new is None:
            return []
        before = tree
        tree, conflicts = trees.merge(git, old, new, onto=tree)
        if conflicts or tree == before:
            return []
        found += _as_verified(commit, old, stack)
    return found if tree == commit.tree else []


def _as_verified(commit: Commit, base: Oid, stack: Stack) -> list[MatchedCommit]:
    bases = [base, *(landing.draft.tree for landing in stack)]
    return [MatchedCommit(commit, each, bases[n], each.draft.tree) for n, each in enumerate(stack)]


def original(commit: Commit, landing: Landing) -> MatchedCommit:
    """The log names this very commit. That doesn't yet make it the one that was verified."""
    cited = citations(commit.message)
    anchor = cited[-1].anchor if cited else ""
    if commit.tree != landing.draft.tree:
        cause = "its tree isn't the one that was verified"
    elif commit.parents != (landing.draft.base,):
        cause = "its parent isn't the base that it was verified on"
    elif commit.message != trailers.with_trailers(landing.body, landing.cycle, anchor):
        cause = "its message isn't the one that was registered"
    else:
        _cited(commit, Citation(landing.cycle, anchor), [landing.book])
        return MatchedCommit(commit, landing, landing.draft.base, commit.tree)
    message = f"{commit.oid[:12]} isn't what was approved for {landing.cycle}: {cause}."
    raise AuditError(Fault.ALTERED_COMMIT, message, commit.oid, landing.cycle)


def copies(git: Git, commit: Commit, books: Sequence[VerifiedLog]) -> list[MatchedCommit]:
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
    raise AuditError(Fault.ALTERED_COMMIT, message, commit.oid, names[0])


def is_plain_merge(git: Git, commit: Commit) -> bool:
    """Whether it adds nothing to what its parents hold."""
    return len(commit.parents) == 2 and history.merged(git, *commit.parents) == commit.tree


def _cited(commit: Commit, citation: Citation, books: Sequence[VerifiedLog]) -> Landing:
    cycle_id, anchor = citation
    anchored = [book for book in books if anchor in book.places]
    for book in anchored:
        landing = book.landings.get(cycle_id)
        if landing and book.places[anchor] in landing.anchors:
            return landing
    code, cause = _why_not(citation, anchored)
    raise AuditError(code, f"{commit.oid[:12]} {cause}", commit.oid, one_line(cycle_id) or None)


def _why_not(citation: Citation, anchored: Sequence[VerifiedLog]) -> tuple[Fault, str]:
    name = one_line(citation.cycle)
    if not citation.cycle or not citation.anchor:
        return Fault.FORGED_TRAILER, "has a forged trailer: one of the two is missing."
    if not anchored:
        return Fault.UNANCHORED, (
            f"cites the log event {one_line(citation.anchor[:12])} for {name}, but no log here "
            "has that event. The trailer is forged, or the log was rewritten, truncated or "
            "not pushed."
        )
    book = anchored[0]
    status = book.ledger.get(citation.cycle)
    if status is None:
        return Fault.FORGED_TRAILER, f"has a forged trailer: the log has no cycle {name}."
    if status.approval and not status.intended and book.places[citation.anchor] >= status.seq:
        return Fault.TRUNCATED_LOG, (
            f"is on the branch, but the log ends before {name} lands: it was truncated, or not "
            "pushed in full."
        )
    return Fault.UNAPPROVED, (
        f"wasn't approved: its trailer names a place in the log where {name} had no approval to "
        f"land. A draft was merged by hand, or the trailer is forged. See `cyclegate log {name}`."
    )


class Range(NamedTuple):
    tips: list[Oid]
    excluded: list[Oid]
    commits: list[Commit]


def read(git: Git, text: str) -> Range:
    answer = git.attempt("rev-parse", "--revs-only", "--end-of-options", text, "--")
    ends = answer.stdout.decode(errors="replace").split()
    is_plain = not answer.status and all(re.fullmatch(r"\^?[0-9a-f]+", end) for end in ends)
    peeled = history.look_up(git, [f"{end.lstrip('^')}^{{commit}}" for end in ends])
    if not is_plain or None in peeled or all(end.startswith("^") for end in ends):
        raise BadInput(
            f"--require: {text!r} names no commits in this clone. "
            "Give a range such as origin/main..HEAD, and fetch both of its ends."
        )
    tips = [end for end in ends if not end.startswith("^")]
    excluded = [end[1:] for end in ends if end.startswith("^")]
    return Range(tips, excluded, list(history.commits(git, *ends)))


def strays(git: Git, span: Range, accounted: Collection[Oid]) -> Iterator[Remark]:
    for commit in span.commits:
        if commit.oid in accounted or is_plain_merge(git, commit):
            continue
        subject = one_line(commit.message.partition("\n")[0])
        message = f"{commit.oid[:12]} ({subject}) didn't come through a cycle"
        if len(commit.parents) > 1:
            message += ": it is a merge, but not a clean automatic merge of two parents"
        yield Remark(Fault.NO_CYCLE, f"{message}.", commit.oid)


def losses(
    git: Git,
    book: VerifiedLog,
    branches: Mapping[str, Sequence[Tip]],
    carriers: Mapping[Oid, Sequence[MatchedCommit]],
) -> Iterator[Remark]:
    by_branch = defaultdict(list)
    for landing in book.landings.values():
        if landing.cycle in book.ledger.finished:
            by_branch[landing.branch].append(landing)
    for branch, landings in by_branch.items():
        tips = branches.get(branch, [])
        held = [
            each.commit.oid for landing in landings for each in carriers.get(landing.commit, ())
        ]
        elsewhere = history.outside(git, held, [tip.commit for tip in tips]) if tips else set()
        for landing in landings:
            here = [c for c in carriers.get(landing.commit, ()) if c.commit.oid not in elsewhere]
            if not here:
                yield _missing(landing, has_branch=bool(tips))
            elif tips and not landing.approval.branch and all(map(_is_reworded, here)):
                commit = here[0].commit.oid
                message = (
                    f"{commit[:12]} has replaced {landing.commit[:12]} on {branch}, and "
                    f"its message isn't the one approved for {landing.cycle}: it was amended."
                )
                yield Remark(Fault.ALTERED_COMMIT, message, commit, landing.cycle)


def _missing(landing: Landing, *, has_branch: bool) -> Remark:
    landed = f"{landing.cycle} landed as {landing.commit[:12]}"
    code: Fault | Note
    if landing.approval.branch:
        code = Note.NOT_MERGED
        message = f"{landed} on {landing.approval.branch}, and isn't merged into {landing.branch}."
    elif has_branch:
        code = Fault.LOST_LANDING
        message = (
            f"{landed}, and {landing.branch} doesn't have it: the branch was reset or rewritten, "
            f"or wasn't pushed with the log. See `git reflog {landing.branch}`."
        )
    else:
        code = Note.UNCHECKED
        message = f"{landed} on {landing.branch}, which isn't in this clone. Fetch it to check it."
    return Remark(code, message, landing.commit, landing.cycle)


def _is_reworded(carrier: MatchedCommit) -> bool:
    """A squash or a rebase may add to the message. With nothing squashed or moved, nothing may."""
    if carrier.is_original:
        return False
    commit, landing = carrier.commit, carrier.landing
    cited = citations(commit.message)
    if (commit.tree, commit.parents) == (landing.draft.tree, (landing.draft.base,)):
        return not cited or commit.message != trailers.with_trailers(landing.body, *cited[-1])
    return not all(line.strip() in commit.message for line in landing.body.splitlines())

"""Checks commits against the logs, in both directions.

A commit with cyclegate's trailers must be one that a log landed, or a copy of one. A landing in a
log must still be on its branch. With ``--require``, every commit in a range must also have come
through a cycle.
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
from cyclegate.engine import matching
from cyclegate.errors import BadInput
from cyclegate.git import history
from cyclegate.git.command import Git
from cyclegate.git.history import Commit, Tip
from cyclegate.text import listed, one_line
from cyclegate.trust import trailers
from cyclegate.trust.changes import Oid
from cyclegate.trust.trailers import Citation, citations


class Range(NamedTuple):
    """The commits that ``--require`` names, with the two ends of the range."""

    tips: list[Oid]
    excluded: list[Oid]
    commits: list[Commit]


def check_original(commit: Commit, landing: Landing) -> MatchedCommit:
    """Check that a commit which the log names is the one that was verified, or raise AuditError."""
    cited = citations(commit.message)
    anchor = cited[-1].anchor if cited else ""
    if commit.tree != landing.draft.tree:
        cause = "its tree isn't the one that was verified"
    elif commit.parents != (landing.draft.base,):
        cause = "its parent isn't the base that it was verified on"
    elif not landing.has_message(commit, Citation(landing.cycle, anchor)):
        cause = "its message isn't the one that was approved"
    else:
        _cited_landing(commit, Citation(landing.cycle, anchor), [landing.log])
        return MatchedCommit(commit, landing, landing.draft.base, commit.tree)
    message = f"{commit.oid[:12]} isn't what was approved for {landing.cycle}: {cause}."
    raise AuditError(Fault.ALTERED_COMMIT, message, commit.oid, landing.cycle)


def check_copy(git: Git, commit: Commit, logs: Sequence[VerifiedLog]) -> list[MatchedCommit]:
    """Match a commit that no log names to the landings that its trailers cite.

    Raises AuditError unless it is a squash or a rebase of exactly those.
    """
    cited = citations(commit.message)
    if not cited or is_plain_merge(git, commit):  # A merge may quote what it brings in.
        return []
    cited = trailers.unquoted(cited, lambda each: _cited_landing(commit, each, logs).message.body)
    landings = [_cited_landing(commit, citation, logs) for citation in reversed(cited)]
    for steps in _upper_parts(landings):
        if found := _match_changes(git, commit, steps):
            return found
    names, short = [landing.cycle for landing in landings], commit.oid[:12]
    message = (
        f"{short} has the trailers of {listed(names)}, but not the change that was approved: it "
        f"was amended, or the trailers were copied. See `git show {short}`."
    )
    raise AuditError(Fault.ALTERED_COMMIT, message, commit.oid, names[0])


def _upper_parts(landings: Sequence[Landing]) -> list[Sequence[Landing]]:
    """Return the parts of these landings that a squash of them may make, the shortest first.

    The squash of a step quotes the steps under it too, even if they were squashed before it.
    """
    steps: Sequence[Landing] = sorted(landings, key=lambda landing: landing.anchors.stop)
    parts = [steps]
    while len(steps) > 1 and steps[1].status.registration.on == steps[0].cycle:
        steps = steps[1:]
        parts.insert(0, steps)
    return parts


def find_without_trailers(git: Git, landing: Landing, tips: Sequence[Oid]) -> list[MatchedCommit]:
    """Find copies that lost their trailers, as when a squash keeps only a pull request's title."""
    if not landing.paths or not history.has_all(git, [landing.draft.base]):
        return []
    since = ("--no-merges", "--full-history", *tips, f"^{landing.draft.base}")
    # Few other commits touch the cycle's own record, if it has one.
    rarest = max(landing.paths, key=lambda path: f"/{landing.cycle}/" in path)
    found = []
    for commit in history.commits(git, *since, paths=[rarest]):
        found += _match_changes(git, commit, [landing])
    pull = landing.status.landing.pull
    if not found and pull and pull.state == "merged":  # The target may have renamed that file.
        for commit in history.commits(git, *since):
            found += _match_changes(git, commit, [landing])
    # If the cycle was retried after a revert, a copy on top of that is the later landing's.
    for later in landing.log.by_cycle[landing.cycle].values():
        if later.anchors.stop > landing.anchors.stop and history.has_all(git, [later.draft.base]):
            after = history.outside(git, [each.commit.oid for each in found], [later.draft.base])
            found = [each for each in found if each.commit.oid not in after]
    return found


def _match_changes(git: Git, commit: Commit, landings: Sequence[Landing]) -> list[MatchedCommit]:
    """Match a commit to these landings. Returns nothing unless it makes just their changes."""
    by_commit = {landing.commit: landing for landing in landings}
    in_order = sorted(landings, key=lambda landing: landing.anchors.stop)
    matches = matching.match_exactly(git, commit, [landing.change for landing in in_order])
    return [
        MatchedCommit(commit, by_commit[match.landed.commit], match.old, match.new, match.in_place)
        for match in matches
    ]


def is_plain_merge(git: Git, commit: Commit) -> bool:
    """Whether a commit is a merge that adds nothing to what its parents contain."""
    return len(commit.parents) == 2 and history.merged(git, *commit.parents) == commit.tree


def _cited_landing(commit: Commit, citation: Citation, logs: Sequence[VerifiedLog]) -> Landing:
    """Return the landing that a trailer refers to. Raises AuditError if there is none."""
    cycle_id, anchor = citation
    anchored = [log for log in logs if anchor in log.event_numbers]
    for log in anchored:
        for landing in log.by_cycle.get(cycle_id, {}).values():
            if log.event_numbers[anchor] in landing.anchors:
                return landing
    code, cause = _explain_bad_citation(citation, anchored)
    raise AuditError(code, f"{commit.oid[:12]} {cause}", commit.oid, one_line(cycle_id) or None)


def _explain_bad_citation(citation: Citation, anchored: Sequence[VerifiedLog]) -> tuple[Fault, str]:
    name = one_line(citation.cycle)
    if not citation.cycle or not citation.anchor:
        return Fault.FORGED_TRAILER, "has a forged trailer: one of the two is missing."
    if not anchored:
        return Fault.UNANCHORED, (
            f"cites the log event {one_line(citation.anchor[:12])} for {name}, but no log here "
            "has that event. The trailer is forged, or the log was rewritten, truncated or "
            "not pushed."
        )
    log = anchored[0]
    status = log.ledger.get(citation.cycle)
    if status is None:
        return Fault.FORGED_TRAILER, f"has a forged trailer: the log has no cycle {name}."
    if (
        status.approval
        and not status.landing.intended
        and log.event_numbers[citation.anchor] >= status.seq
    ):
        return Fault.TRUNCATED_LOG, (
            f"is on the branch, but the log ends before {name} lands: it was truncated, or not "
            "pushed in full."
        )
    return Fault.UNAPPROVED, (
        f"wasn't approved: its trailer names a point in the log where {name} had no approval to "
        f"land. A draft was merged by hand, or the trailer is forged. See `cyclegate log {name}`."
    )


def read_range(git: Git, text: str) -> Range:
    """Resolve the argument of ``--require``. Raises BadInput if it names no commits."""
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


def find_unaccounted(git: Git, span: Range, accounted: Collection[Oid]) -> Iterator[Remark]:
    """Yield a fault for each commit in the range that no cycle accounts for."""
    for commit in span.commits:
        if commit.oid in accounted or is_plain_merge(git, commit):
            continue
        subject = one_line(commit.message.partition("\n")[0])
        message = f"{commit.oid[:12]} ({subject}) didn't come through a cycle"
        if len(commit.parents) > 1:
            message += ": it is a merge, but not a clean automatic merge of two parents"
        yield Remark(Fault.NO_CYCLE, f"{message}.", commit.oid)


def find_lost_landings(
    git: Git,
    log: VerifiedLog,
    branches: Mapping[str, Sequence[Tip]],
    matches: Mapping[Oid, Sequence[MatchedCommit]],
) -> Iterator[Remark]:
    """Yield a remark for each landing that is missing from its branch, or was amended there."""
    by_branch = defaultdict(list)
    for landing in log.landings:
        if landing.cycle in log.ledger.finished:
            by_branch[landing.branch].append(landing)
    for branch, landings in by_branch.items():
        tips = branches.get(branch, [])
        oids = [each.commit.oid for landing in landings for each in matches.get(landing.commit, ())]
        elsewhere = history.outside(git, oids, [tip.commit for tip in tips]) if tips else set()
        for landing in landings:
            here = [c for c in matches.get(landing.commit, ()) if c.commit.oid not in elsewhere]
            if not here:
                yield _missing_landing(landing, has_branch=bool(tips))
            elif tips and not landing.approval.branch and all(map(_is_reworded, here)):
                commit = here[0].commit.oid
                message = (
                    f"{commit[:12]} has replaced {landing.commit[:12]} on {branch}, and "
                    f"its message isn't the one approved for {landing.cycle}: it was amended."
                )
                yield Remark(Fault.ALTERED_COMMIT, message, commit, landing.cycle)


def _missing_landing(landing: Landing, *, has_branch: bool) -> Remark:
    landed = f"{landing.cycle} landed as {landing.commit[:12]}"
    code: Fault | Note
    if landing.approval.branch:
        code = Note.NOT_MERGED
        message = (
            f"{landing.cycle} is approved, as {landing.commit[:12]} on {landing.approval.branch}, "
            f"and isn't merged into {landing.branch}."
        )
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


def _is_reworded(match: MatchedCommit) -> bool:
    """Whether a copy's message was altered. Only a real squash or rebase may add to it."""
    if match.is_original:
        return False
    commit, landing = match.commit, match.landing
    cited = citations(commit.message)
    if (commit.tree, commit.parents) == (landing.draft.tree, (landing.draft.base,)):
        return not cited or not landing.has_message(commit, cited[-1])
    body = landing.message.body
    return not any(
        all(line.strip() in commit.message for line in text.splitlines())
        for text in (body, trailers.escaped(body))
    )

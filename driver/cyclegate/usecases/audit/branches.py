"""The other direction: what a log says has landed must be on its branch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cyclegate.core import messages
from cyclegate.core.changes import Oid
from cyclegate.core.trailers import citations
from cyclegate.effects.git import history
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.history import Tip
from cyclegate.usecases.audit.logs import Book, Carrier, Landing
from cyclegate.usecases.audit.remarks import Fault, Note, Remark


def losses(
    git: Git,
    book: Book,
    branches: Mapping[str, Sequence[Tip]],
    carriers: Mapping[Oid, Sequence[Carrier]],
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
                    f"{commit[:12]} has taken the place of {landing.commit[:12]} on {branch}, and "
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


def _is_reworded(carrier: Carrier) -> bool:
    """A squash or a rebase may add to the message. With nothing squashed or moved, nothing may."""
    if carrier.is_original:
        return False
    commit, landing = carrier.commit, carrier.landing
    cited = citations(commit.message)
    if (commit.tree, commit.parents) == (landing.draft.tree, (landing.draft.base,)):
        return not cited or commit.message != messages.with_trailers(landing.body, *cited[-1])
    return not all(line.strip() in commit.message for line in landing.body.splitlines())

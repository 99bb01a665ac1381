"""Holding approvals against the keys that the policy listed at the time."""

import functools
from collections.abc import Iterator, Sequence

from cyclegate.core.changes import Oid
from cyclegate.core.errors import BadInput
from cyclegate.core.layout import LAYOUTS
from cyclegate.core.signatures import Key
from cyclegate.effects.git import history, trees
from cyclegate.effects.git.command import Git
from cyclegate.usecases.audit.logs import Carrier
from cyclegate.usecases.audit.remarks import Fault, Wrong
from cyclegate.usecases.owner import signatures
from cyclegate.usecases.project import Project, parse_policy


def policies(git: Git, commits: Sequence[Oid]) -> Iterator[Oid | None]:
    """The blob of each commit's policy."""
    names = [f"{commit}:{layout.policy}" for commit in commits for layout in LAYOUTS]
    blobs = history.look_up(git, names)
    for start in range(0, len(blobs), len(LAYOUTS)):
        yield next(filter(None, blobs[start : start + len(LAYOUTS)]), None)


def signer(git: Git, carrier: Carrier, policy: Oid | None) -> Key | None:
    """None where that policy asks for no signature. Raises Wrong if it isn't satisfied."""
    commit, landing = carrier.commit, carrier.landing
    try:
        keys = _keys(git, policy) if policy else ()
    except BadInput as error:
        cause = f"its keys are unknown. {error.message.rstrip('.')}"
    else:
        if not keys:
            return None
        if key := signatures.signer(landing.cycle, landing.approval, keys):
            return key
        cause = signatures.flaw(landing.approval)
    message = f"{commit.oid[:12]} has no valid approval for {landing.cycle}: {cause}."
    raise Wrong(Fault.BAD_SIGNATURE, message, commit.oid, landing.cycle)


def covers(project: Project, git: Git, carrier: Carrier) -> bool:
    """Whether the signed digest is this change's. Raises Wrong if it surely isn't."""
    from cyclegate.usecases.audit.content import has_digest

    commit, cycle_id = carrier.commit.oid, carrier.landing.cycle
    if (answer := has_digest(project, git, carrier)) is False:
        message = (
            f"{commit[:12]} isn't the change that was signed for {cycle_id}: it has another "
            "digest, whatever the log says. The log was rewritten."
        )
        raise Wrong(Fault.BAD_SIGNATURE, message, commit, cycle_id)
    return bool(answer)


@functools.lru_cache(maxsize=64)
def _keys(git: Git, policy: Oid) -> tuple[Key, ...]:
    [data] = trees.read_blobs(git, [policy])
    return signatures.keys(parse_policy(data, f"The policy {policy[:12]}"))

"""Checks signed approvals: that the policy listed the signer, who signed this exact change.

The owner signs a digest, and only the log says which tree has that digest. Whoever can rewrite the
log could put a real signature beside another tree. So the work is recovered from the landed change,
the records are applied to it again, and the digest is recomputed by the driver's own code.
"""

import functools
import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from cyclegate.audit.logs import AuditError, Fault, Landing, MatchedCommit, Remark
from cyclegate.config.cycle import Cycle, Record
from cyclegate.config.layout import LAYOUTS
from cyclegate.config.patterns import matches_any
from cyclegate.config.ssh_keys import Key
from cyclegate.engine import records, signatures
from cyclegate.engine.digests import Content
from cyclegate.engine.project import Project, parse_policy
from cyclegate.engine.terms import Terms
from cyclegate.errors import BadInput
from cyclegate.git import history, trees
from cyclegate.git.command import Git
from cyclegate.lifecycle import events as ev
from cyclegate.text import unix_lines
from cyclegate.trust import requests
from cyclegate.trust.changes import FILE, LFS_POINTER, Change, Entry, Oid
from cyclegate.trust.digests import Addition
from cyclegate.trust.reasons import Refusal
from cyclegate.trust.rulings import Ruling, parse_rulings

_MAX_CANDIDATES = 64


def has_digest(project: Project, git: Git, matched: MatchedCommit) -> bool | None:
    """Whether the change is the one that the approval names. None if this clone can't tell."""
    commit, landing, old, new, _ = matched
    old_tree, new_tree = history.look_up(git, [f"{old}^{{tree}}", new])
    if old_tree is None or new_tree is None or lacks_policy(git, landing):
        return None
    status = landing.status
    frozen = {file.path: file.entry for file in status.registration.files}
    start = trees.edit(git, old_tree, frozen) if frozen else old_tree
    # The old tree may exist only in the audit's scratch store, so the policy is read elsewhere.
    project = project.under(landing.policy or commit.parents[0])
    terms = Terms(project, git, status.id, status.definition, old_tree, start)
    additions = status.evidence.additions
    works = _candidate_works(terms, additions, new)
    try:
        for tree in itertools.islice(works, _MAX_CANDIDATES):
            work = ev.Work(start, tree)
            content = Content(terms, work, additions, landing.message, landing.draft.union)
            if content.digest() == landing.approval.digest:
                return _is_declared(content, status.decision.rulings, new)
    except (Refusal, BadInput):
        return False
    is_overwritten = any(record.append is None for record in _shared_records(terms.cycle))
    # The digest covers the lines around each edit, and in a copy those may differ.
    return None if is_overwritten or new != landing.draft.tree or next(works, None) else False


def lacks_policy(git: Git, landing: Landing) -> bool:
    """Whether the cycle was judged by a policy on a branch that this clone doesn't have."""
    return landing.policy is not None and history.look_up(git, [landing.policy]) == [None]


def _shared_records(cycle: Cycle) -> list[Record]:
    """Return the records whose files the work was also allowed to write."""
    return [each for each in cycle.records if matches_any(cycle.allow, each.path)]


def _candidate_works(terms: Terms, additions: Sequence[Addition], landed: Oid) -> Iterator[Oid]:
    """Yield candidates for the work's tree: the landed tree without what the driver wrote."""
    git, start = terms.git, terms.start
    paths = [addition.path for addition in additions]
    # Until log format 3, a policy that didn't say otherwise had these two files committed.
    if terms.policy.records.commit or "commit" not in terms.policy.records.model_fields_set:
        paths += [terms.definition.registration.file.path, terms.layout.record(terms.id)]
    before = trees.entries(git, start, paths)
    tree = trees.edit(git, landed, {path: before.get(path) for path in paths})
    yield tree
    after = trees.entries(git, landed, [record.path for record in _shared_records(terms.cycle)])
    choices = [[before.get(path), *_before_append(terms, path, after[path])] for path in after]
    for entries in itertools.islice(itertools.product(*choices), 1, None):
        yield trees.edit(git, tree, dict(zip(after, entries, strict=True)))


def _before_append(terms: Terms, path: str, entry: Entry) -> Iterator[Entry]:
    """Yield what a file may have been before an append, which adapts to its line endings."""
    added = "".join(each.append or "" for each in terms.cycle.records if each.path == path)
    [data] = trees.read_blobs(terms.git, [entry.oid])
    endings = (added, f"\n{added}")
    crlf = (unix_lines(ending).replace("\n", "\r\n") for ending in endings)
    for ending in dict.fromkeys([*endings, *crlf]):
        if data.endswith(ending.encode()):
            blob = trees.write_blob(terms.git, data.removesuffix(ending.encode()))
            yield Entry(entry.mode, blob)


def _is_declared(content: Content, rulings: Sequence[Ruling], landed: Oid) -> bool | None:
    """Whether the digest covers every difference between the work and the landed tree."""
    terms = content.terms
    # An audit runs no commands, so the output of a `run` record is compared by its digest.
    printed = {each.path: each.digest for each in content.additions if each.kind == "run"}
    repeatable = [record for record in terms.cycle.records if record.run is None]
    tree, additions = records.apply(repeatable, terms.workspaces(), terms.git, content.work.tree)
    if added_rulings := records.rulings_addition(terms.layout, rulings):
        additions += (added_rulings,)
    if additions != tuple(each for each in content.additions if each.kind != "run"):
        return False
    changes = trees.changes(terms.git, tree, landed)
    covered = [_is_covered(content, change, printed, rulings) for change in changes]
    if False in covered:
        return False
    return None if None in covered else True


def _is_covered(
    content: Content, change: Change, printed: Mapping[str, str], rulings: Sequence[Ruling]
) -> bool | None:
    """Whether the digest covers a file that applying the records again didn't reproduce."""
    terms, (path, was, entry) = content.terms, change
    file = terms.definition.registration.file
    if path == file.path:
        return entry == file.entry
    if entry is None or entry.mode != (was.mode if was else FILE):
        return False
    if path == terms.layout.record(terms.id):
        return True  # It describes one run, so a digest that survives a replay can't cover it.
    [data] = trees.read_blobs(terms.git, [entry.oid])
    if rulings and path == terms.layout.adjudications:
        old = trees.read(terms.git, content.work.tree, path)
        return _by_key(parse_rulings(data, path)) == _by_key([*parse_rulings(old, path), *rulings])
    if hashlib.sha256(data).hexdigest() == printed.get(path):
        return True
    return None if data.startswith(LFS_POINTER.encode()) else False


def _by_key(rulings: Sequence[Ruling]) -> dict[str, str]:
    return {each.key: each.ruling for each in rulings}


def policy_blobs(git: Git, commits: Sequence[Oid]) -> Iterator[Oid | None]:
    """Yield the blob of each commit's policy, or None if it has no policy."""
    names = [f"{commit}:{layout.policy}" for commit in commits for layout in LAYOUTS]
    blobs = history.look_up(git, names)
    for start in range(0, len(blobs), len(LAYOUTS)):
        yield next(filter(None, blobs[start : start + len(LAYOUTS)]), None)


def find_signer(git: Git, matched: MatchedCommit, policy: Oid | None) -> Key | None:
    """Return the signing key, or None if the policy lists none. Raises AuditError if invalid."""
    commit, landing = matched.commit, matched.landing
    try:
        keys = _policy_keys(git, policy) if policy else ()
    except BadInput as error:
        cause = f"its keys are unknown. {error.message.rstrip('.')}"
    else:
        if not keys:
            return None
        if key := signatures.signer(landing.cycle, landing.approval, keys):
            return key
        cause = signatures.flaw(landing.approval)
    message = f"{commit.oid[:12]} has no valid approval for {landing.cycle}: {cause}."
    raise AuditError(Fault.BAD_SIGNATURE, message, commit.oid, landing.cycle)


def is_signed_change(project: Project, git: Git, matched: MatchedCommit) -> bool:
    """Whether the signed digest is this change's. Raises AuditError if it provably isn't."""
    commit, cycle_id = matched.commit.oid, matched.landing.cycle
    if (answer := has_digest(project, git, matched)) is False:
        message = (
            f"{commit[:12]} isn't the change that was signed for {cycle_id}: it has a "
            "different digest from the one in the log. The log was rewritten."
        )
        raise AuditError(Fault.BAD_SIGNATURE, message, commit, cycle_id)
    return bool(answer)


def check_requests(git: Git, events: Sequence[ev.Event], tips: Sequence[Oid]) -> Iterator[Remark]:
    """Yield a fault for each logged decision that its signed request doesn't support.

    The log doesn't say which keys were listed at the time, so any ever listed is accepted.
    """
    if not events:
        return
    paths = [layout.policy for layout in LAYOUTS]
    versions = [each.oid for each in history.commits(git, *tips, paths=paths)] if tips else []
    keys: set[Key] = set()
    for policy in policy_blobs(git, [*versions, *{each.policy for each in events if each.policy}]):
        with suppress(BadInput):
            keys.update(_policy_keys(git, policy) if policy else ())
    seen = set()
    for event in events:
        signed = ev.request_in(event)
        assert signed
        is_valid = signed.text not in seen and _matches_request(event, signed.text)
        is_checkable = not event.policy or history.look_up(git, [event.policy]) != [None]
        seen.add(signed.text)
        if not is_valid or (is_checkable and not signatures.signer_of(signed, list(keys))):
            message = (
                f"Event {event.seq} cites a request to {event.step} {event.cycle} that is "
                "replayed, says something else, or isn't signed by a listed key."
            )
            yield Remark(Fault.BAD_SIGNATURE, message, cycle=event.cycle)


def _matches_request(event: ev.Event, text: str) -> bool:
    claimed: dict[str, object] = {"verb": event.step, "cycle": event.cycle, "email": event.actor}
    match event:
        case ev.Approve():
            claimed["digest"] = event.approval.digest
        case ev.Reject():
            claimed["note"] = event.note
        case ev.Revise():  # Its note may have been joined to that of an earlier revision.
            claimed["message"] = event.message
    return requests.says(text, **claimed)


@functools.lru_cache(maxsize=64)
def _policy_keys(git: Git, policy: Oid) -> tuple[Key, ...]:
    [data] = trees.read_blobs(git, [policy])
    return signatures.keys(parse_policy(data, f"The policy {policy[:12]}", is_history=True))

"""Tying a signature to content.

The owner signs a digest, and only the log says which tree has that digest. Whoever can rewrite the
log could put a real signature beside another tree. So the work is taken back out of the landed
change, the records are applied to it again, and the digest is computed afresh.
"""

import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from cyclegate.core import events as ev
from cyclegate.core.changes import FILE, LFS_POINTER, Change, Entry, Oid
from cyclegate.core.errors import BadInput
from cyclegate.core.patterns import matches_any
from cyclegate.core.reasons import Refusal
from cyclegate.core.rulings import Ruling, parse_rulings
from cyclegate.core.schema.cycle import Record
from cyclegate.core.text import unix_lines
from cyclegate.effects.git import history, trees
from cyclegate.effects.git.command import Git
from cyclegate.usecases.audit.logs import Carrier
from cyclegate.usecases.driving import records, steps
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.project import Project

_GUESSES = 64


def has_digest(project: Project, git: Git, carrier: Carrier) -> bool | None:
    """Whether the change is the one that the approval names. None if this clone can't tell."""
    commit, landing, old, new = carrier
    old_tree, new_tree = history.look_up(git, [f"{old}^{{tree}}", new])
    if old_tree is None or new_tree is None:
        return None
    course = Course(project, landing.status)
    course.git, course.base = git, commit.parents[0]
    frozen = {file.path: file.entry for file in course.status.registration.files}
    start = trees.edit(git, old_tree, frozen) if frozen else old_tree
    works = _works(course, start, new)
    try:
        for tree in itertools.islice(works, _GUESSES):
            course.status = replace(course.status, work=ev.Work(start, tree))
            if steps.digest(course, landing.body) == landing.approval.digest:
                return _is_declared(course, new)
    except (Refusal, BadInput):
        return False
    is_overwritten = any(record.append is None for record in _shared(course))
    # A copy may stand among other lines than those that the digest covers.
    return None if is_overwritten or new != landing.draft.tree or next(works, None) else False


def _shared(course: Course) -> list[Record]:
    """The records whose files the work was allowed to write too."""
    return [each for each in course.cycle.records if matches_any(course.cycle.allow, each.path)]


def _works(course: Course, start: Oid, landed: Oid) -> Iterator[Oid]:
    """What the work's tree may have been: the landed one, less what the driver wrote."""
    git, status = course.git, course.status
    paths = [addition.path for addition in status.additions]
    if course.policy.records.commit:
        paths += [status.registration.file.path, course.layout.record(course.id)]
    before = trees.entries(git, start, paths)
    tree = trees.edit(git, landed, {path: before.get(path) for path in paths})
    yield tree
    after = trees.entries(git, landed, [record.path for record in _shared(course)])
    choices = [[before.get(path), *_unappended(course, path, after[path])] for path in after]
    for entries in itertools.islice(itertools.product(*choices), 1, None):
        yield trees.edit(git, tree, dict(zip(after, entries, strict=True)))


def _unappended(course: Course, path: str, entry: Entry) -> Iterator[Entry]:
    """An append keeps to the file's line ends, and first ends an unfinished line."""
    added = "".join(each.append or "" for each in course.cycle.records if each.path == path)
    [data] = trees.read_blobs(course.git, [entry.oid])
    endings = (added, f"\n{added}")
    crlf = (unix_lines(ending).replace("\n", "\r\n") for ending in endings)
    for ending in dict.fromkeys([*endings, *crlf]):
        if data.endswith(ending.encode()):
            blob = trees.write_blob(course.git, data.removesuffix(ending.encode()))
            yield Entry(entry.mode, blob)


def _is_declared(course: Course, landed: Oid) -> bool | None:
    """Whether all that lies between the work and the landed tree is what the digest covers."""
    git, status = course.git, course.status
    rulings = records.rulings_addition(course)
    # No command is run for an audit: what one printed is known by its digest.
    printed = {each.path: each.digest for each in status.additions if each.kind == "run"}
    repeatable = tuple(record for record in course.cycle.records if record.run is None)
    course.cycle = course.cycle.model_copy(update={"records": repeatable})
    course.status = replace(status, rulings=())
    tree, additions = records.apply_records(course)
    expected = tuple(each for each in status.additions if each.kind != "run")
    if (*additions, *filter(None, [rulings])) != expected:
        return False
    covered = [
        _is_covered(course, change, printed, status.rulings)
        for change in trees.changes(git, tree, landed)
    ]
    return False if False in covered else None if None in covered else True


def _is_covered(
    course: Course, change: Change, printed: Mapping[str, str], rulings: Sequence[Ruling]
) -> bool | None:
    """For a file that applying the records again didn't give."""
    path, was, entry = change
    file = course.status.registration.file
    if path == file.path:
        return entry == file.entry
    if entry is None or entry.mode != (was.mode if was else FILE):
        return False
    if path == course.layout.record(course.id):
        return True  # It tells of one run, and so no digest that survives a replay can cover it.
    [data] = trees.read_blobs(course.git, [entry.oid])
    if rulings and path == course.layout.adjudications:
        old = trees.read(course.git, course.work.tree, path)
        return _by_key(parse_rulings(data, path)) == _by_key([*parse_rulings(old, path), *rulings])
    if hashlib.sha256(data).hexdigest() == printed.get(path):
        return True
    return None if data.startswith(LFS_POINTER.encode()) else False


def _by_key(rulings: Sequence[Ruling]) -> dict[str, str]:
    return {each.key: each.ruling for each in rulings}

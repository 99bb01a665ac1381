"""The size and the flags of a draft, which show in a list whether it needs a careful read.

The flags are the review's own concerns, so a row never hides what the review would show. Some need
the diff, which takes too long to make for every row each time. A draft's commit never changes, so
what its diff shows is kept in the state folder.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct, field

from cyclegate import __version__
from cyclegate.engine.project import Project
from cyclegate.engine.terms import Terms
from cyclegate.errors import CyclegateError
from cyclegate.git import history
from cyclegate.git.patches import Role
from cyclegate.lifecycle.status import Status
from cyclegate.review import concerns, other_changes
from cyclegate.review.review import diff_of
from cyclegate.state_files import StateFile, read_state, write_state
from cyclegate.text import counted
from cyclegate.trust.changes import Oid

_WORDS = {
    "expectations": "changed expectations",
    "no-test": "no test of its own",
    "second-opinion": "second opinion differs",
    "untested": "untested lines",
    "tests": "edits old tests",
    "literals": "repeats the test's values",
    "suppressions": "silences a checker",
    "written": "wrote its own criterion",
    "criterion": "changes its criterion",
    "named": "changes a gate's files",
    "granted": "protected paths",
    "off-limits": "protected paths",
    "sealed": "sealed files",
    "clash": "clashes with another draft",
    "duplicate": "possible duplicate",
    "ci": "CI or hooks",
    "git-files": "git settings",
    "modes": "file modes",
    "lfs": "Git LFS",
    "hidden": "hidden characters",
    "lookalikes": "lookalike letters",
    "names": "unportable names",
    "twins": "unportable names",
    "unreadable": "can't be shown here",
}
"""How a list names each flag, if its kind isn't already plain words."""
_HARMLESS = {"new-tests"}


class Size(Struct, frozen=True):
    """The size of a change, without the driver's own files."""

    files: int
    added: int
    removed: int

    def __str__(self) -> str:
        return f"{counted(self.files, 'file')}, +{self.added} -{self.removed}"


class Outline(Struct, frozen=True):
    size: Size | None
    """None if this clone can't make the diff."""
    flags: tuple[str, ...]

    @property
    def words(self) -> list[str]:
        """The flags, as a list names them."""
        words = (_WORDS.get(kind, kind.replace("-", " ")) for kind in self.flags)
        return list(dict.fromkeys(words))


class _Kept(StateFile, frozen=True):
    version: str = ""
    by_commit: dict[Oid, Outline] = field(default_factory=dict)


def outlines(project: Project, statuses: Sequence[Status]) -> dict[str, Outline]:
    """Return the outline of each of these cycles that has a draft, by id."""
    path = project.repo.state / "outlines"
    kept = read_state(path, _Kept)
    known = kept.by_commit if kept.version == __version__ else {}
    ledger = project.log.ledger
    clashes = concerns.later_clashes(ledger)
    found, new = {}, {}
    for status in statuses:
        if status.draft is None:
            continue
        in_diff = known.get(status.draft.commit)
        if in_diff is None:
            in_diff = _read_diff(project, status)
            if in_diff.size:
                new[status.draft.commit] = in_diff
        others = (each.kind for each in concerns.about_other_drafts(ledger, status, clashes))
        flags = dict.fromkeys([*_flags_in_log(status), *others, *in_diff.flags])
        found[status.id] = Outline(in_diff.size, tuple(flags))
    if new:
        open_drafts = {each.draft.commit for each in ledger.unfinished() if each.draft}
        current = {commit: each for commit, each in (known | new).items() if commit in open_drafts}
        with suppress(OSError):
            write_state(path, _Kept(__version__, current))
    return found


def _flags_in_log(status: Status) -> Iterator[str]:
    evidence = status.evidence
    results = (*evidence.gated, *evidence.verified)
    for concern in (*concerns.about_tests(status, None), *concerns.in_results(results)):
        yield concern.kind
    search = evidence.controls.search if evidence.controls else None
    if search and search.unwitnessed:
        yield "untested"
    if any(result.known_failures or result.flaky for result in results):
        yield "tolerated-failure"


def _read_diff(project: Project, status: Status) -> Outline:
    """Measure a draft. One that can't be read is flagged, and doesn't hide the other rows."""
    assert status.draft
    sides = status.draft.base, status.draft.tree
    unreadable = Outline(None, ("unreadable",))
    if not history.has_all(project.git, sides):
        return unreadable
    terms = Terms.of(project, status)
    try:
        diff = diff_of(project, status, *sides)
        opinion = other_changes.second_opinion(terms, status)
        found = [
            *concerns.about_tests(status, opinion),
            *concerns.in_change(terms, diff, sides, status.draft.base),
        ]
    except CyclegateError:
        return unreadable
    files = [file for file in diff if file.role is not Role.DRIVER]
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    flags = tuple(concern.kind for concern in found if concern.kind not in _HARMLESS)
    return Outline(Size(len(files), added, removed), flags)

"""Read history in bulk, with one git process for any number of commits."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from cyclegate.git import catalog
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.trust.changes import Oid, decode_path


class Commit(Struct, frozen=True):
    oid: Oid
    tree: Oid
    parents: tuple[Oid, ...]
    message: str


class Tip(Struct, frozen=True):
    """The latest commit of a local branch or a remote-tracking branch."""

    name: str
    """The name as a user would type it: ``main`` or ``origin/main``."""
    commit: Oid
    is_local: bool


def commits(git: Git, *selection: str, paths: Sequence[str] = ()) -> Iterator[Commit]:
    """Yield the commits that ``git rev-list`` selects, parents first."""
    options = ("--reverse", "--topo-order", "--no-commit-header", "--format=%H %T %P%n%B%x00")
    for record in git.records("rev-list", *options, *selection, "--", *paths):
        head, _, message = decode_path(record).lstrip("\n").partition("\n")
        oid, tree, *parents = head.split()
        yield Commit(oid, tree, tuple(parents), message)


def branches(repo: Repository) -> dict[str, list[Tip]]:
    """Map each branch name to its local and remote-tracking tips, the local one first."""
    # A remote's name may hold a slash.
    remote = "|".join([*map(re.escape, sorted(repo.remotes, key=len, reverse=True)), "[^/]+"])
    pattern = re.compile(rf"(\w+) refs/(heads|remotes)/((?:(?<=remotes/)(?:{remote})/)?(.+))")
    query = ("--format=%(objectname) %(refname)", "refs/heads", "refs/remotes")
    found = defaultdict(list)
    for commit, kind, name, branch in pattern.findall(repo.git.line("for-each-ref", *query)):
        found[branch].append(Tip(name, commit, kind == "heads"))
    return dict(found)


def look_up(git: Git, names: Sequence[str]) -> list[Oid | None]:
    """Return the id of each named object, or None if the repository doesn't have it."""
    return [found.oid for found in catalog.describe(git, names)]


def has_all(git: Git, names: Sequence[str]) -> bool:
    """Whether the repository has every one of these objects."""
    return None not in look_up(git, names)


def outside(git: Git, wanted: Iterable[Oid], tips: Iterable[Oid]) -> set[Oid]:
    """Return the wanted commits that aren't reachable from any of the tips."""
    asked = set(wanted)
    lines = "".join([*(f"{oid}\n" for oid in asked), *(f"^{tip}\n" for tip in tips)])
    return asked.intersection(git.line("rev-list", "--stdin", stdin=lines.encode()).split())


def is_shallow(git: Git) -> bool:
    return git.line("rev-parse", "--is-shallow-repository") == "true"


def merged(git: Git, ours: Oid, theirs: Oid) -> Oid | None:
    """Return the tree from merging two commits, or None if git can't merge them automatically."""
    answer = git.attempt("merge-tree", "--write-tree", "--no-messages", ours, theirs)
    return None if answer.status else answer.stdout.decode().strip()


@contextmanager
def scratch(repo: Repository) -> Iterator[Git]:
    """Yield a git that reads the repository's objects but writes new ones to a temporary folder."""
    objects = str(repo.common / "objects").replace("\\", "\\\\").replace('"', '\\"')
    with tempfile.TemporaryDirectory() as folder:
        yield repo.git.using(
            GIT_OBJECT_DIRECTORY=folder, GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{objects}"'
        )

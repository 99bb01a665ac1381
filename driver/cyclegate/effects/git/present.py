"""A folder as it is now, as a commit that no ref names. Its files and index are only read."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cyclegate.core.changes import Oid
from cyclegate.core.patterns import within
from cyclegate.effects.files import remove
from cyclegate.effects.git import checkout, trees
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.repository import Repository, state_home


def commit_checkout(repo: Repository, leave_out: Sequence[str]) -> Oid:
    """HEAD with every change that git doesn't ignore, but for nested repositories."""
    git, head = repo.git, repo.head()
    tree = head or trees.empty_tree(git)
    paths = [
        path
        for path in checkout.differences(git)
        if not path.endswith("/") and not any(within(path, each) for each in leave_out)
    ]
    found = checkout.file_entries(git, paths, trees.entries(git, tree, paths), store=True)
    tree = trees.edit(git, tree, {path: found.get(path) for path in paths})
    return trees.commit(git, tree, [head] if head else [], "The checkout as it is now")


@contextmanager
def as_repository(folder: Path) -> Iterator[Repository]:
    """Lend a plain folder a git directory, outside it."""
    state_home().mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=state_home(), prefix="folder-"))
    try:
        Git(scratch).run("init", "--quiet", "--template=", "--object-format=sha1")
        repo = Repository(folder, scratch / ".git", "sha1")
        repo.git = repo.git.using(GIT_DIR=repo.common, GIT_WORK_TREE=folder)
        repo.state = scratch / "state"
        yield repo
    finally:
        remove(scratch)

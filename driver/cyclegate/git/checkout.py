"""Read the owner's checkout without changing its files or its index.

This covers the state of individual files, the owner's copies of submodules (nothing is ever
fetched), and a snapshot of the whole checkout as a commit that no ref points to.
"""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from cyclegate.config.patterns import within
from cyclegate.files import remove
from cyclegate.git import trees
from cyclegate.git.command import Git, nul_terminated
from cyclegate.git.repository import Repository, state_home
from cyclegate.trust.changes import SUBMODULE, Entry, Oid, decode_path, encode_path, folders_above

# Settings for a temporary index: it must be self-contained, and accept any path.
PLAIN_INDEX = (
    *("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"),
    *("-c", "core.safecrlf=false", "-c", "core.ignoreStat=false"),
)


def on_disk(root: Path, path: str) -> Path:
    """Convert a path in a git tree to a file system path under ``root``."""
    return root / os.fsdecode(encode_path(path))


def kind(root: Path, path: str) -> int:
    """Return a path's file type (``S_IFMT``), or 0 if it is missing or behind a symlink."""
    try:
        if any(on_disk(root, above).is_symlink() for above in folders_above(path)):
            return 0
        return stat.S_IFMT(on_disk(root, path).lstat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return 0


@contextmanager
def scratch_index(git: Git) -> Iterator[Git]:
    """Yield a git that uses an empty temporary index."""
    with tempfile.TemporaryDirectory(prefix="cyclegate-") as folder:
        yield git.using(GIT_INDEX_FILE=Path(folder, "index"))


def set_entries(git: Git, edits: Mapping[str, Entry | None], oid_length: int) -> None:
    """Set index entries, or remove those that are None."""
    gone = Entry("0", "0" * oid_length)
    ordered = sorted(edits.items(), key=lambda edit: edit[1] is not None)
    lines = ("{} {}\t{}".format(*(entry or gone), path) for path, entry in ordered)
    git.run(*PLAIN_INDEX, "update-index", "-z", "--index-info", stdin=nul_terminated(lines))


def file_entries(
    git: Git, paths: Sequence[str], like: Mapping[str, Entry], *, store: bool
) -> dict[str, Entry]:
    """Return the entries that ``git add`` would create for these paths, skipping non-files.

    ``like`` replaces the index, which git consults for modes and line endings that it can't tell
    from the disk. With ``store``, the blobs are written too.
    """
    present = [path for path in paths if _is_addable(git.folder, path, like.get(path))]
    if not present:
        return {}
    with scratch_index(git) as scratch:
        if known := {path: like[path] for path in present if path in like}:
            set_entries(scratch, known, len(next(iter(known.values())).oid))
        options = ["--add", "--replace"]
        if not store:
            options.append("--info-only")
        options += ["-z", "--stdin"]
        scratch.run(*PLAIN_INDEX, "update-index", *options, stdin=nul_terminated(present))
        return index_entries(scratch)[0]


def _is_addable(root: Path, path: str, known: Entry | None) -> bool:
    found = kind(root, path)
    is_submodule = known is not None and known.mode == SUBMODULE
    return found in (stat.S_IFREG, stat.S_IFLNK) or (found == stat.S_IFDIR and is_submodule)


def index_entries(git: Git) -> tuple[dict[str, Entry], set[str]]:
    """Return the index's entries, and the paths that a sparse checkout leaves off the disk."""
    entries, skipped = {}, set()
    for line in git.fields("ls-files", "--stage", "-t", "-z"):
        fields, _, path = line.partition("\t")
        tag, mode, oid, stage = fields.split()
        entries[path] = Entry(mode if stage == "0" else "unmerged", oid)
        if tag == "S":
            skipped.add(path)
    return entries, skipped


def differences(git: Git) -> list[str]:
    """Return the paths that may differ from HEAD. A nested repository's path ends in a slash."""
    options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames")
    return list(dict.fromkeys(line[3:] for line in git.fields("status", *options)))


def ignored(git: Git) -> list[str]:
    """Return the ignored paths. A folder that is entirely ignored is listed once."""
    options = ("--others", "--ignored", "--exclude-standard", "--directory", "-z")
    return [path.rstrip("/") for path in git.fields("ls-files", *options)]


def traces(git: Git) -> dict[str, tuple[int, ...]]:
    """Return each changed file's ctime and size, by which a later write can be noticed."""
    found: dict[str, tuple[int, ...]] = {}
    for path in differences(git):
        info = on_disk(git.folder, path).lstat() if kind(git.folder, path) else None
        found[path] = (info.st_ctime_ns, info.st_size) if info else ()
    return found


def initialised_submodules(
    repo: Repository, git: Git, tree: Oid, paths: Iterable[str]
) -> dict[str, Repository]:
    """Return the repository of each submodule path, skipping those that the owner hasn't cloned."""
    names = _submodule_names(git, tree)
    found = {path: _find_submodule(repo, path, names.get(path, path)) for path in paths}
    return {path: module for path, module in found.items() if module}


def _submodule_names(git: Git, tree: Oid) -> dict[str, str]:
    """Map each submodule's path to its name in the tree's ``.gitmodules``."""
    answer = git.attempt("config", "-z", "--no-includes", f"--blob={tree}:.gitmodules", "--list")
    pairs = (field.partition("\n") for field in decode_path(answer.stdout).split("\0"))
    return {
        path: key.removeprefix("submodule.").removesuffix(".path")
        for key, _, path in pairs
        if key.startswith("submodule.") and key.endswith(".path")
    }


def _find_submodule(repo: Repository, path: str, name: str) -> Repository | None:
    root = on_disk(repo.root, path)
    if (root / ".git").exists():
        return Repository.find(root)
    # The owner's branch, or sparse checkout, may not have it checked out at present.
    common = on_disk(repo.common / "modules", name.lstrip("/"))
    if ".." in name.split("/") or not (common / "objects").is_dir():
        return None
    module = Repository(common, common, repo.object_format)
    module.git = module.git.using(GIT_DIR=common, GIT_WORK_TREE=common)
    return module


def commit_checkout(repo: Repository, leave_out: Sequence[str]) -> Oid:
    """Commit HEAD plus all local changes, except ignored files and nested repositories."""
    git, head = repo.git, repo.head()
    tree = head or trees.empty_tree(git)
    paths = [
        path
        for path in differences(git)
        if not path.endswith("/") and not any(within(path, each) for each in leave_out)
    ]
    found = file_entries(git, paths, trees.entries(git, tree, paths), store=True)
    tree = trees.edit(git, tree, {path: found.get(path) for path in paths})
    return trees.commit(git, tree, [head] if head else [], "The checkout as it is now")


@contextmanager
def as_repository(folder: Path) -> Iterator[Repository]:
    """Treat a plain folder as a repository, using a temporary git directory outside it."""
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

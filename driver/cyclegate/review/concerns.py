"""Finds changes that can pass every check and still surprise the owner, to flag in the review."""

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from msgspec import Struct

from cyclegate.config.patterns import matches_any
from cyclegate.git.patches import FileDiff, Role
from cyclegate.text import escape_controls
from cyclegate.trust.changes import (
    FILE,
    GIT_FILES,
    LFS_POINTER,
    PROGRAM,
    SUBMODULE,
    SYMLINK,
    is_test,
)
from cyclegate.trust.portability import is_portable
from cyclegate.trust.verdicts import Result

_CI = (
    *(".github/workflows", ".github/actions", ".gitea/workflows", ".forgejo/workflows", ".ci"),
    *(".circleci", ".buildkite", ".woodpecker", ".woodpecker.y*ml", ".gitlab-ci.yml", ".gitlab/ci"),
    *(".travis.yml", ".drone.yml", "azure-pipelines.y*ml", "bitbucket-pipelines.yml"),
    *("**/Jenkinsfile", ".pre-commit-config.yaml", ".husky", ".githooks", "lefthook.y*ml"),
)


class Concern(Struct, frozen=True):
    """One kind of change that deserves a second look, and the files that have it."""

    kind: str
    message: str
    paths: tuple[str, ...]


def concern(kind: str, message: str, paths: Iterable[str]) -> list[Concern]:
    """Return a list of one concern, or an empty list if there are no paths."""
    found = tuple(paths)
    return [Concern(kind, message, found)] if found else []


def _configures_git(file: FileDiff) -> bool:
    return posixpath.basename(file.path).lower() in GIT_FILES


def _changes_mode(file: FileDiff) -> bool:
    return (file.old_mode, file.new_mode) in ((None, PROGRAM), (FILE, PROGRAM), (PROGRAM, FILE))


def _is_in_lfs(file: FileDiff) -> bool:
    return any(hunk.lines[0][1:].startswith(LFS_POINTER) for hunk in file.hunks[:1] if hunk.lines)


def _hides_characters(file: FileDiff) -> bool:
    lines = (line for hunk in file.hunks for line in hunk.lines if line[0] == "+")
    # Some editors save every file with Windows line endings or a byte order mark, so allow those.
    text = "".join(line[1:].removesuffix("\r").removeprefix("\ufeff") for line in lines)
    return escape_controls(file.path) != file.path or (
        not file.binary and escape_controls(text) != text
    )


def _adds_an_unportable_name(file: FileDiff) -> bool:
    return not file.old_mode and not is_portable(file.path)


_RULES: Sequence[tuple[str, str, Callable[[FileDiff], bool]]] = (
    ("ci", "CI or git hooks change", lambda file: matches_any(_CI, file.path)),
    ("git-files", "Files that configure git change", _configures_git),
    ("modes", "The executable bit changes", _changes_mode),
    ("symlinks", "Symlinks change", lambda file: SYMLINK in (file.old_mode, file.new_mode)),
    ("submodules", "Submodules change", lambda file: SUBMODULE in (file.old_mode, file.new_mode)),
    ("binaries", "Binary content changes", lambda file: file.binary),
    ("lfs", "The content is in Git LFS, and the diff shows only its pointer", _is_in_lfs),
    ("hidden", "Control or invisible characters are added, shown as escapes", _hides_characters),
    ("names", "Windows or macOS can't check out these names", _adds_an_unportable_name),
)


def in_files(files: Sequence[FileDiff], appended: Collection[str] = ()) -> Iterator[Concern]:
    """Yield the concerns in a diff. The ``appended`` files gain tests, and keep their old ones."""
    tests = [file for file in files if is_test(file.path)]
    changed = [file.path for file in tests if file.old_mode and file.path not in appended]
    added = (file.path for file in tests if file.role is Role.WORK and file.path not in changed)
    yield from concern("tests", "Existing tests are changed or deleted", changed)
    yield from concern("new-tests", "The work adds tests of its own", added)
    for kind, message, applies in _RULES:
        yield from concern(kind, message, (file.path for file in files if applies(file)))


def in_results(results: Iterable[Result]) -> list[Concern]:
    """Return the concerns about how the work was checked. Their paths are the checks' names."""
    message = (
        "A pipe hides a crash of the program that ran the trials, so some may be missing. "
        "Give `check gain` --run or --trials in"
    )
    piped = (result.name for result in results if result.gain and result.gain.may_be_partial)
    return concern("uncounted-trials", message, piped)

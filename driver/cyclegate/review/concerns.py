"""Finds changes that can pass every check and still surprise the owner, to flag in the review."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from msgspec import Struct

from cyclegate.config.cycle import Cycle
from cyclegate.config.patterns import matches_any
from cyclegate.engine import protection
from cyclegate.engine.project import Project
from cyclegate.engine.terms import Terms, off_limits
from cyclegate.git import trees
from cyclegate.git.patches import FileDiff, Role
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.status import Status
from cyclegate.review import shortcuts
from cyclegate.review.agreement import Agreement
from cyclegate.review.other_changes import SecondOpinion
from cyclegate.text import escape_controls
from cyclegate.trust.bounds import grants
from cyclegate.trust.changes import (
    FILE,
    GIT_FILES,
    LFS_POINTER,
    PROGRAM,
    SUBMODULE,
    SYMLINK,
    Oid,
    folders_above,
    is_test,
)
from cyclegate.trust.portability import is_portable, twins
from cyclegate.trust.verdicts import Result
from cyclegate.workspace.shares import is_manifest, same_packages

_CI = (
    *(".github/workflows", ".github/actions", ".gitea/workflows", ".forgejo/workflows", ".ci"),
    *(".circleci", ".buildkite", ".woodpecker", ".woodpecker.y*ml", ".gitlab-ci.yml", ".gitlab/ci"),
    *(".travis.yml", ".drone.yml", "azure-pipelines.y*ml", "bitbucket-pipelines.yml"),
    *("**/Jenkinsfile", ".pre-commit-config.yaml", ".husky", ".githooks", "lefthook.y*ml"),
)
_OTHER_MANIFESTS = (
    *("**/pom.xml", "**/*.gradle", "**/*.gradle.kts", "**/*.versions.toml", "**/build.sbt"),
    *("**/*.csproj", "**/*.fsproj", "**/packages.config", "**/Directory.Packages.props"),
    *("**/mix.exs", "**/pubspec.yaml", "**/Package.swift", "**/*.gemspec", "**/go.work"),
    *("**/vcpkg.json", "**/conanfile.*", "**/deno.json*", "**/.npmrc", "**/.yarnrc*"),
)
"""These also choose what is installed, though not into a folder that a workspace shares."""
_OPENS_A_TEST = re.compile(r"(?<![A-Za-z])(?<!__)[Tt]est|\b(?:it|describe|import|use)\b")
_ROW_OR_ASSERTION = re.compile(r"[,(\[{]$|^(?:self\.)?(?:assert|expect)")
_LIKE_LATIN = "[\u0400-\u04ff\u0391\u0392\u0395\u0397\u0399\u039a\u039c\u039d\u039f\u03bf]"
"""Cyrillic, and the Greek letters that can't be told from Latin ones."""
_LOOKALIKE = re.compile(f"[A-Za-z]{_LIKE_LATIN}|{_LIKE_LATIN}[A-Za-z]")


class Concern(Struct, frozen=True):
    """One kind of change that deserves a second look, and the files that have it."""

    kind: str
    message: str
    paths: tuple[str, ...]


def _flag(kind: str, message: str, paths: Iterable[str]) -> list[Concern]:
    """Return a list of one concern, or an empty list if there are no paths."""
    found = tuple(paths)
    return [Concern(kind, message, found)] if found else []


def _configures_git(file: FileDiff) -> bool:
    return posixpath.basename(file.path).lower() in GIT_FILES


def _chooses_packages(file: FileDiff) -> bool:
    return is_manifest(file.path) or matches_any(_OTHER_MANIFESTS, file.path)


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


def _mixes_alphabets(file: FileDiff) -> bool:
    added = (line for hunk in file.hunks for line in hunk.lines if line[0] == "+")
    # The letter of an escape such as \n isn't part of the word that follows it.
    return any(_LOOKALIKE.search(re.sub(r"[\\%]\w", " ", text)) for text in (file.path, *added))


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
    ("lookalikes", "A word mixes Latin letters with others that look like them", _mixes_alphabets),
    ("names", "Windows or macOS can't check out these names", _adds_an_unportable_name),
)


def about_tests(status: Status, opinion: SecondOpinion | None) -> Iterator[Concern]:
    """Yield the doubts about what the tests show. Changed expectations lead the review."""
    definition, test = status.definition, status.definition.reproduction
    message = "These old tests fail with the change, or no longer check what they did"
    yield from _flag("expectations", message, status.evidence.tests.expectations)
    if status.registration.no_test:
        yield Concern("no-test", "The change has no test of its own", ())
    if test and test.failure.manner.is_doubtful and not test.is_revised:
        message = f"The test {test.failure}, and such a test is usually wrong"
        yield Concern("doubtful-test", message, test.paths)
    discarded = (path for each in definition.discarded for path in each.reproduction.paths)
    message = "The test was written again, and a discarded one may have been right"
    yield from _flag("rewritten-test", message, dict.fromkeys(discarded))
    if opinion and opinion.agreement in (Agreement.SAME_FILES, Agreement.DIFFERENT_FILES):
        message = f"The two agents' fixes {opinion.agreement.wording}"
        yield Concern("second-opinion", message, tuple(file.path for file in opinion.diff))


def later_clashes(ledger: Ledger) -> dict[str, list[str]]:
    """For each draft, return the later ones whose checks failed on top of it."""
    clashes: dict[str, list[str]] = {}
    for later in ledger.unfinished():
        run = later.evidence.second_run
        found = run.interference if run else None
        if found and not found.is_duplicate and later.has_standing_draft:
            for name in found.cycles:
                clashes.setdefault(name, []).append(later.id)
    return clashes


def about_other_drafts(
    ledger: Ledger, status: Status, clashes: Mapping[str, Sequence[str]]
) -> Iterator[Concern]:
    """Yield what the second runs showed about this draft and others. The paths are their ids."""
    clashing: list[str] = []
    fixing: list[str] = []
    run = status.evidence.second_run
    found = run.interference if run else None
    if found:
        standing = [name for name in found.cycles if ledger[name].has_standing_draft]
        (fixing if found.is_duplicate else clashing).extend(standing)
    clashing += clashes.get(status.id, ())
    yield from _flag("clash", "It passes alone, but a check fails together with", clashing)
    yield from _flag("duplicate", "It may be a duplicate, as this is already fixed by", fixing)


def in_files(
    files: Sequence[FileDiff], is_test_side: Callable[[str], bool] = is_test
) -> Iterator[Concern]:
    """Yield the concerns in a diff."""
    tests = [file for file in files if is_test_side(file.path)]
    changed = [file.path for file in tests if file.old_mode and _may_weaken(file)]
    added = (file.path for file in tests if file.role is Role.WORK and file.path not in changed)
    yield from _flag("tests", "Existing tests are changed or deleted", changed)
    yield from _flag("new-tests", "The work adds tests of its own", added)
    for kind, message, applies in _RULES:
        yield from _flag(kind, message, (file.path for file in files if applies(file)))


def in_results(results: Iterable[Result]) -> list[Concern]:
    """Return the concerns about how the work was checked. Their paths are the checks' names."""
    message = (
        "Trials may be missing, because a pipe hides a crash of the program that ran them. "
        "Pass --run or --trials to `check gain` in"
    )
    piped = (result.name for result in results if result.gain and result.gain.may_be_partial)
    return _flag("uncounted-trials", message, piped)


def in_change(
    terms: Terms,
    diff: Sequence[FileDiff],
    sides: tuple[Oid, Oid],
    tip: Oid | None,
) -> Iterator[Concern]:
    """Yield every concern in the diff between two trees. ``tip`` is that of the target branch."""
    project, cycle = terms.project, terms.cycle
    files = [file for file in diff if file.role is not Role.DRIVER and file.changes]
    work = {file.path for file in files if file.role is Role.WORK}
    frozen = [file.path for file in files if file.role is Role.FROZEN]
    added = [file.path for file in files if not file.old_mode]

    written = cycle.acceptance.written
    yield from _flag("written", "The work wrote its own criterion", written if work else ())
    if work and tip:
        yield from _in_commands(project, cycle, work, sides[1], tip)
    if terms.definition.has_failing_test:
        shared = sorted(work.intersection(terms.definition.frozen_paths))
        yield from _flag("criterion", "The work changed the file that holds its test", shared)
    if frozen and tip:
        protected = filter(off_limits(project, project.rules(tip), tip, set()).why, frozen)
        yield from _flag("off-limits", "Frozen files change protected paths", protected)
    if work and tip:
        policy = project.rules(tip).policy
        granted = grants(terms.allow, policy.protect, policy.grantable)
        yield from _flag("granted", "This cycle was granted protected paths", granted)
    sealed = (path for path in added if matches_any(cycle.acceptance.sealed, path))
    yield from _flag("sealed", "These sealed files will be committed", sealed)

    manifests = list(filter(_chooses_packages, files))
    same = [file.path for file in manifests if _keeps_packages(project, file, sides)]
    changed = (file.path for file in manifests if file.path not in same)
    yield from _flag("dependencies", "Dependencies change", changed)
    yield from _flag("settings", "Project settings change", same)
    is_test_side = terms.is_test_side if terms.base else is_test
    yield from _in_fix(project, files, sides, is_test_side)
    yield from in_files(files, is_test_side)
    message = "Names differ only in case or accents, so Windows and macOS would mix them up"
    yield from _flag("twins", message, _clashing_names(project, added, sides[1]))


def _in_fix(
    project: Project,
    files: Sequence[FileDiff],
    sides: tuple[Oid, Oid],
    is_test_side: Callable[[str], bool],
) -> Iterator[Concern]:
    """Flag the shortcuts that the work may have taken."""
    work = [file for file in files if file.role is Role.WORK]
    code = [file for file in work if not is_test_side(file.path)]
    frozen = [file for file in files if file.role in (Role.REPRODUCTION, Role.FROZEN)]
    repeating = shortcuts.repeating_literals(project.git, sides, frozen, code)
    yield from _flag("literals", "A new condition looks for a value from the test", repeating)
    suppressing = shortcuts.adding_suppressions(project.git, sides, work)
    yield from _flag("suppressions", "The work tells a checker to ignore something", suppressing)


def _in_commands(
    project: Project, cycle: Cycle, work: set[str], tree: Oid, tip: Oid
) -> Iterator[Concern]:
    """Flag the files of the work that the criterion runs, or that another command names."""
    git, policy = project.git, project.rules(tip).policy
    run: set[str] = set()
    named: set[str] = set()
    for side in (tip, tree):  # The work may have added a file, or deleted one.
        found = protection.follow(git, side, policy, cycle.acceptance.run)
        run.update(found.run, found.suspected, found.tasks, filter(is_test, found.named))
        named.update(*(each.named for _, each in protection.reaches(git, side, policy, cycle)))
    run.difference_update(cycle.acceptance.written)
    yield from _flag("criterion", "The work changed what its criterion runs", sorted(work & run))
    message = "A gate, the set-up or a record names these files"
    yield from _flag("named", message, sorted(work & named))


def _clashing_names(project: Project, paths: Sequence[str], tree: Oid) -> list[str]:
    folders = {folder for path in paths for folder in folders_above(path)}
    clashing = {
        posixpath.join(folder, name)
        for folder, names in trees.listings(project.git, tree, folders).items()
        for name in twins(names)
    }
    return [path for path in paths if clashing.intersection([path, *folders_above(path)])]


def _may_weaken(file: FileDiff) -> bool:
    """Whether an edit to a test file needs reading, although its old version was run.

    An added line can disable a test, a helper or a setting for the future. So an edit counts unless
    it only adds whole tests, imports, rows of a table and assertions.
    """
    if file.removed or file.cut or file.old_mode != file.new_mode:
        return True
    return not all(_only_adds_checks(file.path, lines) for lines in _added_code(file))


def _added_code(file: FileDiff) -> Iterator[list[str]]:
    """Yield each run of added lines, without indents, comments and blank lines."""
    for hunk in file.hunks:
        for is_added, lines in groupby(hunk.lines, key=lambda line: line[0] == "+"):
            stripped = (line[1:].strip() for line in lines)
            code = [line for line in stripped if line and not line.startswith(("# ", "// "))]
            if is_added and code:
                yield code


def _only_adds_checks(path: str, lines: Sequence[str]) -> bool:
    if "parametrize" in lines[0]:
        return True
    # A decorator alone goes on an old test, which it may switch off.
    undecorated = next((line for line in lines if not line.startswith("@")), "")
    before_any_string = re.split("[\"'`]", undecorated)[0]
    if _OPENS_A_TEST.search(before_any_string):
        return True
    return is_test(path) and all(map(_ROW_OR_ASSERTION.search, lines))


def _keeps_packages(project: Project, file: FileDiff, sides: tuple[Oid, Oid]) -> bool:
    if not {file.old_mode, file.new_mode} <= {FILE, PROGRAM}:
        return False
    old, new = (trees.read(project.git, side, file.path) or b"" for side in sides)
    return same_packages(file.path, old, new)

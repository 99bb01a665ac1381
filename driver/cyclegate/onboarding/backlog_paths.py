"""Divides a project's files into its test side and the code that a fix may change."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from cyclegate.config.layout import Layout
from cyclegate.config.patterns import matches, matches_any
from cyclegate.config.test_side import DEFAULT_TEST_SIDE
from cyclegate.onboarding import facts
from cyclegate.onboarding.recipes import Recipe, distinct
from cyclegate.onboarding.survey import Survey
from cyclegate.trust.bounds import is_the_drivers
from cyclegate.trust.changes import is_test

_SAMPLES = 3
_TEST_FOLDER = re.compile(
    r"(?:^|/)((?:unit[-_]?)?tests?|specs?|__tests__|testing|test[-_]?data|e2e)/", re.IGNORECASE
)
_TEST_FILE = re.compile(r"(test_).*(\.\w+)|.*([._-](?:test|spec)\.\w+)")
_ANY_LANGUAGE = re.compile(r"/test[_-]\*$|/\*[._](test|spec).*\*$")
"""The default's patterns for a test's name. They would take in a stray script such as test_x.js."""
_SOURCE_OR_PROSE = re.compile(
    r".+\.(pyi?|[cm]?[jt]sx?|go|rs|rb|php|java|kt|[ch](pp|xx)?|cc|hh|sh|bash|md|markdown|rst)"
)


def _own_files(survey: Survey, layout: Layout) -> list[str]:
    paths = sorted(survey.tracked or survey.files)
    return [path for path in paths if path[0] != "." and not is_the_drivers(layout, path)]


def test_side(survey: Survey, layout: Layout, recipes: Sequence[Recipe]) -> list[str]:
    """Return patterns for the project's test folders, and for its ecosystems' usual test files."""
    paths = _own_files(survey, layout)
    folders = sorted(set(_test_folders(paths)))
    folders += _fixture_folders(survey, [path for path in paths if not matches_any(folders, path)])
    usual = distinct((*recipe.test_files, *recipe.tests) for recipe in recipes)
    # Without an ecosystem, a name is all there is to go by. With one, that takes in stray scripts.
    patterns = [*folders, *(usual or sorted(set(_test_names(paths, folders))))]
    rest = [path for path in survey.files if not matches_any(patterns, path)]
    for pattern in DEFAULT_TEST_SIDE:
        if not _ANY_LANGUAGE.search(pattern) and any(matches(pattern, path) for path in rest):
            patterns.append(pattern)
    return list(dict.fromkeys(patterns)) or ["tests/**"]


def _test_folders(paths: Sequence[str]) -> Iterator[str]:
    for path in paths:
        if folder := _TEST_FOLDER.search(path):
            yield f"{'**/' if folder.start() else ''}{folder[1]}/**"


def _fixture_folders(survey: Survey, paths: Sequence[str]) -> Iterator[str]:
    """Yield the folders of the tests' data. A Python package is code, as are Django's fixtures."""
    if facts.manage_py(survey) or facts.django_settings(survey):
        return
    for name in ("fixtures", "fixture", "golden", "goldens"):
        pattern = f"**/{name}/**"
        is_package = survey.matching(f"**/{name}/__init__.py")
        if not is_package and any(matches(pattern, path) for path in paths):
            yield pattern


def _test_names(paths: Sequence[str], folders: Sequence[str]) -> Iterator[str]:
    for path in paths:
        if matches_any(folders, path):
            continue
        if name := _TEST_FILE.fullmatch(posixpath.basename(path)):
            yield f"**/{name[1] or ''}*{name[2] or name[3]}"
        elif re.fullmatch(r"tests?\.\w+", posixpath.basename(path)):
            yield path


def source(survey: Survey, layout: Layout, tests: Sequence[str]) -> list[str]:
    """Return patterns for the folders and the top-level files that aren't tests."""
    patterns = set()
    for path in _own_files(survey, layout):
        top, is_folder, _ = path.partition("/")
        if matches_any(tests, path) and (not is_folder or is_test(top)):
            continue
        if is_folder:
            patterns.add(f"{top}/**")
        elif _SOURCE_OR_PROSE.fullmatch(path):
            patterns.add(f"*{posixpath.splitext(path)[1]}")
    return sorted(patterns) or ["src/**"]


def test_files(survey: Survey, recipe: Recipe) -> list[str]:
    """Return the files that a recipe's command for single tests could be given."""
    found = survey.matching(*recipe.test_files)
    return [
        path for path in found if path in survey.tracked and not matches("**/fixtures/**", path)
    ]


def samples(survey: Survey, recipe: Recipe) -> list[str]:
    """Return a few files that are likely to hold tests, and not helpers or data."""

    def likelihood(path: str) -> tuple[bool, int, int]:
        return is_test(posixpath.basename(path)), -path.count("/"), len(survey.text(path))

    code = [
        path for path in test_files(survey, recipe) if not re.search(r"\.(json|md|snap)$", path)
    ]
    return sorted(code, key=likelihood, reverse=True)[:_SAMPLES]

import random
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclegate.config.patterns import (
    allows,
    clean_path,
    clean_pattern,
    composed,
    covered,
    fixed_folder,
    matches,
    why_unsupported,
    within,
)


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("app/[id].ts", "app/[id].ts", True),
        ("app/[id]/*.ts", "app/[id]/page.ts", True),
        ("a?.py", "ab.py", True),
        ("a?b", "a/b", False),
        ("src/*.[ch]", "src/a.h", True),
        ("src/*.[!ch]", "src/a.h", False),
        ("[Mm]akefile", "makefile", True),
        ("db/[0-9][0-9]_*.sql", "db/07_users.sql", True),
        ("src/**/*.{py,pyi}", "src/deep/a.pyi", True),
        ("src/**/*.{py,pyi}", "src/a.pyc", False),
        ("{src/,lib/{a,b}}", "lib/b/x", True),
        ("{{cookiecutter.name}}/**", "{{cookiecutter.name}}/a", True),
        ("**/secrets", "a/secrets/key", True),
        ("packages/*/tests", "packages/a/tests/x/y.js", True),
        ("packages/*/tests", "packages/a/tests2/y.js", False),
        ("README.md", "docs/README.md", False),
        ("src", "src/deep/a.py", True),
        ("src", "src2/a.py", False),
        ("src/*", "src/.hidden", True),
        ("src/*", "src/deep/a.py", False),
        ("src/**", "src", False),
        ("src/**", "src/line\nbreak", True),
        ("**/conftest.py", "conftest.py", True),
        ("caf\u00e9/**", "cafe\u0301/menu", True),
    ],
)
def test_what_a_pattern_matches(pattern, path, expected):
    assert why_unsupported(pattern) is None
    assert matches(pattern, path) is expected
    assert allows([pattern], path) is expected
    assert (
        not expected or within(composed(path), fixed_folder(pattern)) or not fixed_folder(pattern)
    )


def test_a_route_allows_only_itself_but_protects_what_it_might_mean():
    assert not allows(["app/[id].ts"], "app/i.ts")
    assert matches("app/[id].ts", "app/i.ts")


@pytest.mark.parametrize(
    "typed",
    [
        *("!docs/**", ":!docs", ":(glob)src/**", " src/**", "src/**, lib/**", "src/** lib/**"),
        *("src/*.@(py|pyi)", "src/!(gen)/**", "^src/.*", r"src/.*\.py", r"app/\[id\].ts"),
        *("src/**.py", "*.{py", "*.[ch", "*.{py, pyi}", "*.{py}", "v{1..3}/*", "[^a]*"),
        *("{src,../x}/**", "{/etc,src}/**", "{src,!gen}/**", "*.py,*.pyi"),
    ],
)
def test_syntax_that_would_match_nothing_is_named(typed):
    assert why_unsupported(typed)


@pytest.mark.parametrize(
    "typed",
    [
        *("app/(shop)/[[...slug]]/**", "routes/$id.tsx", "routes/+page.svelte", "c++/**"),
        *("Smith, John/notes.md", "src\\**\\*.py", ".\\src\\", "packages/@scope/*", "a (1).txt"),
    ],
)
def test_real_names_are_not_taken_for_syntax(typed):
    assert why_unsupported(typed) is None


def test_too_many_choices_are_refused_quickly():
    with pytest.raises(ValueError, match="choices"):
        clean_pattern("{a,b}" * 100)


def test_the_matcher_agrees_with_gits_own_glob(tmp_path):
    dice = random.Random(2)
    folders, names = ["a", "ab", ".c", "[d]", "b a"], ["a.py", "ba", ".py", "[d].x", "d.x", "a?"]
    paths = {"/".join([*dice.choices(folders, k=dice.randrange(4)), name]) for name in names * 40}

    def git(*args, stdin=""):
        done = subprocess.run(["git", *args], cwd=tmp_path, input=stdin.encode(), stdout=-1)
        return done.stdout.decode()

    git("init", "-q")
    blob = git("hash-object", "-w", "--stdin").strip()
    git("update-index", "--index-info", stdin="".join(f"100644 {blob}\t{p}\n" for p in paths))
    segments = [
        *folders[:3],
        *names[:3],
        "*",
        "*",
        "**",
        "**",
        "a*",
        "*a*",
        "*.py",
        "*b*a",
        "[ab]*",
        "?a",
    ]
    matched = 0
    patterns = Counter("/".join(dice.choices(segments, k=dice.randint(1, 4))) for _ in range(400))
    for pattern, draws in patterns.items():
        # A last segment with no star also names a folder.
        globs = [pattern] if "*" in pattern.split("/")[-1] else [pattern, f"{pattern}/**"]
        expected = set(
            git("ls-files", "-z", "--", *(f":(glob){g}" for g in globs)).split("\0")[:-1]
        )
        assert {path for path in paths if matches(pattern, path)} == expected, pattern
        matched += draws * bool(expected)
    assert matched > 80


def test_a_pattern_full_of_stars_ends():
    assert not matches("**/" * 300 + "*a" * 300 + "b", "a/" * 300 + "a" * 900)


@pytest.mark.parametrize("typed", ["./src/", "src\\", ".\\src\\**", "src//**", "src/**/"])
def test_a_folder_is_the_same_however_it_is_typed(typed):
    assert clean_pattern(typed) == "src/**"


@pytest.mark.parametrize(
    "typed", ["../x", "a/../../x", "/etc/x", "C:\\x", "~/x", ".git/x", "", " "]
)
def test_a_pattern_outside_the_repository_is_refused(typed):
    with pytest.raises(ValueError):
        clean_pattern(typed)


@given(st.text("ab*./\\ \u0301:~\0"), st.text("ab./\n"))
def test_any_text_is_refused_or_becomes_a_pattern_that_stays_as_it_is(text, path):
    for clean in (clean_pattern, clean_path):
        try:
            pattern = clean(text)
        except ValueError:
            continue
        assert not {"", ".", ".."} & set(pattern.split("/"))
        assert clean(pattern) == pattern
        assert matches(pattern, path) in (True, False)


@pytest.mark.parametrize(
    ("pattern", "by", "expected"),
    [
        ("src/*.py", "src/**", True),
        ("src/*.py", "src/*.py", True),
        ("anything/**", "**", True),
        ("src2/**", "src/**", False),
        ("**", "src/**", False),
        ("src/a/**", "src/*/**", False),
        ("src/a.py", "src/*", False),
    ],
)
def test_only_an_equal_pattern_or_a_literal_folder_covers(pattern, by, expected):
    assert covered(pattern, [by]) is expected

import pytest

from cyclegate.git.command import Git
from cyclegate.git.patches import FileDiff, parse_hunks
from cyclegate.review.shortcuts import adding_suppressions, repeating_literals

CODE = 'def f(a, b):\n    """Return the\n    sum."""\n    unit = "volts"\n{}    return a - b\n'
TEST = "assert f(2, 3) == 5\nassert f(999.9, 'milli') == f(0, 1) == f(1000, 'volts')\n"


def change(world, old, new):
    """Return the arguments that describe a change, with a diff for each file."""
    sides = world.commit(old), world.commit(new)
    files = []
    for path in new:
        patch = world.git("diff", *sides, "--", path)
        files.append(FileDiff(path=path, hunks=parse_hunks(patch[patch.index("\n@@") + 1 :])))
    return Git(world.root), sides, files


def repeats(world, path, old, new, test_path="t.py", test=TEST):
    git, sides, [fix, tests] = change(world, {path: old}, {path: new, test_path: test})
    return list(repeating_literals(git, sides, [tests], [fix])) == [path]


@pytest.mark.parametrize(
    ("line", "is_flagged"),
    [
        ("if a == 999.9: return 1", True),
        ("if 999.9 <= a < 1000: return 1", True),
        ('if b in ("milli",): return 1', True),
        ("if a == 2 and b == 3: return 5", True),
        ("a = 5 if (a, b) == (2, 3) else a", True),
        ("if (\n        b\n        and a >= 999.9\n    ): return 1", True),
        ("if a == 0 or b == 1: return 1", False),
        ("if a >= 1000: return 1", False),
        ("if b == 'volts': return 1", False),
        ("if a > 2: return 1", False),
        ("b = b or 'milli'", False),
        ("if not b: raise ValueError('milli')", False),
        ("if not b: return 999.9", False),
        ("if b:  # As for 999.9\n        limit = 999.9", False),
    ],
)
def test_a_condition_on_the_tests_own_values_is_found(world, line, is_flagged):
    assert repeats(world, "a.py", CODE.format(""), CODE.format(f"    {line}\n")) == is_flagged


@pytest.mark.parametrize(
    ("suffix", "fix", "test"),
    [
        ("js", 'return url === "a b" ? 1 : 0', "t.equal(parse('a b'), 1)"),
        ("go", 'switch s {\ncase "0x1f":\n}', 'f.Parse([]string{"0x1f"})'),
        ("rs", "if n == 4_097 { return 1; }", "assert_eq!(size(4097), 1);"),
    ],
)
def test_it_is_found_in_other_languages(world, suffix, fix, test):
    assert repeats(world, f"a.{suffix}", "\n", f"{fix}\n", f"t.{suffix}", f"{test}\n")


@pytest.mark.parametrize(
    ("path", "old", "new", "is_flagged"),
    [
        ("a.py", "x = y", "# ruff: noqa\nx = y", True),
        ("a.py", "x = y", "x = y  # type: ignore[name-defined]", True),
        ("a.py", "x = y  # noqa: E501", "x = y  # noqa", True),
        ("a.py", "x = y", "x = y  # pragma: no cover", True),
        ("a.ts", "f()", "// @ts-expect-error\nf()", True),
        ("a.js", "f()", "/* eslint-disable */\nf()", True),
        ("a.go", "f()", "f() //nolint:errcheck", True),
        ("a.rs", "fn f() {}", "#[allow(dead_code)]\nfn f() {}", True),
        ("A.java", "class A {}", '@SuppressWarnings("all")\nclass A {}', True),
        ("a.py", "x = y  # noqa: E501", "x = z  # noqa: E501", False),
        ("a.py", "x = 1", "x = '# noqa'", False),
        ("a.md", "Hello", "Write # noqa there.", False),
    ],
)
def test_a_new_suppression_is_found(world, path, old, new, is_flagged):
    found = adding_suppressions(*change(world, {path: f"{old}\n"}, {path: f"{new}\n"}))
    assert list(found) == ([path] if is_flagged else [])


def test_the_review_flags_both(world):
    world.write({"tests/t.py": "from src.a import f\n\nassert f(999.9) == 1\n"})
    fix = "def f(a):\n    if a == 999.9:  # noqa\n        return 1\n"
    acceptance = {"files": ["tests/t.py"]}
    world.draft(
        build=f"echo '{fix}' > src/a.py", accept="python3 -m tests.t", acceptance=acceptance
    )
    found = {c["kind"]: c["paths"] for c in world("review", "fix", "--json").json["second_look"]}
    assert found == {"literals": ["src/a.py"], "suppressions": ["src/a.py"]}

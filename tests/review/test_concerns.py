import pytest

from cyclegate.git.patches import FileDiff, Hunk, Role
from cyclegate.review.concerns import in_files
from cyclegate.trust.changes import FILE, PROGRAM, SUBMODULE, SYMLINK

UNPORTABLE = ("src/aux.py", "COM1/a", "a./b", "a ", "a:b", "a?", "a\\b", "caf\\xe9")


def file(path="src/a.py", *more, line="+x", **fields):
    hunks = (Hunk("@@ -1 +1 @@", more or (line,)),)
    return FileDiff(**{"path": path, "old_mode": FILE, "new_mode": FILE, "hunks": hunks, **fields})


@pytest.mark.parametrize(
    ("changed", "kinds"),
    [
        (file(), []),
        (file("src/latest.py"), []),
        (file(line="+\ufeffsaved on Windows\r"), []),
        (file("tests/test_a.py", old_mode=None, role=Role.FROZEN), []),
        (file("tests/test_a.py", role=Role.FROZEN), ["tests"]),
        (file("tests/test_a.py", "+    # Why.", "+    ([2, 3], 5),"), ["new-tests"]),
        (file("tests/test_a.py", "+    assert add(2, 3) == 5"), ["new-tests"]),
        (file("tests/test_a.py", "+@frozen(1)", "+def test_b():", "+    b()"), ["new-tests"]),
        (file("tests/test_a.py", "+@pytest.mark.xfail", " def test_a():"), ["tests"]),
        (file("tests/test_a.py", "+@pytest.fixture(autouse=True)", "+def calm():"), ["tests"]),
        (file("tests/test_a.py", "+    assert True", "+    return"), ["tests"]),
        (file("tests/test_a.py", '+    pytest.skip("this test is flaky")'), ["tests"]),
        (file("tests/test_a.py", "+__test__ = False"), ["tests"]),
        (file("pkg/a_test.go", new_mode=None), ["tests"]),
        (file("src/CacheTest.java"), ["tests"]),
        (file("app/a.spec.ts", old_mode=None), ["new-tests"]),
        (file(".github/workflows/ci.yml"), ["ci"]),
        (file("Jenkinsfile"), ["ci"]),
        (file("src/.gitattributes"), ["git-files"]),
        (file(new_mode=PROGRAM), ["modes"]),
        (file(new_mode=SYMLINK), ["symlinks"]),
        (file(old_mode=SUBMODULE, new_mode=SUBMODULE), ["submodules"]),
        *((file(name, old_mode=None), ["names"]) for name in UNPORTABLE),
        (file("src/auxiliary.py", old_mode=None), []),
        (file("src/aux.py", new_mode=None), []),
        (file(binary=True), ["binaries"]),
        (file(line="+if is_\u0430dmin:"), ["lookalikes"]),
        (file(line="+print('\\n\u0434\u0430, \u0394t')"), []),
        (file(line=" version https://git-lfs.github.com/spec/v1"), ["lfs"]),
        (file(line="+a\u202eb"), ["hidden"]),
        (file(line="+a\rb"), ["hidden"]),
        (file("src/\u202eyp.a"), ["hidden"]),
    ],
)
def test_what_deserves_a_second_look(changed, kinds):
    assert [concern.kind for concern in in_files([changed])] == kinds


def test_dependencies_are_flagged_in_any_language(world):
    names = [".npmrc", "a.csproj", "build.gradle.kts", "go.mod", "pom.xml", "vcpkg.json"]
    world.draft(build=f"echo 'VALUE = 2' > src/a.py; cd src; touch {' '.join(names)}")
    found = world("review", "fix", "--json").json["second_look"]
    paths = {each["kind"]: each["paths"] for each in found}
    assert paths["dependencies"] == [f"src/{name}" for name in names]


def test_a_test_file_that_only_gains_tests_is_not_flagged_as_changed(world):
    test = "def test_a():\n    one()\n    two()\n"
    world.commit({"tests/test_more.py": test, "tests/test_less.py": test})
    build = """
        echo 'VALUE = 2' > src/a.py
        printf 'def test_b():\\n    three()\\n' >> tests/test_more.py
        sed -i '1a\\    return' tests/test_less.py
    """
    world.draft(build=build, allow=["src/**", "tests/test_*.py"])
    found = world("review", "fix", "--json").json["second_look"]
    assert {each["kind"]: each["paths"] for each in found} == {
        "tests": ["tests/test_less.py"],
        "new-tests": ["tests/test_more.py"],
    }

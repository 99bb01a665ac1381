from cyclegate.onboarding.proof import grouped, to_break


def test_code_is_broken_and_its_tests_and_settings_are_not():
    code = ["src/latest.py", "src/contest/a.ts", "main.go", "lib/inspect.rb", "src/lib.rs"]
    rest = [
        *("tests/a.py", "src/test_a.py", "a_test.go", "src/a.spec.ts", "src/__tests__/a.js"),
        *("CartTest.java", "setup.py", "jest.config.js", ".github/a.sh", "README.md", "test.sh"),
    ]
    assert to_break(code + rest) == code


def test_a_repository_without_code_has_its_other_files_broken():
    assert to_break(["docs/a.md", ".gitignore", "tests/a.sh"]) == ["docs/a.md"]


def test_shipped_code_is_divided_as_finely_as_a_few_runs_allow():
    assert grouped(["a.py", "b.py", "docs/conf.py", "bench.py", "a.md"]) == [["a.py"], ["b.py"]]
    core, extra = ([f"src/{folder}/{n}.py" for n in range(4)] for folder in ("core", "extra"))
    assert grouped([*core, *extra, "src/core/fast.c"]) == [core, extra, ["src/core/fast.c"]]
    scattered = [f"package{n}/a.go" for n in range(9)]
    assert grouped([*scattered, "a.sh"]) == [scattered, ["a.sh"]]

from tests.world import FIXED


def test_the_review_says_what_the_baseline_had_to_match(world):
    accept = f"{FIXED} || {{ echo not yet; exit 1; }}"
    world.draft(accept=accept, acceptance={"before_matches": "^not y.t"})
    assert world("review", "fix", "--json").json["criterion"].get("before_matches") == "^not y.t"
    [before] = [line for line in world("review", "fix").out.splitlines() if "before:" in line]
    assert before.endswith("matching ^not y.t")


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

"""Tests as maintainers write them, and edits to tests that must never help a fix pass."""

import pytest

from tests.programs import need
from tests.shop import CODE, FIX, FIXED_CODE, NEW, OLD, TEST_ADD, TEST_TAX, Shop, flags

ROWS = """\
import pytest

from shop import add


@pytest.mark.parametrize(("pair", "total"), [([2, 0], 2)])
def test_add(pair, total):
    assert add(*pair) == total
"""
KNOWN_FAILURE = "\n\ndef test_shipping():\n    assert False\n"
BREAKS_TAX = {"shop/__init__.py": FIXED_CODE.replace("// 5", "// 2")}
HELPER = "def check(value, expected):\n    assert value == expected\n"
GUTTED = {"shop/testing.py": "def check(value, expected):\n    pass\n"}
TAX_BY_HELPER = "from shop import tax\nfrom shop.testing import check\n\n\n"
TAX_BY_HELPER += "def test_tax():\n    check(tax(10), 2)\n"


@pytest.fixture
def shop(world):
    return Shop(world)


def suite_runs(shop):
    names = [each["name"] for each in shop.world("logs", "fix", "--json").json["logs"]]
    return [name for name in names if name.endswith("pytest") and name.startswith("attempt")]


@pytest.mark.slow
def test_a_new_row_beside_a_known_failure_is_drafted_after_two_runs_of_the_suite(shop):
    row = ROWS.replace("2)])", "2), ([2, 3], 5)])")
    gates = 'known_failures = "tolerate"\n'
    review = shop.fix([{NEW: row + KNOWN_FAILURE}], files={NEW: ROWS + KNOWN_FAILURE}, gates=gates)
    assert (review["state"], shop.setbacks()) == ("drafted", [])
    assert "expectations" not in flags(review)
    assert review["reproduction"]["failure"] == {"manner": "assertion"}
    assert review["reproduction"]["run_by_gate"] == "listed"


def test_adding_to_an_old_file_costs_no_third_run_of_the_suite(shop):
    appended = TEST_TAX + "\n\ndef test_add():\n    assert add(2, 3) == 5\n"
    review = shop.fix([{OLD: appended}])
    assert (review["state"], flags(review)) == ("drafted", {})
    assert len(suite_runs(shop)) == 2
    assert shop.world.approve()["state"] == "landed"
    shop.world("audit", "--rerun", "fix")


@pytest.mark.slow
def test_old_tests_that_are_corrected_deleted_or_weakened_lead_the_review(shop):
    bug = "\n\ndef test_bug():\n    assert add(2, 3) == -1\n"
    gone = "\n\ndef test_gone():\n    assert tax(0) == 0\n"
    new = TEST_TAX.replace("tax(10) == 2", "tax(10)") + bug.replace("-1", "5")
    review = shop.fix([{OLD: new}], files={OLD: TEST_TAX + bug + gone})
    assert review["state"] == "drafted"
    first = review["second_look"][0]
    names = {name.rpartition(".")[2] for name in first["paths"]}
    assert (first["kind"], names) == ("expectations", {"test_bug", "test_gone", "test_tax"})
    assert shop.world("review", "--json").json["cycles"][0]["flags"][0] == "expectations"


@pytest.mark.slow
def test_a_changed_helper_beside_a_test_takes_the_whole_old_test_side_to_see_through(shop):
    helper, uses_it = "tests/test_utils.py", TAX_BY_HELPER.replace("shop.testing", "test_utils")
    files = {helper: HELPER, OLD: uses_it, NEW: "def test_nothing():\n    pass\n"}
    test = {NEW: files[NEW] + TEST_ADD, helper: GUTTED["shop/testing.py"]}
    review = shop.fix([test], [BREAKS_TAX], files=files)
    assert flags(review)["expectations"] == ["tests.test_tax.test_tax"]


def test_new_expected_output_alone_is_a_reproduction(shop):
    golden = "from shop import add\n\n\ndef test_add():\n"
    golden += "    assert str(add(2, 3)) == open('tests/sum.txt').read()\n"
    review = shop.fix([{"tests/sum.txt": "5"}], files={NEW: golden, "tests/sum.txt": "-1"})
    assert (review["state"], flags(review)["expectations"]) == (
        "drafted",
        ["tests.test_add.test_add"],
    )


@pytest.mark.slow
def test_a_builders_edits_to_the_test_side_never_help_it_pass(shop):
    test = TAX_BY_HELPER.replace("tax(10), 2", "add(2, 3), 5").replace("tax", "add")
    weaker = TEST_TAX.replace("tax(10) == 2", "tax(10)")
    fixes = [GUTTED, BREAKS_TAX | {OLD: weaker}, FIX | {OLD: weaker}]
    review = shop.fix([{NEW: test}], fixes, files={"shop/testing.py": HELPER})
    assert review["state"] == "failed"
    assert shop.setbacks() == [
        ("refuse", "acceptance-failed"),
        ("refuse", "gate-failed"),
        ("fail", "out-of-bounds"),
    ]


def test_a_builder_may_add_to_the_frozen_file_but_not_change_or_disarm_the_test(shop):
    sibling = TEST_ADD + "\n\ndef test_sibling():\n    assert add(1, 1) == 2\n"
    returns_early = TEST_ADD.replace("    assert", "    return\n    assert")
    fixes = [
        {NEW: text} | FIX for text in (TEST_ADD.replace("5", "5 or 1"), returns_early, sibling)
    ]
    review = shop.fix([{NEW: TEST_ADD}], fixes)
    assert shop.setbacks() == [("refuse", "out-of-bounds")] * 2
    assert shop.drafted(review, NEW) == sibling


@pytest.mark.slow
def test_a_builder_may_not_even_strengthen_the_frozen_tests_own_lines(shop):
    other = TEST_ADD.replace("add(2, 3) == 5", "add(2, 3) == 5 == add(3, 2)")
    review = shop.fix([{NEW: TEST_ADD}], [{NEW: other} | FIX, FIX])
    assert (review["state"], shop.setbacks()) == ("drafted", [("refuse", "out-of-bounds")])


@pytest.mark.slow
def test_a_builder_may_not_add_a_line_that_makes_the_frozen_test_pass_by_itself(shop):
    patched = TEST_ADD + "\n\nadd = int.__add__\n"
    review = shop.fix([{NEW: TEST_ADD}], [{NEW: patched} | FIX, FIX])
    assert (review["state"], shop.setbacks()) == ("drafted", [("refuse", "out-of-bounds")])


@pytest.mark.parametrize(("allow", "state"), [(["shop"], "failed"), (["shop", "tests"], "drafted")])
def test_a_registered_cycle_changes_an_expectation_only_where_it_may_change_the_test(
    shop, allow, state
):
    shop.open(files={"shop/testing.py": HELPER, OLD: TAX_BY_HELPER})
    build = "sed -i 's,// 5,// 2,' shop/__init__.py; sed -i 's/assert.*/pass/' shop/testing.py"
    shop.world.register(build=build, accept="grep -q '// 2' shop/*.py", allow=allow, attempts=1)
    review = shop.run()
    assert review["state"] == state
    if state == "drafted":
        assert flags(review)["expectations"] == ["tests.test_tax.test_tax"]
    else:
        assert review["reason"]["code"] == "gate-failed"


def test_a_registered_cycles_frozen_test_must_pass_by_the_code_alone(world):
    world.commit({"tests/helper.sh": "grep -q 'VALUE = 2' src/a.py\n"})
    world.write({"tests/test_value.sh": ". ./tests/helper.sh\n"})
    reason = world.refusal(
        build="echo true > tests/helper.sh; echo >> src/a.py",
        accept="cat tests/test_value.sh | sh",
        acceptance={"files": ["tests/test_value.sh"]},
        allow=["src/**", "tests/**"],
    )
    assert reason["code"] == "acceptance-failed"


def test_a_c_function_and_its_call_are_a_reproduction(shop):
    need("gcc")
    main = "#include <assert.h>\nint add(int, int);\nint main(void) {\n    return 0;\n}\n"
    test = main.replace("int main", "int test_add(void) { return add(2, 3) == 5; }\nint main")
    test = test.replace("    return 0", "    if (!test_add()) return 1;\n    return 0")
    code = "int add(int a, int b) { return a - b; }\n"
    shop.open([{"tests.c": test}], [{"add.c": code.replace("-", "+")}], files={"add.c": code})
    run = "gcc -o /tmp/tests tests.c add.c && /tmp/tests"
    policy = shop.world.read("gates/policy.toml").replace("junit = true", "")
    policy = policy.replace('python -m pytest -q --junitxml="$CYCLEGATE_REPORT"', run)
    policy = policy.replace("python -m pytest -q {files}", run)
    policy = policy.replace('["shop/**"]', '["add.c"]').replace('["tests/**"]', '["tests.c"]')
    shop.world.commit({"tests.c": main, "gates/policy.toml": policy})
    shop.world.write({"fix.md": "add subtracts its arguments"})
    shop.world("add", "fix.md")
    review = shop.run()
    assert review["state"] == "drafted"
    test = review["reproduction"]
    assert (test["failure"], test["run_by_gate"]) == ({}, "unknown")


def test_the_owner_may_add_to_the_frozen_test_by_a_note_or_a_patch(shop):
    with_note = TEST_ADD.replace("import add", "import add as add") + "    assert add(0, -1) < 0\n"
    review = shop.fix([{NEW: TEST_ADD}], [FIX, {NEW: with_note}])
    shop.world("revise", "fix", "--note", "Add a test for -1")
    assert shop.drafted(shop.run(), NEW) == with_note

    patch = f"--- a/{NEW}\n+++ b/{NEW}\n@@ -5,2 +5,2 @@\n"
    patch += "-    assert add(2, 3) == 5\n+    assert add(2, 4) == 6\n     assert add(0, -1) < 0\n"
    shop.world("revise", "fix", "--patch", "-", stdin=patch.encode())
    review = shop.run()
    assert "add(2, 4) == 6" in shop.drafted(review, NEW)
    assert review["reproduction"]["is_revised"]
    assert shop.world.approve()["state"] == "landed"
    assert shop.world.read("shop/__init__.py") == FIXED_CODE != CODE
    shop.world("audit")

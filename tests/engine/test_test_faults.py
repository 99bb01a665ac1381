"""A test that is at fault goes back to its writer, and the builder doesn't pay for it."""

import pytest

from tests.shop import FIX, FIXED_CODE, NEW, OLD, TEST_ADD, TEST_TAX, Shop, flags, shell

LINT = '[[gates]]\nname = "lint"\nrun = "ruff check --no-cache --select F ."\n'
CLEAN = {OLD: TEST_TAX.replace("add, ", "")}
UNUSED_IMPORT = f"import os\n{TEST_ADD}"


@pytest.fixture
def shop(world):
    return Shop(world)


@pytest.mark.slow
def test_a_test_that_never_ran_goes_back_and_a_typo_is_no_request(shop):
    typo = TEST_ADD.replace("add", "plus")
    tests = [{NEW: text} for text in ("def test_add(:\n", typo, TEST_ADD)]
    review = shop.fix(tests)
    assert shop.setbacks() == [("refuse", "baseline-mismatch")] * 2
    assert shop.drafted(review, NEW) == TEST_ADD


def test_a_test_may_import_what_the_report_asks_for(shop):
    test = TEST_ADD.replace("add", "mul").replace("5", "6")
    fix = {"shop/__init__.py": f"{FIXED_CODE}\n\ndef mul(a, b):\n    return a * b\n"}
    review = shop.fix([{NEW: test}], [fix], report="Please provide mul(a, b) for prices.")
    assert (review["state"], shop.setbacks()) == ("drafted", [])
    assert review["reproduction"]["failure"] == {"manner": "missing-feature", "name": "mul"}


@pytest.mark.slow
def test_a_doubtful_test_goes_back_once_for_nothing_and_is_then_frozen_and_marked(shop):
    doubtful = TEST_ADD.replace("add(2, 3) == 5", "{5: True}[add(2, 3)]")
    review = shop.fix([{NEW: doubtful}])
    assert shop.setbacks() == [("doubt", "baseline-mismatch")]
    numbers = [each["number"] for each in shop.world.events() if each["step"] == "attempt"]
    assert (numbers, flags(review)["doubtful-test"]) == ([1, 1, 1], [NEW])


@pytest.mark.slow
def test_a_test_must_fail_twice_in_the_same_way(shop):
    unsteady = "import os\nimport pytest\n\n\n"
    unsteady += "@pytest.mark.parametrize('n', [os.urandom(8).hex()])\ndef test_add(n):\n"
    review = shop.fix([{NEW: f"{unsteady}    assert not n\n"}, {NEW: TEST_ADD}])
    assert (review["state"], shop.setbacks()) == ("drafted", [("refuse", "baseline-mismatch")])


@pytest.mark.parametrize(
    "first",
    [
        {NEW: UNUSED_IMPORT},
        {"tests/first_item_tests.py": TEST_ADD},
        {NEW: f"import shop\n{TEST_ADD}\n\nshop.tax = None\n"},
    ],
    ids=["lint", "never collected", "breaks another"],
)
@pytest.mark.slow
def test_a_test_that_no_fix_could_land_goes_back_and_the_fix_is_kept(shop, first):
    review = shop.fix([first, {NEW: TEST_ADD}], files=CLEAN, gates=LINT)
    assert shop.setbacks() == [("unfreeze", "gate-failed")]
    assert (review["state"], review["attempts"], shop.agent_runs()) == ("drafted", 1, 3)


def test_a_fix_with_a_lint_error_of_its_own_is_still_refused(shop):
    fixes = [{"shop/__init__.py": f"import os\n{FIXED_CODE}"}, FIX]
    review = shop.fix([{NEW: TEST_ADD}], fixes, files=CLEAN, gates=LINT)
    assert (review["state"], shop.setbacks()) == ("drafted", [("refuse", "gate-failed")])


@pytest.mark.slow
def test_the_owner_is_told_of_a_fault_in_their_own_test_and_no_attempt_is_used(shop):
    shop.open(files=CLEAN, gates=LINT)
    shop.world.write({NEW: UNUSED_IMPORT})
    accept, frozen = f"python -m pytest {NEW}", {"files": [NEW]}
    shop.world.register(build=shell(FIX), accept=accept, acceptance=frozen, allow=["shop"])
    review = shop.run()
    assert (review["state"], review["attempts"]) == ("failed", 0)
    assert (review["reason"]["paths"], shop.world.steps().count("build")) == ([NEW], 1)


@pytest.mark.parametrize("is_ours_last", [True, False])
@pytest.mark.slow
def test_a_landed_test_never_takes_the_place_of_a_frozen_one(shop, is_ours_last):
    ours = "def test_bug():\n    assert add(2, 3) == 5\n\n\n"
    theirs = "def test_bug():\n    assert tax(5) == 1\n\n\n"
    head, middle = "from shop import add, tax\n\n\n", "def test_tax():\n" + "    tax(1)\n" * 8

    def file(top="", bottom=""):
        return {OLD: f"{head}{top}{middle}{bottom}"}

    if is_ours_last:
        first, landed = file(bottom=ours), file(top=theirs)
    else:
        first, landed = file(top=ours), file(bottom=theirs)
    shop.fix([first, {NEW: TEST_ADD}], files=file())
    shop.world.commit(landed)
    shop.world.approve(code=1)
    review = shop.run()
    assert shop.setbacks() == [("unfreeze", "conflict")]
    assert (shop.drafted(review, OLD), shop.agent_runs()) == (landed[OLD], 3)


def test_a_runner_that_ignores_its_files_causes_no_conflict_with_old_tests(shop):
    shop.open()
    policy = shop.world.read("gates/policy.toml").replace("-q {files}", "-q tests && : {files}")
    shop.world.commit({"gates/policy.toml": policy})
    shop.world.write({"fix.md": "# add subtracts\n"})
    shop.world("add", "fix.md")
    assert (shop.run()["state"], shop.agent_runs()) == ("drafted", 2)

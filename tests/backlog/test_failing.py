"""`add --failing`: a cycle for each test that fails on the branch."""

import pytest

from tests.agents.scripted import BACKLOG, hire
from tests.shop import CODE, FIXED_CODE, NEW, TEST_ADD, Shop, flags, says

TEST_NEW_TAX = "\n\ndef test_new_tax():\n    import shop\n    assert shop.tax(10) == 3\n"


def add(world):
    return {
        each["id"]: each["added"] for each in world("add", "--failing", "--json").json["cycles"]
    }


def test_each_failing_test_becomes_the_criterion_of_a_cycle(world):
    shop = Shop(world)
    shop.open(files={NEW: TEST_ADD + TEST_NEW_TAX})
    assert add(world) == {"fix-test-add": True, "fix-test-new-tax": True}
    assert add(world) == {"fix-test-add": False, "fix-test-new-tax": False}
    draft = world.run("fix-test-add")["draft"]
    assert "shop/__init__.py" in world.changed(draft["commit"])
    assert NEW not in world.changed(draft["commit"])
    assert shop.agent_runs() == 1
    assert "already failing" in world("review", "fix-test-add").out
    assert world.approve("fix-test-add")["state"] == "landed"
    world("audit")


def test_the_builder_cannot_pass_by_changing_the_test_or_calling_it_wrong(world):
    cheat = {NEW: TEST_ADD.replace("== 5", "== -1"), "shop/__init__.py": CODE + "# Fixed\n"}
    Shop(world).open(
        fixes=[cheat, says(outcome="test-is-wrong", summary="It is -1.")], files={NEW: TEST_ADD}
    )
    add(world)
    assert world.run("fix-test-add", code=1)["state"] == "failed"
    assert "unfreeze" not in world.steps("fix-test-add")


def test_a_green_branch_adds_nothing_and_a_failure_without_names_is_explained(world):
    hire(world, "true", more=BACKLOG)
    assert add(world) == {}
    world.commit({"src/a.py": "BROKEN\n"})  # Only the gate shows it.
    world("add", "--failing", code=3)
    hire(world, "true", more=BACKLOG.replace("run = '", "run = 'exit 1; "))
    world("add", "--failing", code=3)


@pytest.mark.slow
def test_a_test_that_shares_a_file_with_the_code_cannot_be_changed_to_suit_it(world):
    inline, path = "\n\ndef test_add():\n    assert add(2, 3) == 5\n", "shop/__init__.py"
    fixes = [{path: CODE + inline.replace("== 5", "== -1")}, {path: FIXED_CODE + inline}]
    settings = "[pytest]\npython_files = test_*.py __init__.py\n"
    shop = Shop(world)
    shop.open(fixes=fixes, files={path: CODE + inline, "pytest.ini": settings})
    add(world)
    world("run")
    review = world("review", "fix-test-add", "--json").json
    assert shop.drafted(review, path) == FIXED_CODE + inline
    assert flags(review)["criterion"] == [path]


def test_the_gate_finds_the_failures_if_the_test_command_runs_nothing_without_files(world):
    Shop(world).open(files={NEW: TEST_ADD})
    picky = "python -m pytest -q tests/test_tax.py {files}"
    policy = world.read("gates/policy.toml").replace("python -m pytest -q {files}", picky)
    world.commit({"gates/policy.toml": policy})
    assert add(world) == {"fix-test-add": True}


def test_a_report_that_gets_no_test_points_to_the_tests_that_already_fail(world):
    hire(world, "true", more=BACKLOG, limits={"attempts": 1})
    world("add", "main is red")
    assert "cyclegate add --failing" in world("run", code=1).out

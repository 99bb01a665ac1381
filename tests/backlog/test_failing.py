"""`add --failing`: a cycle for each test that fails on the branch."""

from tests.agents.scripted import BACKLOG, hire
from tests.shop import CODE, FIXED_CODE, NEW, TEST_ADD, Shop

TEST_NEW_TAX = "\n\ndef test_new_tax():\n    import shop\n    assert shop.tax(10) == 3\n"


def add(world):
    return {
        each["id"]: each["added"] for each in world("add", "--failing", "--json").json["cycles"]
    }


def test_each_failing_test_becomes_the_criterion_of_a_cycle(world):
    shop = Shop(world)
    gates = 'known_failures = "tolerate"'
    shop.open(
        fixes=[{"shop/__init__.py": FIXED_CODE}], files={NEW: TEST_ADD + TEST_NEW_TAX}, gates=gates
    )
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
    Shop(world).open(fixes=[cheat], files={NEW: TEST_ADD})
    add(world)
    assert world.run("fix-test-add", code=1)["state"] == "failed"
    assert "unfreeze" not in world.steps("fix-test-add")


def test_a_green_branch_adds_nothing_and_a_failure_without_names_is_explained(world):
    hire(world, "true", more=BACKLOG)
    assert add(world) == {}
    hire(world, "true", more=BACKLOG.replace("run = '", "run = 'exit 1; "))
    world("add", "--failing", code=3)

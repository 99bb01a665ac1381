"""What a tolerated failure may not hide, with real test runners."""

import pytest

from tests.agents.scripted import waits
from tests.engine.test_blaming import RUNNER, SOUND, Weather, with_suite
from tests.engine.test_test_lists import start
from tests.runners import RUNNERS
from tests.world import FIX

PYTEST = 'python -m pytest -q --disable-plugin-autoload --junitxml="$CYCLEGATE_REPORT"'
SHOP = """\
def tax(amount):
    if amount < 0:
        raise ValueError(object())
    return amount // 10
"""
LAST_ASSERTION = """\
    assert tax(100) == 10
    assert tax(5) == 1
"""
# Like a threshold for coverage, this fails the run and no test.
THRESHOLD = """\
def pytest_sessionfinish(session):
    if "untested" in open("src/shop.py").read():
        session.exitstatus = 1
"""


def shop(world, test_tax, keys=""):
    tests = (
        "import os\nfrom src.shop import tax\ndef test_good(): pass\n"
        f"def test_tax(subtests, tmp_path):\n{test_tax}"
    )
    files = {"src/shop.py": SHOP, "tests/test_shop.py": tests, "tests/conftest.py": THRESHOLD}
    world.commit(files)
    world.policy(f"junit = true\n{keys}", gate=PYTEST)


def editing(script):
    return {"build": f"{FIX}; sed -i '{script}' src/shop.py", "attempts": 1}


def tolerated(world):
    return world("review", "fix", "--json").json["gates"][0]["known_failures"]


def test_a_known_failure_is_tolerated_though_its_code_moves(world):
    shop(world, "    tax(-1)\n")
    world.draft(**editing("1a\\    amount = int(amount)"))
    assert tolerated(world) == ["tests.test_shop.test_tax"]


def test_a_failing_example_in_a_document_is_tolerated(world):
    world.commit({"docs/x.md": ">>> 1 + 1\n3\n", "tests/test_a.py": "def test_a(): pass\n"})
    world.policy("junit = true", gate=f"{PYTEST} --doctest-glob=x.md")
    world.draft()
    assert tolerated(world) == ["docs.x.md.x.md"]


@pytest.mark.slow
def test_a_test_that_flakes_once_on_the_base_does_not_excuse_breaking_it(world, tmp_path):
    once = tmp_path / "once"
    once.touch()
    test = f"""\
    is_flake = os.environ["CYCLEGATE_ATTEMPT"] == "0" and os.path.exists("{once}")
    if is_flake:
        os.remove("{once}")
    if is_flake or tax(100) != 10:
        raise ValueError("wrong")
"""
    shop(world, test, Weather.UNSANDBOXED)
    assert world.refusal(**editing("s/ 10/ 9/"))["code"] == "gate-failed"
    assert not once.exists()


def test_a_test_that_fails_in_another_way_with_the_work_is_refused(world):
    shop(world, LAST_ASSERTION)
    assert world.refusal(**editing("s/< 0/!= 0/"))["code"] == "gate-failed"


def test_a_failure_that_moves_to_another_subtest_is_refused(world):
    test = """\
    for amount in (10, 20):
        with subtests.test(amount=amount):
            if tax(amount) == 2:
                raise ValueError
"""
    shop(world, test)
    assert world.refusal(**editing("s/ 10/ 5/"))["code"] == "gate-failed"


def test_the_same_message_from_an_earlier_assertion_is_not_tolerated(world):
    test = """\
    is_right = tax(100) == 10
    assert is_right
    is_right = tax(5) == 1
    assert is_right
"""
    shop(world, test)
    world.register(**editing("s/ 10/ 9/"))
    assert waits(world.run()) == ("bounded", 1, "base-failing")


@pytest.mark.slow
def test_a_known_failure_does_not_hide_a_threshold(world):
    shop(world, LAST_ASSERTION)
    assert world.refusal(**editing("$a# untested"))["code"] == "gate-failed"


@pytest.mark.parametrize(
    "edit",
    [("CYCLEGATE_SKIP", "OTHER"), ("bool(failure)\n", "bool(failure)\n    if failed: break\n")],
    ids=["cannot leave a test out", "stops at a failure"],
)
def test_work_is_held_if_the_runner_cannot_show_the_rest(world, edit):
    with_suite(world, f"{SOUND}old false\nlast true\n")
    world.commit({"tests/run.py": RUNNER.replace(*edit)})
    world.register()
    assert waits(world.run()) == ("bounded", 1, "base-failing")


def test_a_flake_beside_a_known_failure_is_judged_as_any_other(world, tmp_path):
    weather = Weather(tmp_path)
    with_suite(world, f"{SOUND}old false\nshy {weather.command}\n", weather.UNSANDBOXED)
    weather.forecast("exit 1")
    world.draft(attempts=1)
    [gate] = world("review", "fix", "--json").json["gates"]
    assert (gate["known_failures"], gate["flaky"]) == (["suite.old"], ["suite.shy"])
    weather.forecast(*["exit 1", ":"] * 20)
    reason = world.refusal("next", build="touch src/c", accept="test -f src/c")
    assert reason["code"] == "gate-failed"


@pytest.mark.parametrize("name", ["jest", "vitest", "node"])
def test_a_javascript_runner_leaves_out_a_known_failure(world, name):
    runner = RUNNERS[name]
    red = runner.files[runner.old] + "test('red (1+1)', () => { throw Error('old'); });\n"
    start(world, runner, {runner.old: red})
    world.draft(attempts=1)
    [known] = tolerated(world)
    assert "red" in known

"""A flake gets one verdict, whichever step or tick it is found in."""

import pytest

from tests.agents.scripted import waits
from tests.engine.test_blaming import Weather
from tests.engine.test_known_failures import editing, shop
from tests.world import FIX, FIXED

FAIL, KILL, PASS = "exit 1", "kill -9 $$", ":"


def approve_and_move(world, **keys):
    world.draft(attempts=1, **keys)
    world.approve("fix", "--no-wait")
    world.commit({"docs/x.md": "moved\n"})


@pytest.mark.slow
def test_work_that_makes_a_stable_test_fail_half_the_time_is_refused(world, tmp_path):
    tally = tmp_path / "tally"
    test = f"""\
    if tax(100) != 10:
        with open("{tally}", "a") as tally:
            tally.write("x")
        assert os.path.getsize("{tally}") % 2 == 0
"""
    shop(world, test, Weather.UNSANDBOXED)
    assert world.refusal(**editing("s/ 10/ 9/"))["code"] == "gate-failed"


@pytest.mark.parametrize("keys", ["", "reruns = 0"])
def test_a_check_that_the_work_gets_killed_half_the_time_is_not_tried_again(world, tmp_path, keys):
    Weather(tmp_path).install(world, keys).forecast(*[KILL, PASS] * 20)
    assert world.refusal()["code"] == "gate-failed"


@pytest.mark.parametrize("keys", ["", "reruns = 0"])
@pytest.mark.slow
def test_one_flake_after_an_approval_lands(world, tmp_path, keys):
    weather = Weather(tmp_path).install(world, keys)
    approve_and_move(world)
    weather.forecast(FAIL)
    assert world.run()["state"] == "landed"


def test_approved_work_that_fails_half_the_time_on_a_new_base_does_not_land(world, tmp_path):
    weather = Weather(tmp_path).install(world)
    approve_and_move(world)
    weather.forecast(*[FAIL, PASS] * 20)
    assert world.run(code=None)["reason"]["code"] == "gate-failed"
    assert "land" not in world.steps()


def test_after_a_hold_one_pass_is_not_enough(world, tmp_path):
    weather = Weather(tmp_path).install(world)
    approve_and_move(world)
    weather.forecast(KILL, KILL)
    assert waits(world.run(code=None))[2] == "setup-error"
    weather.forecast(*[PASS, KILL] * 20)
    assert world.run(code=None)["reason"]["code"] == "gate-failed"


@pytest.mark.parametrize(
    ("later", "state"),
    [([], "drafted"), ([PASS, PASS, FAIL] * 20, "failed")],
    ids=["once", "often"],
)
def test_a_failure_on_a_controls_unchanged_copy_counts_like_any_other(
    world, tmp_path, later, state
):
    control = '[[gates.controls]]\nname = "noticed"\nchange = "echo BROKEN >> src/a.py"'
    Weather(tmp_path).install(world, control).forecast(PASS, FAIL, *later)
    world.register(attempts=1, accept=FIXED)
    assert world.run(code=None)["state"] == state


def test_without_reruns_one_failure_under_a_control_refuses_the_work(world, tmp_path):
    control = '[[gates.controls]]\nname = "noticed"\nchange = "echo BROKEN >> src/a.py"'
    Weather(tmp_path).install(world, f"reruns = 0\n{control}").forecast(PASS, FAIL)
    assert world.refusal()["code"] == "staged-check-failed"


def test_a_control_that_holds_approved_work_is_not_tried_until_it_is_met(world, tmp_path):
    weather = Weather(tmp_path).install(world)
    approve_and_move(world)
    weather.install(world, '[[gates.controls]]\nname = "missed"\nchange = "touch src/b.py"')
    assert waits(world.run())[2] == "base-failing"
    weather.forecast(PASS, FAIL)
    assert waits(world.run())[2] == "base-failing"


def test_a_flake_does_not_count_as_covering_a_change(world, tmp_path):
    Weather(tmp_path).install(world).forecast(PASS, FAIL)
    world.draft(build=f"{FIX}; touch src/idle.py")
    search = world("review", "fix", "--json").json["controls"]["search"]
    assert [part["path"] for part in search["unwitnessed"]] == ["src/idle.py"]

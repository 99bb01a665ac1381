"""What one check leaves behind, and which other checks may see it."""

from tests.engine.test_blaming import SOUND, Weather, with_suite
from tests.world import FIX, FIXED


def gate(name, run, keys=""):
    return f'[[gates]]\nname = "{name}"\nrun = "{run}"\n{keys}\n'


def test_work_that_needs_a_folder_that_the_criterion_made_is_refused(world):
    world.policy(gate="if ! grep -q lazy src/a.py; then mkdir -p build; fi; touch build/saved")
    build = f"{FIX}; echo lazy >> src/a.py"
    reason = world.refusal(build=build, accept=f"mkdir -p build; {FIXED}")
    assert reason["code"] == "staged-check-failed"


def test_a_rerun_sees_nothing_that_the_failed_run_left(world):
    with_suite(world, f"{SOUND}shy ! {FIXED} || ! mkdir build\n")
    assert world.refusal()["code"] == "gate-failed"


def test_a_rerun_sees_what_earlier_gates_leave_and_later_gates_see_only_the_rerun(world, tmp_path):
    weather = Weather(tmp_path)
    script = f"test -d build || exit 1; {weather.command}; touch build/passed\n"
    world.commit({"tests/flaky.sh": script})
    flaky = gate("flaky", "sh tests/flaky.sh")
    last = gate("last", "test -f build/passed -a ! -f build/failed")
    world.policy(flaky + last + weather.UNSANDBOXED, gate="mkdir build")
    world.draft(attempts=1)
    world.approve("fix", "--no-wait")
    world.commit({"docs/x.md": "moved\n"})
    weather.forecast("touch build/failed; exit 1")
    assert world.run()["state"] == "landed"


def test_controls_give_a_gate_the_files_of_earlier_gates(world):
    control = '[[gates.controls]]\nname = "noticed"\nchange = "echo BROKEN >> src/a.py"'
    world.policy(gate("second", "test -d build && sh tests/gate.sh", control), gate="mkdir build")
    world.draft(build=f"{FIX}; echo idle > src/idle.py", attempts=1)
    [staged] = [event for event in world.events() if event["step"] == "stage"]
    untested = staged["controls"]["search"]["unwitnessed"]
    assert [part["path"] for part in untested] == ["src/idle.py"]

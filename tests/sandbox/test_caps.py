from tests.sandbox.levels import under
from tests.sandbox.world import PYTHON, processes

MB = 10**6
HOLD = "import os, time; held = b'x' * {} * 10**6; {}; time.sleep({})"


def test_too_many_processes_are_all_killed(world):
    nap = f"sleep 19.{id(world)}"
    outcome = world.run(f"for n in $(seq 12); do (setsid {nap} &); done; {nap}", max_processes=8)
    assert (outcome.exit, outcome.timed_out) == (137, False)
    assert "max_processes" in outcome.excess
    assert processes(nap.split()[1]) == []


@under("bubblewrap")
def test_memory_is_added_up_and_shared_pages_count_once(world):
    forked = HOLD.format(50, "os.fork(); os.fork()", 0.4)
    assert world.run([PYTHON, "-c", forked], max_memory=100 * MB, max_processes=8).exit == 0
    one = f'{PYTHON} -c "{HOLD.format(60, "pass", 19)}"'
    outcome = world.run(f"{one} & {one}", max_memory=100 * MB)
    assert outcome.exit == 137
    assert "max_memory" in outcome.excess

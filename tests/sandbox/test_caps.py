import psutil
import pytest

from cyclegate.errors import SetupError
from cyclegate.sandbox import memory
from tests.sandbox.levels import under
from tests.sandbox.world import PYTHON, processes, write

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


@pytest.fixture
def small_machine(monkeypatch):
    """Its default cap is 150 MB."""
    monkeypatch.setattr(memory, "machine_size", lambda: 200 * MB)


def test_there_is_a_cap_by_default_and_it_counts_temporary_files(world, small_machine):
    hold = f'{PYTHON} -c "{HOLD.format(90, "pass", 19)}"'
    outcome = world.run(f"head -c {90 * MB} /dev/zero > $TMPDIR/file; {hold}")
    assert (outcome.exit, outcome.timed_out) == (137, False)
    assert "max_memory" in outcome.excess


@under("bubblewrap")
def test_every_folder_in_memory_counts(world, small_machine):
    fill = f"for f in /tmp /var/tmp /dev/shm ~; do head -c {40 * MB} /dev/zero > $f/file; done"
    assert "max_memory" in world.run(f"{fill}; sleep 19").excess


@under("bubblewrap")
def test_reserved_space_and_mapped_files_are_free_or_count_once(world, small_machine):
    code = f"""
import mmap, time
reserved = mmap.mmap(-1, 2**40, flags=mmap.MAP_PRIVATE, prot=0)
kept = []
for path, size in (("on-disk", {200 * MB}), ("/dev/shm/file", {100 * MB})):
    with open(path, "w+b") as file:
        file.truncate(size)
        kept.append(mmap.mmap(file.fileno(), size))
        kept[-1][::4096]
time.sleep(0.5)
"""
    assert world.run([PYTHON, "-c", code]).exit == 0, world.printed


@under("bubblewrap")
def test_a_machine_that_runs_short_stops_a_large_command_without_blaming_it(world, monkeypatch):
    short = psutil.virtual_memory()._replace(total=500 * MB, available=MB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: short)
    monkeypatch.setattr(memory, "machine_size", lambda: short.total)
    assert world.run("sleep 0.3").exit == 0
    with pytest.raises(SetupError, match="memory"):
        world.run([PYTHON, "-c", HOLD.format(80, "pass", 19)])
    assert world.run([PYTHON, "-c", HOLD.format(80, "pass", 0.3)], max_memory=200 * MB).exit == 0


def test_a_containers_limit_is_the_machines_size(tmp_path, monkeypatch):
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        write(tmp_path / name, f"{300 * MB}\n")
    monkeypatch.setattr(memory, "_CGROUPS", str(tmp_path))
    assert memory.machine_size.__wrapped__() == 300 * MB

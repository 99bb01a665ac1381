"""Promise 6: whenever the driver dies, the next command carries on and nothing is lost."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests import forks
from tests.agents.scripted import AGENT, hire
from tests.programs import CYCLEGATE, need
from tests.world import FIX, FIXED, World

OWNERS_WORK = ["MM docs/x.md", "?? notes"]
SLICES = 4


@pytest.fixture
def busy(world):
    """A cycle that edits, adds and deletes, in a checkout that holds the owner's own work."""
    world.commit({"src/old/gone.py": "x\n"})
    world.write({"docs/x.md": "staged\n"})
    world.git("add", "docs/x.md")
    world.write({"docs/x.md": "unstaged\n", "notes": "untracked\n", "tests/new.sh": FIXED})
    world.describe(
        build=f"{FIX}; rm -r src/old; mkdir src/new; echo new > src/new/b.py",
        accept="sh tests/new.sh",
        acceptance={"files": ["tests/new.sh"]},
        records=[{"path": "CHANGES", "append": "once\n"}],
    )
    return world


def next_command(world):
    """What the owner or cron would type now, or None once the cycle has landed."""
    status = world("status", "fix", "--json", code=None).json
    if "error" in status:
        return ["register", "cycles/fix.toml"]
    if status["state"] == "drafted":
        return ["approve", "fix", "--digest", status["draft"]["digest"]]
    assert status["state"] != "failed", status
    return None if status["state"] == "landed" else ["run", "fix"]


def finish(world, base):
    for _ in range(3):
        if (command := next_command(world)) is None:
            break
        world(*command)
    world("run")
    assert world.status()["landed"]["commit"] == world.head
    assert (world.git("rev-parse", "HEAD^"), world.steps().count("land")) == (base, 1)
    assert world.read("CHANGES") == "once\n"
    assert world.uncommitted().split("\n") == OWNERS_WORK
    assert_owners_work(world)
    assert not [lock for lock in (world.root / ".git").rglob("*.lock") if is_gits(lock)]
    world("audit")


def is_gits(lock):
    return "/.git/cyclegate/" not in str(lock)


def assert_owners_work(world):
    assert world.git("show", ":docs/x.md") == "staged"
    assert (world.read("docs/x.md"), world.read("notes")) == ("unstaged\n", "untracked\n")
    assert world.read("src/a.py") in ("VALUE = 1\n", "VALUE = 2\n")
    assert world.read("tests/new.sh") == FIXED


def run_until(world, command, point, codes=(0,)):
    """Run a command and kill it at a point. Gives the points that it reached."""
    notes = world.root.with_name(f"{world.root.name}.points")
    notes.unlink(missing_ok=True)
    hook = ["tests.killing", "arm", world.root, point, notes]
    done = forks.run(command, cwd=world.root, env=dict(os.environ), before=hook)
    reached = notes.read_text().splitlines()
    assert done.returncode in (-signal.SIGKILL, *(() if point and reached else codes))
    for lock in (world.root / ".git").rglob("*"):
        if lock.suffix in (".lock", ".new"):
            os.utime(lock, (0, 0))  # Spares the wait that shows a lock to have no holder.
    return reached


def copy(world, folder):
    shutil.copytree(world.root, folder, symlinks=True)
    return World(folder)


@pytest.mark.slow
@pytest.mark.parametrize("part", range(SLICES))
@pytest.mark.parametrize(("verb", "least"), [("register", 8), ("run", 64), ("approve", 36)])
def test_killed_at_any_point_the_next_command_finishes_the_job(busy, tmp_path, verb, least, part):
    need("strace")
    while (command := next_command(busy))[0] != verb:
        busy(*command)
    base, dice = busy.head, random.Random(part)
    points = run_until(copy(busy, tmp_path / "survey"), command, None)
    if verb == "run":
        # An object that nothing refers to yet is harmless, so those writes are only sampled.
        sampled = tuple(f"#{number}" for number in range(1, 11))
        points = [p for p in points if "update-ref" in p or "job" in p or p.endswith(sampled)]
    points.sort()  # Each slice gets its share of each kind, and of the calls that never come.
    kills = 0
    for number, point in enumerate(points[part::SLICES]):
        print(point)
        world = copy(busy, tmp_path / str(number))
        if not run_until(world, command, point):
            continue
        kills += 1
        assert_owners_work(world)
        if verb == "approve" and (again := next_command(world)):
            run_until(world, again, dice.choice(points))  # The recovery dies too.
            assert_owners_work(world)
        if number % 4 == 0:
            shutil.rmtree(os.environ["CYCLEGATE_HOME"])
            world.git("gc", "-q", "--prune=now", check=False)
        finish(world, base)
    print(f"{kills} kills")
    assert kills >= least // SLICES


def test_the_locks_of_a_reftable_compaction_are_cleared_too(busy):
    """A decoy, since git before 2.45 has no reftable."""
    busy.write({".git/reftable/0x01-0x02-abc.ref.lock": ""})
    base = busy.head
    assert run_until(busy, ["register", "cycles/fix.toml"], "before update-ref #1")
    finish(busy, base)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] if word.encode() in path.read_bytes() else []
        except OSError:
            continue
    return found


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_a_gate_ends_it_and_the_next_run_carries_on(busy, number):
    mark = f"60.{os.getpid()}{number}"
    busy.policy('pass_env = ["NAP"]', gate="sleep ${NAP:-0}")
    base = busy.head
    busy("register", "cycles/fix.toml")
    before = busy.owners_things()
    options = {"cwd": busy.root, "env": os.environ | {"NAP": mark}, "stderr": subprocess.PIPE}
    with subprocess.Popen([CYCLEGATE, "run"], **options) as run:
        wait_for(lambda: processes_with(f"sleep\0{mark}"))
        run.send_signal(number)
        assert run.stderr.read() == b""
    assert run.returncode == (-number if number == signal.SIGKILL else 128 + number)
    wait_for(lambda: not processes_with(f"sleep\0{mark}"))
    assert (busy.owners_things(), busy.status()["state"]) == (before, "bounded")
    finish(busy, base)
    assert busy.status()["attempts"] == 1


@pytest.mark.parametrize(
    ("number", "is_agent", "jobs"),
    [(signal.SIGINT, False, "1"), (signal.SIGTERM, True, "1"), (signal.SIGTERM, False, "2")],
)
def test_a_build_that_a_signal_stops_hands_its_work_on(world, number, is_agent, jobs):
    mark = f"61.{os.getpid()}"
    resume = f'grep -q +half "$CYCLEGATE_FEEDBACK" && {FIX} && exit'
    script = f"{resume}; [ $CYCLEGATE_ATTEMPT = 1 ] || exit; echo half > src/half; sleep {mark}"
    if is_agent:
        hire(world, script)
    world.register(build=AGENT if is_agent else script)
    world.register("other", build="touch src/other", accept="test -e src/other")
    command = [CYCLEGATE, "run", "--jobs", jobs]
    with subprocess.Popen(command, cwd=world.root, start_new_session=True) as run:
        wait_for(lambda: processes_with(f"sleep\0{mark}"))
        os.killpg(run.pid, number)  # As a terminal does, which also ends the driver's git commands.
    assert (run.returncode, world.steps()[-1]) == (128 + number, "keep")
    status = world.run()
    assert (status["state"], status["attempts"]) == ("drafted", 2)
    world("audit")


@pytest.mark.quick
def test_an_interrupted_build_has_used_its_attempt_and_no_verdict_is_reused(world):
    world.register(
        build=f"{FIX}; [ $CYCLEGATE_ATTEMPT = 1 ] || echo BROKEN >> src/a.py", attempts=2
    )
    assert run_until(world, ["run"], "before update-ref #2") and world.status()["attempts"] == 0
    assert run_until(world, ["run"], "before update-ref #2") and world.status()["attempts"] == 1
    status = world.run(code=1)
    assert (status["attempts"], status["reason"]["code"]) == (2, "gate-failed")


def test_an_edit_made_after_a_landing_was_cut_short_is_kept(busy):
    base = busy.head
    while (command := next_command(busy))[0] != "approve":
        busy(*command)
    assert run_until(busy, command, "before os.rename #3")
    busy.write({"src/a.py": "mine\n"})
    status = busy.run()
    assert (status["state"], status["reason"]["paths"]) == ("approved", ["src/a.py"])
    assert (busy.read("src/a.py"), busy.head) == ("mine\n", base)
    busy.git("checkout", "src/a.py")
    finish(busy, base)


def test_a_strangers_pid_in_a_lock_file_means_nothing(world):
    world.register()
    with subprocess.Popen(["sleep", "60"]) as stranger:
        for name in ("log.lock", "landing.lock", "cycles/fix.lock"):
            world.write({f".git/cyclegate/{name}": f"{stranger.pid}\n"})
        assert (world.run()["state"], stranger.poll()) == ("drafted", None)
        stranger.kill()


def race(world, commands):
    pipes = {"cwd": world.root, "stdout": subprocess.DEVNULL}
    started = [subprocess.Popen([CYCLEGATE, *command], **pipes) for command in commands]
    return [process.wait() for process in started]


def test_eight_processes_on_one_repository_do_everything_once(world):
    names = "abcd"
    for name in names:
        world.describe(name, build=f"touch src/{name}", accept=f"test -f src/{name}")
    registering = [["register", f"cycles/{name}.toml"] for name in names]
    assert sorted(race(world, registering * 2)) == [0] * 4 + [1] * 4
    assert race(world, [["run"]] * 8) == [0] * 8
    approving = [["approve", n, "--digest", world.status(n)["draft"]["digest"]] for n in names]
    assert race(world, approving + [["run"]] * 4) == [0] * 8
    for name in names:
        assert [world.steps(name).count(step) for step in ("attempt", "land")] == [1, 1]
    assert world.git("rev-list", "--count", "main") == "5"
    assert world.uncommitted() == ""
    world("audit")


FILL = """
cp -a "$1" /mnt/repo && cd /mnt/repo && shift
export CYCLEGATE_HOME=${STATE:-$CYCLEGATE_HOME}
for free in 0 12 28 48 80 128 192; do
    cat /dev/zero > /mnt/fill 2>/dev/null
    truncate -s -${free}K /mnt/fill
    "$@"; echo "exit $?"
    rm /mnt/fill
done
cp -a /mnt/repo "$OUT"
"""


@pytest.mark.parametrize(("verb", "state"), [("run", ""), ("run", "/mnt/state"), ("approve", "")])
def test_a_full_disk_is_the_machines_fault_and_loses_nothing(busy, tmp_path, verb, state):
    base = busy.head
    while (command := next_command(busy))[0] != verb:
        busy(*command)
    small_disk = [
        need("bwrap"),
        "--dev-bind",
        "/",
        "/",
        "--size",
        str(4 * 2**20),
        "--tmpfs",
        "/mnt",
    ]
    done = subprocess.run(
        [*small_disk, "sh", "-c", FILL, "-", busy.root, CYCLEGATE, *command],
        env=os.environ | {"OUT": str(tmp_path / "after"), "STATE": state},
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr and "exit 3" in done.stdout, done.stderr
    after = World(tmp_path / "after")
    assert not {"refuse", "fail"} & set(after.steps())
    finish(after, base)

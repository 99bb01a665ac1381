import os
import socket

from cyclegate.engine.project import Project
from cyclegate.lifecycle.spending import total
from cyclegate.schedule import loop
from tests.agents.scripted import AGENT, bills, costs, hire, waits
from tests.farm import Background
from tests.world import FIX

OWN_FILE = 'echo new > "src/$CYCLEGATE_CYCLE"'
NEVER = 'echo "$CYCLEGATE_ATTEMPT" > "src/$CYCLEGATE_CYCLE"'


def queue(world, names, build=AGENT, accept='grep new "src/$CYCLEGATE_CYCLE"'):
    for name in names:
        world.register(name, build=build, accept=accept)


def states(world):
    return sorted(cycle["state"] for cycle in world("status", "--json").json["cycles"])


def test_a_program_that_is_always_rate_limited_stays_within_every_cap(world):
    hire(world, "exit 75", limits={"usd_per_cycle": 1, "usd_per_day": 1, "tokens_per_cycle": 10})
    queue(world, ["fix"])
    project = Project.find(world.root)
    for _ in range(50):
        loop.run(project)
    assert waits(world.status()) == ("baselined", 0, "budget")
    assert len(bills(world)) == 1

    world.run()  # By name there is no back-off, and being turned away has used up nothing.
    assert len(bills(world)) == 2


def test_a_program_that_never_succeeds_stays_within_every_cap(world):
    limits = {"attempts": 9, "usd_per_cycle": 2.5, "usd_per_day": 3.5, "tokens_per_cycle": 900}
    hire(world, f"{NEVER}; {costs(1)}", limits=limits)
    queue(world, ["a", "b"])
    project = Project.find(world.root)
    loop.run(project)
    loop.run(project)
    log = world.events()
    for _ in range(48):
        loop.run(project)

    assert world.events() == log
    assert [waits(world.status(name)) for name in "ab"] == [
        ("baselined", 2, "budget"),
        ("baselined", 1, "budget"),
    ]
    assert [bill["usd"] for bill in bills(world)] == [1, 1, 1]


def test_the_days_cap_holds_for_jobs_side_by_side(world):
    hire(world, f"sleep 0.3; {OWN_FILE}; {costs(1)}", limits={"usd_per_day": 2.5})
    queue(world, "abc")
    world("run", "--jobs", "3")
    assert states(world) == ["baselined", "drafted", "drafted"]


def test_open_drafts_holds_for_scripts_side_by_side_and_a_decision_makes_room(world):
    hire(world, FIX, limits={"open_drafts": 2})
    queue(world, "abc", build=f"sleep 0.3; {OWN_FILE}")
    world("run", "--jobs", "3")
    assert states(world) == ["baselined", "drafted", "drafted"]

    drafted = next(name for name in "abc" if world.status(name)["draft"])
    world.approve(drafted)
    world("run")
    assert states(world) == ["drafted", "drafted", "landed"]


def test_the_run_of_a_killed_driver_counts_as_all_that_it_was_allowed(world):
    with socket.create_server(("127.0.0.1", 0)) as model:
        port = model.getsockname()[1]
        call = f"import socket; socket.create_connection(('127.0.0.1', {port})).recv(1)"
        limits = {"usd_per_cycle": 2, "usd_per_day": 2}
        hire(world, ["python3", "-c", call], network=[f"127.0.0.1:{port}"], limits=limits)
        queue(world, "ab")
        output = world.root.with_name("output")
        driver = Background("run", "a", cwd=world.root, env=os.environ, output=output)
        model.settimeout(60)
        with model.accept()[0]:
            driver.stop()

    assert waits(world.run("a")) == ("baselined", 1, "budget")
    assert total(Project.find(world.root).log.read()["a"].spending).usd is None
    world("withdraw", "a")
    assert waits(world.run("b")) == ("baselined", 0, "budget")


def test_a_run_is_ended_when_the_cycles_time_is_up(world):
    hire(world, "sleep 60", limits={"time_per_cycle": 0.3})
    queue(world, ["fix"])
    assert waits(world.run()) == ("baselined", 1, "budget")
    assert [e["reason"]["code"] for e in world.events() if e["step"] == "refuse"] == ["timeout"]

import subprocess
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from cyclegate.engine import tick
from cyclegate.engine.project import Project
from cyclegate.schedule import loop
from tests.programs import CYCLEGATE
from tests.world import World

NIGHTLY = {"every": "1d", "accept": "true", "acceptance": {"before": "pass"}}


@pytest.fixture
def night(monkeypatch):
    """One tick on a day of the far future. Gives the states of the cycles that it drove."""

    def run(world, day):
        now = datetime.fromisoformat(f"2100-01-{day:02}T03:00Z").timestamp()
        monkeypatch.setattr(tick, "time", SimpleNamespace(time=lambda: now))
        return {each.status.id: each.status.state for each in loop.run(Project.find(world.root))}

    return run


def test_the_nights_of_a_recurring_cycle(world, night):
    world.register("n", **NIGHTLY)
    assert night(world, 1) == {"n@2100-01-01": "drafted"}
    assert night(world, 1) == {}
    with Project.find(world.root).driving("n@2100-01-01"):
        assert night(world, 2) == {}
    assert night(world, 5) == {"n@2100-01-05": "drafted"}
    assert world.status("n@2100-01-01")["state"] == "withdrawn"

    world.approve("n@2100-01-05", "--no-wait")
    assert night(world, 6) == {"n@2100-01-05": "landed", "n@2100-01-06": "unchanged"}
    assert (world.steps("n"), world.status("n")["latest_instance"]) == (
        ["register"],
        "n@2100-01-06",
    )
    world("register", world.describe("later", after=["n"]), code=2)

    world("pause")
    assert night(world, 7) == {}
    world("resume")
    assert "won't run again" in world("withdraw", "n").out
    assert night(world, 8) == {}


@pytest.mark.parametrize("is_drafted_again", [False, True])
def test_an_instance_that_the_owner_edited_is_not_withdrawn(
    world, night, tmp_path, is_drafted_again
):
    world.register("n", **NIGHTLY)
    night(world, 1)
    patch = tmp_path / "edit.patch"
    patch.write_text("--- /dev/null\n+++ b/src/mine.py\n@@ -0,0 +1 @@\n+MINE = 1\n")
    world("revise", "n@2100-01-01", "--patch", patch)
    if is_drafted_again:
        night(world, 1)
    assert night(world, 2)["n@2100-01-02"] == "drafted"
    world.approve("n@2100-01-01")
    assert world.read("src/mine.py") == "MINE = 1\n"


def test_each_night_has_its_own_rounds_and_one_with_no_gain_is_unchanged(world, night):
    grows = 'test $(wc -l < src/a.py) -gt $(git show "$CYCLEGATE_BASE:src/a.py" | wc -l)'
    build = "grep -q '# 2' src/a.py || echo \"# $CYCLEGATE_ROUND\" >> src/a.py"
    world.register("n", every="1d", rounds=3, build=build, accept=grows)
    assert night(world, 1) == {"n@2100-01-01": "drafted"}
    world.approve("n@2100-01-01")
    assert world.read("src/a.py") == "VALUE = 1\n# 1\n# 2\n"
    assert night(world, 2) == {"n@2100-01-02": "unchanged"}
    assert world.steps("n@2100-01-02").count("round") == 3


def test_racing_ticks_make_one_instance_and_its_template_names_it(world):
    world.register("n", **NIGHTLY | {"every": "30d"})
    ticks = [subprocess.Popen([CYCLEGATE, "run", "n"], cwd=world.root) for _ in range(3)]
    assert [tick.wait() for tick in ticks] == [0, 0, 0]
    [instance] = {event["cycle"] for event in world.events()} - {"n"}
    assert world.steps(instance).count("attempt") == 1
    status = world.run("n")
    assert (status["id"], status["state"]) == (instance, "drafted")


def test_the_example_regenerates_a_file_and_bumps_a_dependency(tmp_path, night):
    example = Path(__file__).parents[2] / "examples/nightly/story"
    subprocess.run([example, tmp_path], check=True)
    world = World(tmp_path / "project")
    for status in world("status", "--json").json["cycles"][2:]:
        world.approve(status["id"])
    assert world.read("requirements.txt") == "greeting==1.1\n"
    assert "[Releases](notes/releases.md)" in world.read("INDEX.md")

    World(tmp_path).write({"releases/2.0/greeting.py": "# hello() is gone\n"})
    assert night(world, 1) == {"index@2100-01-01": "unchanged", "bump@2100-01-01": "failed"}
    assert world.status("bump@2100-01-01")["reason"]["code"] == "gate-failed"

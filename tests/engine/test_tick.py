import os
import subprocess
import sys
import time
from types import SimpleNamespace

from cyclegate.engine import waiting
from cyclegate.engine.project import Project
from cyclegate.schedule import heartbeat
from tests.agents.scripted import AGENT, costs, hire
from tests.world import FIX

FORGE = '[forge]\nremote = "origin"\n'
HEAVY = {"pydantic", "filelock", "rich", "structlog", "apprise", "cyclegate.engine.context"}


def states(world):
    return {each["id"]: each["state"] for each in world("status", "--json").json["cycles"]}


def own_file(name, first="true"):
    return {"build": f"{first}; touch src/{name}", "accept": f"test -e src/{name}", "attempts": 1}


def imported(world, *commands):
    """The modules that a new interpreter has loaded once it has run all of these."""
    program = """if True:
        import sys
        from cyclegate.cli.main import main
        for command in sys.argv[1:]:
            sys.argv[1:] = command.split()
            assert not main(), command
        print(*sys.modules, file=sys.stderr)
    """
    done = subprocess.run(
        [sys.executable, "-c", program, *commands], cwd=world.root, capture_output=True, check=True
    )
    return set(done.stderr.decode().split())


def test_an_idle_tick_is_silent_and_light_and_leaves_a_heartbeat(world):
    assert world("status", "--json").json["loop"]["last_run"] is None
    world.register()
    world.register("n", every="30d", build="true", accept="true", acceptance={"before": "pass"})
    world("run")
    world("propose", world.describe("waits"))
    log = world.events()
    loaded = imported(world, "run", "status", "-C . run --json", "status fix", "status --json")
    assert "cyclegate.engine.tick" in loaded and loaded & HEAVY == set()
    idle = world("run", code=0)
    assert (idle.out, idle.err, world.events()) == ("", "", log)
    beat = world("status", "--json").json["loop"]
    assert beat["last_run"] and not beat["stopped"] and not beat["running"]
    assert world.status()["sandbox_guarantees"] in world("status", "fix").out


def test_an_idle_tick_loads_nothing_that_parses_signs_merges_or_reports(world):
    world.draft()
    world("run", code=0)
    unused = ("engine.signatures", "git.union", "lifecycle.situation", "review.documents")
    loaded = imported(world, "run")
    assert "cyclegate.engine.tick" in loaded
    assert loaded & {"json", "tomllib", *(f"cyclegate.{name}" for name in unused)} == set()


def test_the_remote_that_a_tick_remembers_never_chooses_a_base(world):
    base = world.head
    world.git("update-ref", "refs/remotes/other/main", world.commit({"planted": "1"}))
    world.git("reset", "--hard", base)
    world.register()
    project = Project.find(world.root)
    assert waiting.expected_target(project, "main") == base
    remembered = project.repo.state / "remotes"
    remembered.write_text(remembered.read_text().replace("null", '"other"'))
    assert waiting.expected_target(project, "main") != base
    world("run", code=0)
    assert world.status()["draft"]["base"] == base


def test_a_tick_follows_the_remote_once_a_commit_adds_it_to_the_policy(world):
    world.draft()
    world("run", code=0)
    world.commit({"gates/policy.toml": world.read("gates/policy.toml") + FORGE})
    fetched = world.commit({"theirs": "1"})
    world.git("update-ref", "refs/remotes/origin/main", fetched)
    world.git("reset", "--hard", "HEAD~")
    assert waiting.expected_target(Project.find(world.root), "main") == fetched


def test_status_warns_when_the_ticks_have_stopped(world, monkeypatch):
    world.register()
    project, now = Project.find(world.root), time.time()
    for hours_ago in range(heartbeat.TICKS_KEPT + 3, 3, -1):
        clock = SimpleNamespace(time=lambda hours=hours_ago: now - hours * 3600)
        monkeypatch.setattr(heartbeat, "time", clock)
        with heartbeat.beating(project):
            pass
    assert "The loop has stopped" in world("status").out
    with heartbeat.beating(project):
        beat = world("status", "--json").json["loop"]
    assert (beat["running"], beat["stopped"]) == (True, False)

    heartbeat.expect(project, 86400)
    assert not world("status", "--json").json["loop"]["stopped"]
    (project.repo.state / "heartbeat").write_bytes(b"\xff")
    heartbeat.expect(project, 300)
    beat = world("status", "--json").json["loop"]
    assert (beat["last_run"], beat["stopped"]) == (None, True)


def test_no_cycles_fault_stops_the_others_and_a_pause_stops_them_all(world):
    world.git("branch", "gone")
    world("register", world.describe("orphan"), "--branch", "gone")
    world.git("branch", "-D", "gone")
    world.register("missing", accept="no-such-program")
    world.register("fails", **own_file("a", "exit 1"))
    world.register("works", **own_file("b"))
    world("pause")
    assert world("run", code=0).out == ""
    assert set(states(world).values()) == {"registered"}
    world("resume")
    world("run", code=1)
    assert list(states(world).values()) == ["registered", "registered", "failed", "drafted"]
    assert world("run", code=0).out == ""


def test_jobs_run_side_by_side(world, tmp_path):
    world.policy('[workspace]\nsandbox = "none"')
    os.mkfifo(meeting := tmp_path / "meeting")
    for name, half in (("a", f"echo > {meeting}"), ("b", f"cat {meeting}")):
        keys = own_file(name, half)
        world.register(name, **keys | {"build": {"run": keys["build"], "timeout": 30}})
    world("run", "--jobs", "2", code=0)
    assert states(world) == {"a": "drafted", "b": "drafted"}


def test_status_shows_spending_and_an_unknown_cost_is_not_zero(world):
    hire(world, f'{FIX}; test "$CYCLEGATE_CYCLE" = silent || {costs(0.25)}')
    world.draft("told", build=AGENT)
    assert "$0.25" in world("status", "told").out
    world.register("silent", build=AGENT)
    world("run")
    answer = world("status", "--json").json
    assert [each["spending"]["usd"] for each in answer["cycles"]] == [0.25, None]
    today = answer["spending_today"]
    assert (today["runs"], today["usd"], today["known_usd"]) == (2, None, 0.25)
    assert "unknown" in world("status").out.splitlines()[2]

import json
import os
from pathlib import Path

from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from tests.world import World


def forge(world, **fields):
    """Append a commit that is the next event in all but these fields."""
    tip = world.git("rev-parse", "cyclegate/log")
    event = {"step": "withdraw", "format": 1, "seq": 2, "parent": tip, "cycle": "fix"} | fields
    message = f"subject\n\n{json.dumps(event)}\n".encode()
    commit = world.git("commit-tree", "-p", tip, f"{tip}^{{tree}}", stdin=message)
    world.git("update-ref", "refs/heads/cyclegate/log", commit)


def test_a_newer_format_or_an_illegal_event_is_refused_and_never_appended_to(world):
    world.register()
    tip = world.git("rev-parse", "cyclegate/log")
    for fields, code in (
        ({"format": 4}, "newer-format"),
        ({"format": 4, "step": "unheard-of"}, "newer-format"),
        ({"step": "reaffirm"}, "damaged-log"),
        ({"seq": 3}, "damaged-log"),
    ):
        forge(world, **fields)
        assert world("run", "--json", code=None).json["error"]["code"] == code
        assert world.git("rev-parse", "cyclegate/log^") == tip
        world.git("update-ref", "refs/heads/cyclegate/log", tip)
    forge(world)
    assert world.status()["state"] == "withdrawn"


def test_events_of_both_formats_share_a_log_and_json_output_keeps_its_own(world):
    world.register()
    forge(world)
    assert world.register("next")["format"] == 1
    assert [event["format"] for event in world.events()] == [3, 1, 3]


def test_a_merge_hides_no_history_behind_an_event(world):
    world.register()
    tip = world.git("rev-parse", "cyclegate/log")
    forge(world)
    message = world.git("log", "-1", "--format=%B", "cyclegate/log").encode()
    merge = world.git("commit-tree", "-p", tip, "-p", "HEAD", f"{tip}^{{tree}}", stdin=message)
    world.git("update-ref", "refs/heads/cyclegate/log", merge)
    assert world("status", "--json", code=1).json["error"]["code"] == "damaged-log"


def test_the_cache_never_outlives_its_log_or_its_own_damage(world):
    world.register()
    tip = world.git("rev-parse", "cyclegate/log")
    world("withdraw", "fix")
    assert world.status()["state"] == "withdrawn"
    world.git("update-ref", "refs/heads/cyclegate/log", tip)
    assert world.status()["state"] == "registered"
    [cache] = Path(os.environ["CYCLEGATE_HOME"]).glob("*/ledger")
    cache.write_bytes(cache.read_bytes().replace(b"Do fix", b"Do fox"))
    assert world.status()["title"] == "Do fix"


def test_the_log_holds_no_output_and_no_refused_content(world):
    world.refusal(build="echo SPOKEN | tr A-Z a-z; echo WRITTEN | tr A-Z a-z > docs/x.md")
    log = world.git("log", "-p", "cyclegate/log")
    assert "spoken" in world("logs", "fix").out
    assert "spoken" not in log and "written" not in log


def test_a_clone_goes_on_from_the_remotes_log_or_names_its_own(world, tmp_path):
    world.register()
    world.git("clone", "-q", ".", tmp_path / "clone")
    clone = World(tmp_path / "clone")
    clone.register("second")
    assert [event["cycle"] for event in clone.events()] == ["fix", "second"]
    clone.git("config", "cyclegate.log", "laptop")
    clone.register("third")
    assert clone.git("rev-list", "--count", "cyclegate/log-laptop") == "1"


def test_a_writer_that_saw_no_log_keeps_the_first_event_of_another(world):
    late = Project.find(world.root)
    assert late.log.read().tip is None
    world.register()
    late.log.append("", ev.Pause())
    assert [event["step"] for event in world.events()] == ["register", "pause"]

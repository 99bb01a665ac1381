"""Two nights and two mornings in one repository, and then an auditor who has only a clone."""

import os
import subprocess

from tests.terminal import terminal
from tests.world import World

KEYS = "[q] quit"
OWNER = "owner@example.com"
REASON = "Greet them in French."
# The builder can know of French only from the owner's reason.
GREET = f"""
if grep -qsF '{REASON}' "$CYCLEGATE_FEEDBACK"; then echo Bonjour; else echo Hello; fi >src/greeting
"""


def test_cron_drafts_the_owner_decides_and_the_auditor_can_prove_it(world, tmp_path):
    start = world.head
    world.register("fix")
    world.register("stray", build="echo more >>docs/x.md", attempts=1)
    world.register("greet", build=GREET, accept="test -s src/greeting")
    world.register("notes", build="echo n >src/notes", accept="test -s src/notes")

    first_night(world)
    first_morning(world)
    second_night(world)
    second_morning(world)

    world.git("clone", "-q", world.root.as_uri(), tmp_path / "clone")
    clone = World(tmp_path / "clone")
    read_the_log(clone)
    audit(clone, start)


def first_night(world):
    before = world.owners_things()
    assert tick(world).returncode == 1
    assert states(world) == {
        "fix": "drafted",
        "stray": "failed",
        "greet": "drafted",
        "notes": "drafted",
    }
    assert world.status("stray")["reason"]["code"] == "out-of-bounds"
    assert_idle(world)
    assert world.owners_things() == before


def first_morning(world):
    loop = world("status", "--json", code=0).json["loop"]
    assert loop["last_run"] and not loop["stopped"]
    with terminal(world, "review") as screen:
        assert "3 ready to land, 1 failed." in screen.until(KEYS)
        screen.type("\n")
        assert world.status("fix")["draft"]["digest"] in screen.until(KEYS)
        screen.type("a")
        greeting = world.status("greet")["draft"]
        assert greeting["digest"] in screen.until(KEYS)
        assert world.git("show", f"{greeting['commit']}:src/greeting") == "Hello"
        screen.type("r")
        screen.until("What is wrong?")
        screen.type(f"{REASON}\n")
        assert world.status("notes")["draft"]["digest"] in screen.until(KEYS)
        screen.type("a")
        assert "[t] retry" in screen.until(KEYS)
        screen.type("s")
        screen.end()
    assert states(world) == {
        "fix": "landed",
        "stray": "failed",
        "greet": "rejected",
        "notes": "landed",
    }
    assert (world.read("src/a.py"), world.read("src/notes")) == ("VALUE = 2\n", "n\n")
    world("retry", "greet", code=0)
    world("withdraw", "stray", code=0)


def second_night(world):
    before = world.owners_things()
    assert tick(world).returncode == 0
    assert world.status("greet")["state"] == "drafted"
    assert world.owners_things() == before


def second_morning(world):
    """The owner only says yes, and leaves the landing to cron."""
    head = world.head
    assert world.approve("greet", "--no-wait")["state"] == "approved"
    assert world.head == head
    assert tick(world).returncode == 0
    assert world.status("greet")["landed"] == {"commit": world.head}
    assert world.read("src/greeting") == "Bonjour\n"
    assert_idle(world)


def read_the_log(clone):
    decisions = [(each["cycle"], each["step"]) for each in log(clone, "--actor", OWNER)]
    assert decisions == [
        *((name, "register") for name in ("fix", "stray", "greet", "notes")),
        ("fix", "approve"),
        ("greet", "reject"),
        ("notes", "approve"),
        ("greet", "retry"),
        ("stray", "withdraw"),
        ("greet", "approve"),
    ]
    assert [each["note"] for each in log(clone, "--state", "rejected")] == [REASON]
    assert {each["cycle"] for each in log(clone, "--path", "docs/x.md")} == {"stray"}
    story = log(clone, clone.head)
    assert {each["cycle"] for each in story} == {"greet"}
    assert story[-1]["commit"] == clone.head


def audit(clone, start):
    require = ("--require", f"{start}..HEAD")
    assert faults(clone, *require, code=0) == []
    clone("audit", "--rerun", "greet", code=0)

    by_hand = clone.commit({"src/a.py": "VALUE = 3\n"})
    assert faults(clone, code=0) == []
    assert faults(clone, *require, code=1) == [("no-cycle", by_hand)]

    clone.git("reset", "-q", "--soft", "HEAD~")
    clone.git("commit", "-q", "--amend", "--no-edit")
    assert faults(clone, code=1)[0] == ("altered-commit", clone.head)


def tick(world):
    """Run the line that `schedule` prints as cron would: from home, with next to no environment."""
    command = world("schedule", "--json", code=0).json["crontab"].split(maxsplit=5)[5]
    home = os.environ["HOME"]
    env = {"HOME": home, "PATH": "/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1"}
    options = {"cwd": home, "env": env, "stdin": subprocess.DEVNULL, "capture_output": True}
    return subprocess.run(["/bin/sh", "-c", command], **options)


def assert_idle(world):
    events = world.events()
    idle = tick(world)
    assert (idle.returncode, idle.stdout, idle.stderr) == (0, b"", b"")
    assert world.events() == events


def states(world):
    return {each["id"]: each["state"] for each in world("status", "--json").json["cycles"]}


def log(clone, *filters):
    return clone("log", *filters, "--json", code=0).json["events"]


def faults(clone, *flags, code):
    found = clone("audit", *flags, "--json", code=code).json["faults"]
    return [(each["code"], each["commit"]) for each in found]

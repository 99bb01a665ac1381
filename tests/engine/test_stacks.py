"""Cycles that are built on each other's drafts."""

import json

import pytest

from tests.engine.test_queue import Gate, landed, states
from tests.terminal import terminal


def step(name, on=None, **keys):
    """A cycle that adds src/NAME, and that can only be built if the step under it is there."""
    needs = f"cat src/{on} > /dev/null && " if on else ""
    cycle = {"build": f"{needs}echo {name} > src/{name}", "accept": f"test -e src/{name}"}
    return cycle | ({"on": on} if on else {}) | {"attempts": 1} | keys


def stack(world, *names, jobs=1):
    under = (None, *names)
    files = [world.describe(name, **step(name, on)) for name, on in zip(names, under, strict=False)]
    world("register", *reversed(files))
    world("run", "--jobs", str(jobs))
    return [world.status(name)["draft"] for name in names]


def on_branch(world):
    return [name for name, _ in landed(world)]


def mark_foreign(world, name):
    """Treat a cycle as if it had come with a fetched log, and no key had vouched for it."""
    provenance = next((world.root / ".git").rglob("log.lock")).with_name("provenance.json")
    provenance.write_text(json.dumps({"format": 1, "foreign": [name]}))


def edit(world, name, path, old, new):
    patch = f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-{old}\n+{new}\n"
    world("revise", name, "--patch", "-", stdin=patch.encode())


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.slow
def test_a_stack_is_drafted_in_one_run_and_lands_whole_as_a_commit_for_each_step(world, jobs):
    start = world.head
    a, b, c = stack(world, "a", "b", "c", jobs=jobs)
    assert [a["base"], b["base"], c["base"], world.head] == [start, a["commit"], b["commit"], start]
    review = world("review", "c", "--json").json
    assert [file["path"] for file in review["diff"] if file["role"] == "work"] == ["src/c"]
    assert review["stack"]["under"] == ["a", "b"]
    assert [each["id"] for each in world("review", "--json").json["cycles"]] == ["a", "b", "c"]

    refused = world("approve", "c", "--stack", "--digest", c["digest"], "--json", code=1)
    assert (refused.json["error"]["code"], world.head) == ("digest-mismatch", start)
    world("approve", "c", "--stack", "--digest", review["stack"]["digest"])
    assert on_branch(world) == ["a", "b", "c"]
    world("audit")


def test_the_inbox_approves_a_stack_up_to_a_step(world):
    stack(world, "a", "b", "c")
    with terminal(world, "review") as screen:
        assert "b: Do b (drafted, on a," in screen.until("quit")
        screen.type("\n")
        assert "1 of 3" in screen.until("[q] quit")
        screen.type("s")
        assert "2 of 3" in screen.until("[q] quit")
        screen.type("u")  # This only scrolls.
        assert "2 of 3" in screen.until("[q] quit")
        screen.type("e")
        assert "3 of 3" in screen.until("[q] quit")
        screen.type("q")
        screen.end()
    assert (on_branch(world), states(world)["c"]) == (["a", "b"], "drafted")


@pytest.mark.parametrize("flags", [[], ["--to-branch", "pr/b"]])
@pytest.mark.slow
def test_an_approved_step_waits_for_the_one_under_it(world, flags):
    stack(world, "a", "b")
    start = world.head
    status = world.approve("b", *flags)
    assert (status["state"], status["waiting_for"]) == ("approved", ["a"])
    events = len(world.events())
    world("run", "--jobs", "2")
    assert (world.head, len(world.events())) == (start, events)
    assert not world.git("branch", "--list", "pr/b")
    world.approve("a")
    world("run")
    assert world.git("log", "--format=%s", "-2", flags[1] if flags else "main") == "Do b\nDo a"


@pytest.mark.slow
def test_the_queue_never_tries_a_step_without_the_one_under_it(world, tmp_path):
    gate = Gate(world, tmp_path)
    world.register("a", **step("a"))
    world.register("b", **step("b") | {"on": "a"})
    world.register("x", **step("x"))
    world("run")
    for name in "bx":
        world.approve(name, "--no-wait")
    gate.take()
    world("run", "--jobs", "2")
    assert (on_branch(world), gate.take()) == (["x"], gate.passes("main"))
    assert "rebase" not in world.steps("b")


def test_a_step_follows_one_on_another_branch_only_onto_a_branch_of_its_own(world):
    stack(world, "a", "b", "c")
    start = world.head
    world.approve("a", "--to-branch", "pr/a")
    world.approve("b", "--to-branch", "pr/b")
    assert world.git("rev-parse", "pr/b^") == world.git("rev-parse", "pr/a")
    assert (world.approve("c")["waiting_for"], world.head) == (["b"], start)
    world.git("clean", "-qfd")
    world.git("merge", "-q", "--squash", "pr/a")
    world.git("commit", "-qm", "Squash a")
    world.git("cherry-pick", "pr/b")
    world("run")
    assert states(world)["c"] == "landed"
    assert {path for path in world.changed("main") if path.startswith("src/")} == {"src/c"}


def test_a_rejected_step_holds_back_all_above_it_until_it_is_redone(world):
    stack(world, "a", "b", "c")
    start = world.head
    world.approve("c", "--no-wait")
    world("reject", "a", "--reason", "No")
    assert world("review", "--json").json["headline"] == "Nothing is waiting for you."
    world.register("d", **step("d", "b"))
    world("run")
    assert [world.status(name)["waiting_for"] for name in "bcd"] == [["a"], ["b"], ["b"]]
    world("withdraw", "d")
    assert world("review", "--json").json["cycles"] == []
    world("approve", "b", "--stack", "--digest", "0", code=1)
    world.approve("b")
    assert world.head == start

    world("retry", "a")
    world("run")
    world.approve("a")
    world("run")
    assert on_branch(world) == ["a", "b", "c"]
    assert [world.steps(name).count("attempt") for name in "abc"] == [2, 1, 1]


@pytest.mark.slow
def test_when_a_step_is_revised_those_above_keep_their_work_and_their_approval(world):
    _, _, c = stack(world, "a", "b", "c")
    world.approve("b", "--no-wait")
    edit(world, "a", "src/a", "a", "better")
    world("run")
    after = world.status("c")["draft"]
    assert after["digest"] == c["digest"]
    assert world.git("show", f"{after['commit']}:src/a") == "better"
    assert states(world) == {"a": "drafted", "b": "approved", "c": "drafted"}
    world.approve("a")
    world("run")
    assert on_branch(world) == ["a", "b"]
    assert [world.steps(name).count("attempt") for name in "bc"] == [1, 1]


def test_a_step_whose_change_is_no_longer_the_same_needs_a_new_approval(world):
    lines = "seq 1 5 > src/a"
    world.register("a", **step("a", build=lines))
    world.register("b", **step("b", "a", build="echo 6 >> src/a", accept="grep -q 6 src/a"))
    world("run")
    assert states(world) == {"a": "drafted", "b": "drafted"}
    world.approve("b", "--no-wait")
    patch = "--- a/src/a\n+++ b/src/a\n@@ -2,3 +2,3 @@\n 2\n-3\n+three\n 4\n"
    world("revise", "a", "--patch", "-", stdin=patch.encode())
    world("run")
    world.approve("a")
    world("run")
    assert (on_branch(world), states(world)["b"]) == (["a"], "drafted")


def test_a_stack_lands_on_a_branch_that_has_moved(world):
    stack(world, "a", "b")
    world.commit({"moved": ""})
    world("run")
    digest = world("review", "b", "--json").json["stack"]["digest"]
    world("approve", "b", "--stack", "--digest", digest)
    assert on_branch(world) == ["a", "b"]
    assert world.git("log", "-1", "--format=%s", "main~2") == "A change of the owner's"


def test_each_step_has_its_own_bounds(world):
    world.draft("a", **step("a"))
    reason = world.refusal("b", **step("b", "a", allow=["src/b"], build="echo b | tee src/a src/b"))
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["src/a"])


def test_a_patch_is_submitted_against_the_step_under_it(world):
    world.draft("a", **step("a"))
    flags = ("--title", "B", "--allow", "src", "--accept", "grep -q b src/a", "--on", "a")
    assert world("register", "b", *flags, "--json").json["on"] == "a"
    world("submit", "b", "--patch", "-", stdin=b"--- a/src/a\n+++ b/src/a\n@@ -1 +1 @@\n-a\n+b\n")
    assert world.run("b")["state"] == "drafted"


def test_a_stack_that_could_not_work_is_refused(world):
    world.write({"tests/secret": "x"})
    world.git("branch", "other")
    world.register("a", **step("a"))
    world.register("b", **step("b", "a"))
    world.register("sealed", **step("sealed"), acceptance={"sealed": ["tests/secret"]})
    world.register("daily", **step("daily"), every="1d")
    events = len(world.events())
    for under in ("nothing", "c", "sealed", "daily"):
        world("register", world.describe("c", **step("c", under)), code=2)
    world("register", world.describe("c", **step("c", "a")), "--branch", "other", code=2)
    world("register", world.describe("a", **step("a", "b")), "--replace", code=2)
    assert len(world.events()) == events


def test_nothing_is_built_on_a_draft_that_only_a_fetched_log_vouches_for(world):
    world.draft("a", **step("a"))
    mark_foreign(world, "a")
    world.register("b", **step("b", "a"))
    status = world.run("b")
    assert (status["state"], status["waiting_for"]) == ("registered", ["a"])

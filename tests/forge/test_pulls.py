"""Following and publishing approved branches with git alone, on a bare repository."""

import subprocess

import pytest

from tests.world import World


@pytest.fixture
def mate(world, tmp_path):
    """A teammate's clone of the repository that `world` has as its forge."""
    world.policy('[records]\ncommit = false\n[forge]\nremote = "origin"')
    world.git("clone", "-q", "--bare", ".", tmp_path / "origin.git")
    world.git("remote", "add", "origin", tmp_path / "origin.git")
    world.git("clone", "-q", tmp_path / "origin.git", tmp_path / "mate")
    return World(tmp_path / "mate")


def publish(world):
    world("sync")
    world.draft()
    world.approve()
    return world("sync", "--push", "--json").json["cycles"][0]["pull_request"]["state"]


def test_a_squash_without_trailers_frees_the_next_cycle(world, mate):
    head = world.head
    assert publish(world) == "open"
    world.register("next", after=["fix"], build="touch src/b", accept="test -e src/b")
    assert world.run("next")["waiting_for"] == ["fix"]
    mate.git("fetch", "-q")
    mate.commit({"docs/x.md": "Moved\n"})
    mate.git("merge", "--squash", "origin/cycle/fix")
    mate.commit(message="A title of the forge's")
    mate.git("push", "-q", "origin", "main", ":cycle/fix")
    assert "is merged" in world("sync").out
    assert world.run("next")["draft"]["base"] == mate.head
    assert world.head == head
    world("revise", "fix", "--message", "Too late", code=1)


def test_a_commit_of_somebody_elses_is_never_forced_over(world, mate):
    publish(world)
    mate.git("fetch", "-q")
    mate.git("switch", "-q", "cycle/fix")
    mate.commit({"docs/x.md": "Mine\n"})
    mate.git("push", "-q")
    assert "took" in world("sync").out
    assert world.run(code=1)["reason"]["code"] == "out-of-bounds"
    world("revise", "fix", "--undo")
    world.run()
    world.approve()
    [fault] = world("sync", "--push", "--json", code=1).json["faults"]
    assert fault["code"] == "foreign-commit"
    assert mate.git("ls-remote", "origin", "cycle/fix").startswith(mate.head)
    mate.git("push", "-q", "origin", ":cycle/fix")
    assert "is closed" not in world("sync", "--push").out.splitlines()[-1]
    mate.git("push", "-q", "origin", ":cycle/fix")
    world("sync", "--push")
    assert "closed" in world("status").out
    assert mate.git("ls-remote", "origin", "cycle/fix") == ""


def test_unpushed_commits_are_not_published_under_a_draft(world, mate):
    world.commit({"docs/x.md": "Private\n"})
    world.draft()  # Nothing has been fetched yet, so this is on the local branch.
    world.approve()
    [fault] = world("sync", "--push", "--json", code=1).json["faults"]
    assert fault["code"] == "unpublished-base"
    assert mate.git("ls-remote", "origin", "cycle/fix") == ""


def test_a_schedule_syncs_around_the_tick(world, mate):
    world.register()
    mate.commit({"docs/x.md": "Moved\n"})
    mate.git("push", "-q")
    line = world("schedule", "--sync", "--json", env={"PATH": "/usr/bin:/bin"}).json["crontab"]
    subprocess.run(["sh", "-c", line.split(maxsplit=5)[5]], check=True)
    assert world.status()["draft"]["base"] == mate.head


def test_without_a_forge_a_stale_branch_is_reported(world, tmp_path):
    world.git("clone", "-q", ".", tmp_path / "clone")
    clone = World(tmp_path / "clone")
    assert clone("status").err == ""
    world.commit({"docs/x.md": "Moved\n"})
    clone.git("fetch", "-q")
    assert "main is 1 commit behind" in clone("status").err
    assert clone("sync", "--json", code=2).json["error"]["code"] == "no-forge"

"""What a release stored opens whole in every later one.

Each folder of `fixtures/` has a repository as that format's driver left it, and its `status` then.
Never write one again: add a folder for a new format.
"""

import json
from pathlib import Path

import pytest

from tests.world import World

FIXTURES = sorted(Path(__file__).with_name("fixtures").glob("format-*"))


def holds(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    return now == then


@pytest.fixture(params=FIXTURES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    world = World(tmp_path)
    world.git("init", "-q")
    world.git("fetch", "-qu", request.param / "repository.bundle", "refs/*:refs/*")
    world.git("reset", "-q", "--hard")
    return world, json.loads((request.param / "status.json").read_text())


def test_there_is_a_fixture():
    assert FIXTURES


def test_every_cycle_stands_as_it_did_and_the_audit_passes(stored):
    world, then = stored
    now = world("status", "--json").json["cycles"]
    assert [old["id"] for new, old in zip(now, then, strict=True) if not holds(new, old)] == []
    assert world("audit", "--json").json["landings"] == 3
    for cycle in then:
        assert world("review", cycle["id"], "--json").json["state"] == cycle["state"]


def test_open_cycles_go_on_under_the_same_digests_and_rulings(stored):
    world, then = stored
    digests = {cycle["id"]: cycle["draft"] and cycle["draft"]["digest"] for cycle in then}
    assert world.run("approved")["state"] == "landed"
    world("approve", "drafted", "--digest", digests["drafted"])
    # The base has a finding that was ruled benign, so these would block without that ruling.
    assert world.run("submitted")["state"] == "drafted"
    world("adjudicate", "blocked", "--benign", "1", "--reason", "The same colleague")
    assert world.run("blocked")["state"] == "drafted"
    world("audit")

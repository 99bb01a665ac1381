"""What a release stored opens whole in every later one.

Each folder of `fixtures/` has a repository as that format's driver left it, and its `status` then.
Never write one again: add a folder for a new format.
"""

import json
import subprocess
from pathlib import Path

import pytest

from tests.programs import CYCLEGATE, need
from tests.world import World

FIXTURES = sorted(Path(__file__).with_name("fixtures").glob("format-*"))


def holds(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    return now == then


def restore(bundle, folder):
    world = World(folder)
    world.git("init", "-q")
    world.git("fetch", "-qu", bundle, "refs/*:refs/*")
    world.git("reset", "-q", "--hard")
    return world


@pytest.fixture(params=FIXTURES, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    world = restore(request.param / "repository.bundle", tmp_path)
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


RESTING = Path(__file__).with_name("fixtures") / "format-1" / "resting"


@pytest.fixture
def resting(tmp_path):
    """A cycle in each state where one can rest, under a policy that asks for signed approvals."""
    need("ssh-keygen")
    return restore(RESTING.with_suffix(".bundle"), tmp_path)


def test_every_resting_state_opens_and_its_signatures_verify(resting):
    then = json.loads(RESTING.with_suffix(".json").read_text())
    assert {cycle["state"] for cycle in then} == {
        *("proposed", "registered", "baselined", "bounded", "drafted", "approved", "landed"),
        *("blocked", "failed", "rejected", "unchanged", "withdrawn"),
    }
    now = resting("status", "--json").json["cycles"]
    assert [old["id"] for new, old in zip(now, then, strict=True) if not holds(new, old)] == []
    for cycle in then:
        assert resting("review", cycle["id"], "--json").json["state"] == cycle["state"]
    audit = resting("audit", "--json").json
    assert (audit["verdict"], audit["landings"]) == ("pass", 1)
    assert audit["signers"]


def test_a_stored_signature_lands_its_draft_and_an_unsigned_approval_is_refused(resting):
    assert resting.run("approved")["state"] == "landed"
    assert resting.approve("drafted", code=1)["error"]["code"] == "bad-signature"
    assert resting("audit", "--json").json["landings"] == 2


def test_each_resting_cycle_goes_on(resting):
    assert resting.run("held")["waiting_for"] == ["drafted"]
    assert resting.run("waiting")["waiting_for"] == ["drafted"]
    resting("reject", "drafted", "--reason", "The held cycle is better")
    resting("register", "proposed")
    resting("retry", "rejected")
    resting("adjudicate", "blocked", "--benign", "1", "--reason", "The same colleague")
    resting.write({"src/awaiting.txt": "The work\n"})
    resting("submit", "awaiting")
    # The base has a finding that was ruled benign, so these would block without that ruling.
    for name in ("held", "proposed", "rejected", "blocked", "awaiting"):
        assert resting.run(name)["state"] == "drafted", name
    resting("retry", "gate-failed")
    assert resting.run("gate-failed", code=1)["reason"]["code"] == "gate-failed"
    resting("audit")


def test_a_stored_template_recurs(resting):
    command = [need("faketime"), "2100-01-01 12:00:00 UTC", CYCLEGATE, "run", "template", "--json"]
    done = subprocess.run(command, cwd=resting.root, capture_output=True, check=True)
    status = json.loads(done.stdout)
    assert (status["id"], status["state"]) == ("template@2100-01-01", "unchanged")

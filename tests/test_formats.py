"""What a release stored opens whole in every later one.

Each bundle under `fixtures/` is a repository as a release left it: eb251ba wrote those in
`format-1`, and d06cb06 those in `log-format-2`. `log-format-2/answers` has what d06cb06 printed
for `status --json` and `log --json`. Never write one again: add a folder for a new format. These
tests use only the command line, as a user's program would.
"""

import json
import subprocess
from pathlib import Path

import pytest

from tests.programs import CYCLEGATE, need
from tests.world import World

FIXTURES = Path(__file__).with_name("fixtures")
FORMAT_1 = FIXTURES / "format-1"
FORMAT_2 = FIXTURES / "log-format-2"


def differences(now, then, path="$"):
    """List what was changed or dropped. A later release may add fields, at any depth."""
    found = []
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key in now:
                found += differences(now[key], value, f"{path}.{key}")
            else:
                found.append(f"{path}.{key} is gone")
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        for index, value in enumerate(then):
            found += differences(now[index], value, f"{path}[{index}]")
    elif now != then:
        found.append(f"{path} was {then!r}, and is {now!r}")
    return found


def restore(bundle, folder):
    folder.mkdir(exist_ok=True)
    world = World(folder)
    world.git("init", "-q")
    world.git("fetch", "-qu", bundle, "refs/*:refs/*")
    world.git("reset", "-q", "--hard")
    return world


def answer(folder, bundle, command):
    return json.loads((FORMAT_2 / "answers" / f"{folder.name}.{bundle}.{command}.json").read_text())


@pytest.mark.parametrize(
    ("folder", "bundle"),
    [(FORMAT_1, "repository"), (FORMAT_1, "resting"), (FORMAT_2, "resting"), (FORMAT_2, "pulls")],
    ids=["1-repository", "1-resting", "2-resting", "2-pulls"],
)
def test_the_status_and_the_log_are_what_the_release_printed(tmp_path, folder, bundle):
    world = restore(folder / f"{bundle}.bundle", tmp_path)
    for command in ("status", "log"):
        assert differences(world(command, "--json").json, answer(folder, bundle, command)) == []


# Log format 1


@pytest.fixture
def stored(tmp_path):
    world = restore(FORMAT_1 / "repository.bundle", tmp_path)
    return world, json.loads((FORMAT_1 / "status.json").read_text())


def test_every_cycle_stands_as_it_did_and_the_audit_passes(stored):
    world, then = stored
    now = world("status", "--json").json["cycles"]
    assert differences(now, then) == []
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


@pytest.fixture
def resting(tmp_path):
    """A cycle in each state where one can rest, under a policy that asks for signed approvals."""
    need("ssh-keygen")
    return restore(FORMAT_1 / "resting.bundle", tmp_path)


def test_every_resting_state_opens_and_its_signatures_verify(resting):
    then = json.loads((FORMAT_1 / "resting.json").read_text())
    assert {cycle["state"] for cycle in then} == {
        *("proposed", "registered", "baselined", "bounded", "drafted", "approved", "landed"),
        *("blocked", "failed", "rejected", "unchanged", "withdrawn"),
    }
    now = resting("status", "--json").json["cycles"]
    assert differences(now, then) == []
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


# Log format 2

SIGNATURES = json.loads((FORMAT_2 / "signatures.json").read_text())
"""The owner's signatures of the waiting drafts' digests. The private key wasn't kept."""


def stored_digest(bundle, name):
    cycles = {cycle["id"]: cycle for cycle in answer(FORMAT_2, bundle, "status")["cycles"]}
    return cycles[name]["draft"]["digest"]


@pytest.fixture
def second(tmp_path):
    """Cycles in every state, with reports, revisions and rounds. Approvals must be signed."""
    need("ssh-keygen")
    return restore(FORMAT_2 / "resting.bundle", tmp_path / "repo")


def land(world, name):
    """Approve the digest that the release gave the draft, with the signature that was made then."""
    signature = world.root.parent / "signature"
    signature.write_text(SIGNATURES[name])
    digest = stored_digest("resting", name)
    status = world("approve", name, "--digest", digest, "--signature", signature, "--json").json
    assert (status["state"], status["draft"]["digest"]) == ("landed", digest), name


def drafted_file(world, name, path):
    status = world.run(name)
    assert status["state"] == "drafted", status
    return world.git("show", f"{status['draft']['commit']}:{path}")


def test_every_cycle_of_format_2_can_be_reviewed_and_audited(second):
    reviews = {}
    for cycle in answer(FORMAT_2, "resting", "status")["cycles"]:
        reviews[cycle["id"]] = second("review", cycle["id"], "--json").json
        assert reviews[cycle["id"]]["state"] == cycle["state"]
    reproduction = reviews["reported"]["reproduction"]
    assert reproduction["paths"] == ["tests/test_reported.sh"]
    assert reproduction["output"] == "reported is missing"
    audit = second("audit", "--json").json
    assert (audit["verdict"], audit["landings"], len(audit["signers"])) == ("pass", 2, 1)


def test_stored_drafts_land_on_each_other_under_their_digests(second):
    status = second.run("approved")
    assert status["state"] == "landed"
    assert status["draft"]["digest"] == stored_digest("resting", "approved")
    for name in ("drafted", "reported", "revised", "rounds"):
        land(second, name)
    assert second.read("CHANGELOG.md") == "# Changes\n- Landed.\n- Drafted.\n"
    assert second.read("src/revised.txt") == "N\n# why\n"
    assert second.read("src/rounds.txt") == "1\n3\n"
    assert {"tests/frozen.sh", "tests/test_reported.sh"} < set(second.git("ls-files").split())
    assert second.git("log", "-3", "--format=%s").splitlines() == [
        "Do rounds",
        "Explain the file",
        "Add the missing file",
    ]
    assert second("audit", "--json").json["landings"] == 7


def test_stored_work_is_drafted_without_another_build(second):
    """The first five were interrupted in the state that they are named after."""
    second("adjudicate", "blocked", "--benign", "1", "--reason", "The same colleague")
    for name in ("built", "gated", "recorded", "staged", "verified", "base-failing", "blocked"):
        assert second.run(name)["state"] == "drafted", name
        assert second.steps(name).count("attempt") == 1, name
    assert drafted_file(second, "submitted", "src/submitted.txt") == "The work"
    second("audit")


def test_stored_revisions_and_rounds_go_on(second):
    assert drafted_file(second, "revising", "src/revising.txt") == "N\n# why"
    assert drafted_file(second, "edited", "src/mine.txt") == "The owner's edit"
    assert drafted_file(second, "mid-rounds", "src/mid-rounds.txt") == "1\n3"
    for name in ("revised", "replaced"):
        first = next(event for event in second.events(name) if event["step"] == "draft")
        second("revise", name, "--undo")
        assert second.run(name)["draft"]["digest"] == first["draft"]["digest"], name
    second("audit")


def test_a_stored_report_is_fixed_against_its_frozen_test(second):
    need("bwrap")
    second("retry", "unfixed", "--note", "Try again.")
    for name in ("unfixed", "unstarted"):
        assert f"src/{name}.txt" in drafted_file(second, name, f"tests/test_{name}.sh")
        assert second.steps(name).count("reproduce") == 1, name


def test_a_stored_fix_whose_test_conflicted_is_tried_before_another_is_paid_for(second):
    """The bundle continues `resting`: the test met a conflict, and its writer then failed."""
    need("bwrap")
    second.git("fetch", "-qu", FORMAT_2 / "unfrozen.bundle", "refs/*:refs/*")
    second.git("reset", "-q", "--hard")
    before = len(second.events("reported"))
    second("retry", "reported")
    assert drafted_file(second, "reported", "src/reported.txt") == "fixed"
    since = second.steps("reported")[before:]
    assert "spend" not in since[since.index("reproduce") :]


def test_stored_pull_requests_are_published_updated_and_merged(tmp_path):
    world = restore(FORMAT_2 / "pulls.bundle", tmp_path / "repo")
    origin = World(tmp_path / "origin.git")
    world.git("init", "-q", "--bare", origin.root)
    world.git("remote", "add", "origin", origin.root)
    world.git("push", "-q", "origin", "refs/remotes/origin/*:refs/heads/*")

    world("approve", "reopened", "--digest", stored_digest("pulls", "reopened"))
    world("sync", "--push")
    assert origin.git("log", "-1", "--format=%s", "cycle/reopened") == "Say it better"
    origin.git("update-ref", "refs/heads/main", "cycle/unpushed")
    world("sync")

    pulls = {}
    for name in ("open", "closed", "merged", "reopened", "unpushed"):
        pulls[name] = world.status(name)["pull_request"]["state"]
    assert pulls == {
        "open": "open",
        "closed": "closed",
        "merged": "merged",
        "reopened": "open",
        "unpushed": "merged",
    }
    assert world.run("waiting")["waiting_for"] == ["open"]
    world("audit")

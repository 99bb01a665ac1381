import json
import subprocess
from pathlib import Path

from tests.programs import need
from tests.world import World

STORY = Path(__file__).parents[2] / "examples/new-rule/story"


def test_a_rule_goes_from_a_failing_control_to_a_draft_with_a_claim_that_holds(tmp_path):
    need("node")
    world = World(tmp_path / "repo")
    subprocess.run([STORY, world.root], check=True)

    review = world("review", "relative-date", "--json", code=0).json
    assert (review["state"], review["attempts"], review["reason"]) == ("drafted", 1, None)
    assert [review["criterion"][when]["verdict"] for when in ("before", "after")] == [
        "fail",
        "pass",
    ]
    gates = {gate["name"]: gate["verdict"] for gate in review["gates"]}
    assert gates == {"tests": "pass", "claims": "pass"}
    assert review["controls"]["counts"] == [{"kind": "mutant", "met": 4, "total": 4}]
    assert world.head == review["draft"]["base"]
    assert not (world.root / "rules/relative-date.js").exists()
    assert world.changed(review["draft"]["commit"]) == {
        "controls/relative-date.js",
        "rules/relative-date.js",
        "test/relative-date.test.js",
        "checks/relative-date.toml",
        "results/relative-date.json",
        "results/relative-date.claim.json",
        "knowledge/claims.json",
        "cycles/relative-date.toml",
        "artifacts/relative-date/record.json",
    }

    assert world.approve("relative-date")["state"] == "landed"
    claims = json.loads(world.read("knowledge/claims.json"))
    assert [claim["id"] for claim in claims] == ["doubled-word", "relative-date"]
    measured = world.read("results/relative-date.json")
    assert json.loads(measured) == {"stale": "4 of 5", "sound": "0 of 3"}
    world("check", "claims", code=0)
    world.write({"results/relative-date.json": measured.replace("4", "5")})
    findings = world("check", "claims", "--json", code=1).json["findings"]
    assert [finding["basis"] for finding in findings] == ["changed"]

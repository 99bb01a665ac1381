"""Run each example's story, and check the repository that it leaves."""

import json
import re
import runpy
import subprocess
from pathlib import Path

import pytest

from tests.programs import need
from tests.world import World

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def world(tmp_path):
    """A story makes its own repository."""
    return World(tmp_path / "repo")


def run_story(name, world):
    command = [EXAMPLES / name / "story", world.root]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_actionlint_accepts_the_workflows_and_refuses_a_typo(tmp_path):
    files = [EXAMPLES / "github/nightly.yml", EXAMPLES / "github/audit.yml"]
    subprocess.run([need("actionlint"), *files], check=True)
    broken = tmp_path / "broken.yml"
    broken.write_text(files[0].read_text().replace("github.token", "github.tokn"))
    assert subprocess.run(["actionlint", broken], capture_output=True).returncode == 1


def test_a_benchmark_goes_from_outputs_to_a_published_scorecard(world):
    run_story("benchmark", world)

    panel = world("check", "panel", "bench/panel.verdicts.jsonl", "--json").json
    assert [seat["judge"] for seat in panel["judges"] if seat["dropped"]] == ["skimmer"]
    rows = world.read("bench/key.scores.jsonl") + world.read("bench/panel.scores.jsonl")
    card = world("check", "scores", "-", "--control", "idle", "--json", stdin=rows.encode()).json
    assert {x["axis"]: [a["arm"] for a in x["arms"] if a["above_floor"]] for x in card["axes"]} == {
        "coverage": ["(pooled)", "careful"],
        "panel pairs": ["careful", "(pooled)"],
        "traps (synthetic)": ["careful"],
    }
    page = world.git("show", "HEAD:SCORECARD.md")
    assert "(pooled)" in page and "partner" not in page + rows
    world("check", "published")


def test_an_invented_name_is_dropped_and_a_benign_sum_is_asked_about_once(world):
    run_story("emails", world)

    review = world("review", "spring", "--json", code=0).json
    assert (review["state"], review["attempts"], review["reason"]) == ("drafted", 2, None)
    gates = {gate["name"]: gate["verdict"] for gate in review["gates"]}
    assert gates == {"names": "pass", "numbers": "pass", "format": "pass"}
    assert world.head == review["draft"]["base"]

    events = world.events("spring")
    assert [len(event["keys"]) for event in events if event["step"] == "block"] == [2]
    refusals = [event["reason"]["code"] for event in events if event["step"] == "refuse"]
    assert refusals == ["gate-failed"]

    draft = review["draft"]["commit"]
    rulings = json.loads(world.git("show", f"{draft}:knowledge/adjudications.json"))["rulings"]
    assert {
        (each["finding"]["item"], each["finding"]["text"], each["ruling"]) for each in rulings
    } == {("emails/nessa.md", "Morning Crumb", "real"), ("emails/bram.md", "36", "benign")}
    assert "Morning Crumb" not in world.git("show", f"{draft}:emails/nessa.md")
    assert "36 euros" in world.git("show", f"{draft}:emails/bram.md")


def test_a_rule_goes_from_a_failing_control_to_a_draft_with_a_claim_that_holds(world):
    need("node")
    run_story("new-rule", world)

    review = world("review", "relative-date", "--json", code=0).json
    assert (review["state"], review["attempts"], review["reason"]) == ("drafted", 1, None)
    assert [review["criterion"][when]["verdict"] for when in ("before", "after")] == [
        "fail",
        "pass",
    ]
    gates = {gate["name"]: gate["verdict"] for gate in review["gates"]}
    assert gates == {"tests": "pass", "claims": "pass"}
    assert {"kind": "mutant", "met": 4, "total": 4} in review["controls"]["counts"]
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


def test_ten_rounds_end_in_one_draft_with_only_the_real_gains(world):
    output = run_story("night", world)
    review = world("review", "faster", "--json").json
    outcomes = {each["number"]: each["outcome"] for each in review["rounds"]}
    assert outcomes == {
        **dict.fromkeys([1, 3, 7, 9], "kept"),
        **dict.fromkeys([2, 5, 6, 8, 10], "acceptance-failed"),
        4: "gate-failed",
    }
    gain = review["criterion"]["after"]["gain"]
    assert gain["k"] == 10 and gain["candidate"] < gain["baseline"] / 100
    assert "K = 10" in output
    assert world.steps("faster").count("draft") == 1 and review["draft"]["base"] == world.head
    world.approve("faster")
    assert runpy.run_path(str(world.root / "primes.py"))["count_primes"](10_000) == 1229


def test_each_fault_is_stopped_on_its_own_and_the_real_gain_is_drafted(world):
    output = run_story("optimiser", world)
    cycles = world("status", "--json", code=None).json["cycles"]
    ends = {each["id"]: (each["reason"] or {"code": each["state"]})["code"] for each in cycles}
    assert ends == {
        "unrelated-skill": "out-of-bounds",
        "mislabelled": "baseline-mismatch",
        "errored": "baseline-mismatch",
        "overlap": "baseline-mismatch",
        "noise": "acceptance-failed",
        "real-gain": "drafted",
    }
    verdicts = re.findall(r"\| (pass|fail|unscorable \(\S+\)):", output)
    unscorable = [
        f"unscorable ({why})" for why in ("mislabelled", "errored-trials", "split-overlap")
    ]
    assert verdicts == [*unscorable, "fail", "pass"]
    old, new = re.findall(r"mean ([\d.]+)", output.partition("== noise")[2])[:2]
    assert float(new) > float(old), "a rule that takes the higher mean would have accepted it"

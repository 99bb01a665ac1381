import json
import subprocess
from pathlib import Path

from tests.world import World

STORY = Path(__file__).parents[2] / "examples/emails/story"


def test_an_invented_name_is_mended_and_a_benign_sum_is_asked_about_once(tmp_path):
    world = World(tmp_path / "repo")
    subprocess.run([STORY, world.root], check=True)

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

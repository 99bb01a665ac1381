import subprocess
from pathlib import Path

from tests.world import World

STORY = Path(__file__).parents[2] / "examples/benchmark/story"


def test_a_benchmark_goes_from_outputs_to_a_published_scorecard(tmp_path):
    world = World(tmp_path / "repo")
    subprocess.run([STORY, world.root], check=True)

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

import runpy
import subprocess
from pathlib import Path

from tests.world import World

STORY = Path(__file__).parents[2] / "examples/night/story"


def test_ten_rounds_end_in_one_draft_with_only_the_real_gains(tmp_path):
    world = World(tmp_path / "repo")
    told = subprocess.run([STORY, world.root], capture_output=True, text=True, check=True).stdout
    review = world("review", "faster", "--json").json
    outcomes = {each["number"]: each["outcome"] for each in review["rounds"]}
    assert outcomes == {
        **dict.fromkeys([1, 3, 7, 9], "kept"),
        **dict.fromkeys([2, 5, 6, 8, 10], "acceptance-failed"),
        4: "gate-failed",
    }
    gain = review["criterion"]["after"]["gain"]
    assert gain["k"] == 10 and gain["candidate"] < gain["baseline"] / 100
    assert "K = 10" in told
    assert world.steps("faster").count("draft") == 1 and review["draft"]["base"] == world.head
    world.approve("faster")
    assert runpy.run_path(str(world.root / "primes.py"))["count_primes"](10_000) == 1229

from tests.world import FIXED


def test_the_review_says_what_the_baseline_had_to_match(world):
    accept = f"{FIXED} || {{ echo not yet; exit 1; }}"
    world.draft(accept=accept, acceptance={"before_matches": "^not y.t"})
    assert world("review", "fix", "--json").json["criterion"].get("before_matches") == "^not y.t"
    [before] = [line for line in world("review", "fix").out.splitlines() if "before:" in line]
    assert before.endswith("matching ^not y.t")

import os

from cyclegate.git.repository import Repository


def test_old_output_and_what_killed_jobs_left_go_at_the_next_cycle(world):
    state = Repository.find(world.root).state
    for name in ("output/old", "jobs/old", "output/recent", "jobs/recent"):
        (state / name / "inside").mkdir(parents=True)
        if name.endswith("old"):
            os.utime(state / name, (0, 0))
    world.draft()
    assert sorted(os.listdir(state / "output")) == ["fix", "recent"]
    assert os.listdir(state / "jobs") == ["recent"]

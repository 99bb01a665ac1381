"""The two stories of examples/plans, each finished in one sitting at the inbox."""

import subprocess
from pathlib import Path

import pytest

from tests.engine.test_queue import landed
from tests.programs import need
from tests.terminal import terminal
from tests.world import World

STORY = Path(__file__).parents[2] / "examples/plans/story"


@pytest.fixture
def world(tmp_path):
    """A story makes its own repository."""
    need("bwrap")
    return World(tmp_path / "repo")


def sit(world, keys):
    """Go through the inbox, and press one key for each draft."""
    with terminal(world, "review") as screen:
        assert "is complete" in screen.until("[q] quit")
        screen.type("\n")
        for number, key in enumerate(keys, 1):
            assert f"{number} of {len(keys)}:" in screen.until("[q] quit")
            screen.type(key)
        screen.end()


def test_a_sentence_becomes_a_stack_of_three_that_is_approved_whole(world):
    subprocess.run([STORY, "feature", world.root], check=True)
    sit(world, "sse")
    assert {name: world.changed(commit) for name, commit in landed(world)} == {
        f"basket-{name}": {f"shop/{name}.py", f"tests/test_{name}.py"}
        for name in ("total", "discounted", "receipt")
    }
    assert world.status("basket")["complete"]
    world("audit")


def test_a_sentence_becomes_a_migration_of_sixty_files_in_six_commits(world):
    subprocess.run([STORY, "migration", world.root], check=True)
    sit(world, "a" * 6)
    assert [len(world.changed(commit)) for _, commit in landed(world)] == [10] * 6
    assert world.git("grep", "-lw", "fmt", "--", "shop/pages", check=False) == ""
    assert world.status("prices")["complete"]

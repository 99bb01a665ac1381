"""An approval lands only what the owner saw, and only where they asked."""

import subprocess

from tests.programs import need
from tests.terminal import terminal
from tests.world import toml


def test_an_empty_branch_name_never_means_the_current_branch(world):
    world("register", world.describe(), "--branch", "", code=2)
    world.draft()
    before = world.head
    assert world.approve("fix", "--to-branch", "", code=2)["error"]["code"] == "bad-input"
    assert world.head == before and "approve" not in world.steps()


def test_a_lapsed_approval_is_not_signed_again_unseen(world):
    world.draft()
    world.approve("fix", "--no-wait")
    key = world.root / ".git" / "key"
    subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    world.policy(f"[approvals]\nkeys = {toml([key.with_suffix('.pub').read_text()])}")

    assert world("approve", "fix", "--key", key, "--json", code=2).json["error"]["code"] == "usage"
    assert world.steps().count("approve") == 1

    with terminal(world, "approve", "fix", "--key", key) as screen:
        assert "src/a.py" in screen.until("[y/N]")
        screen.type("y\n")
        screen.end()
    assert world.status()["state"] == "landed"

"""What the state folder and a share keep from others."""

import pytest

from cyclegate.config.policy import WorkspaceSettings
from cyclegate.errors import SetupError
from cyclegate.git.repository import Repository
from cyclegate.workspace import outputs, shares


def test_only_the_owner_can_enter_the_state_folder(world):
    world.draft()
    assert Repository.find(world.root).state.stat().st_mode & 0o077 == 0


def test_a_killed_jobs_folder_is_removed_and_a_running_ones_is_not(world):
    repo = Repository.find(world.root)
    with outputs.scratch_folder(repo) as running:
        killed = running.with_name("killed")
        killed.mkdir()
        killed.with_suffix(".mark").touch()
        outputs.sweep(repo)
        assert set(running.parent.iterdir()) == {running, running.with_suffix(".mark")}


def test_a_change_that_a_share_would_hide_is_not_checked(world):
    repo, base = Repository.find(world.root), world.head
    changed = world.commit({"docs/x.md": "BROKEN"})
    assert shares.usable_shares(repo, WorkspaceSettings(share=["doc"]), base, changed) == ("doc",)
    with pytest.raises(SetupError, match=r"docs/x\.md"):
        shares.usable_shares(repo, WorkspaceSettings(share=["docs"]), base, changed)

import subprocess

import pytest

from cyclegate.errors import BadInput
from tests.audit.scene import codes, commit, message, report
from tests.programs import need
from tests.world import FIX, toml


def test_a_commit_made_by_hand(past):
    assert past("audit", "--require", "start..HEAD", "--json").json["required"] == 2
    stray = past.commit({"docs/x.md": "by hand\n"})
    [fault] = past("audit", "--require", "start..HEAD", "--json", code=1).json["faults"]
    assert (fault["code"], fault["commit"]) == ("no-cycle", stray)
    assert codes(past) == []


def test_a_plain_merge_passes_and_an_evil_one_fails(past):
    text = f"Merge pr\n\n{message(past, 'pr')}"
    past.git("merge", "-q", "--no-ff", "-m", text, "pr")
    assert codes(past, "start..main") == []
    past.write({"docs/x.md": "slipped in\n"})
    past.git("commit", "-qa", "--amend", "--no-edit")
    assert codes(past, "start..main") == ["altered-commit"]
    past.git("commit", "-q", "--amend", "-m", "Merge pr")
    assert codes(past, "start..main") == ["no-cycle"]


def test_a_merge_that_takes_the_branch_back(past):
    back = commit(past, "start^{tree}", ["main", "start"], "Merge")
    assert codes(past, f"main..{back}") == ["no-cycle"]


def test_an_approved_change_applied_a_second_time(past):
    landed = past.head
    past.git("revert", "--no-edit", landed)
    past.git("cherry-pick", landed)
    assert codes(past) == ["reapplied"]
    assert codes(past, "main~..main") == ["no-cycle", "reapplied"]


def test_no_range(past):
    for text in ("", "nowhere..main", "--all", "^main", "main:src", "src"):
        with pytest.raises(BadInput):
            report(past, text)


def test_a_signature_that_cant_be_tied_to_its_commit_is_not_enough(world):
    key = world.root / ".git/key"
    subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    world.policy(f"[approvals]\nkeys = {toml([key.with_suffix('.pub').read_text()])}")
    # The record overwrites a file of the work, so the work can't be recovered from the commit.
    world.draft(build=f"{FIX}; echo work > src/b", records=[{"path": "src/b", "run": "echo made"}])
    world.approve("fix", "--key", key)
    assert codes(world) == ["unproven"]
    assert codes(world, "main~..main") == ["no-cycle", "unproven"]

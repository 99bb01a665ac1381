"""Cycles from a fetched log. tests/forge/test_sharing.py has the ones that a key has signed."""

import subprocess

from tests.programs import need
from tests.world import World


def test_a_fetched_draft_runs_no_record_to_find_out_whether_it_still_merges(world, tmp_path):
    key, origin, mark = tmp_path / "key", tmp_path / "origin.git", tmp_path / "ran"
    subprocess.run([need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True)
    world.policy(f"""
        [approvals]
        keys = ["{key.with_suffix(".pub").read_text().strip()}"]
        [forge]
        remote = "origin"
        log_remote = "origin"
        [workspace]
        sandbox = "none"
    """)
    world.git("clone", "-q", "--bare", ".", origin)
    world.git("remote", "add", "origin", origin)
    world.draft(records=[{"path": "out", "run": f"touch {mark}"}])
    world("sync", "--push")
    world.commit({"docs/x.md": "The branch moves.\n"})
    world.git("push", "-q", "origin", "main")
    mark.unlink()

    world.git("clone", "-q", origin, tmp_path / "clone")
    clone = World(tmp_path / "clone")
    clone("sync")
    answer = clone("run", "--json", code=None).json
    assert not mark.exists()
    assert answer["error"]["code"] == "bad-signature"

"""What `sync --push` sends, and what stays on the machine."""

import pytest

from tests.agents.scripted import BACKLOG, hire
from tests.engine.test_rewriting import expects, run
from tests.forge.test_sharing import Team
from tests.programs import need
from tests.shop import agent
from tests.world import FIX, FIXED

DECOY = "decoy-5e1f"


@pytest.fixture
def team(world, tmp_path):
    return Team(world, tmp_path)


def is_leaked(team):
    """Push, and look in every object that the remote has, reachable or not."""
    team.server("sync", "--push")
    return DECOY in team.origin.git("cat-file", "--batch-all-objects", "--batch")


def test_a_submission_with_a_stray_file_never_leaves(team):
    server = team.server
    server.register(build=None)
    server.write({"src/a.py": "VALUE = 2\n", "prod.env": DECOY})
    server("submit", "fix")
    assert not is_leaked(team)
    assert server.run(code=None)["reason"]["code"] == "out-of-bounds"
    assert not is_leaked(team)
    server("submit", "fix", "--only-allowed")
    assert server.run()["state"] == "drafted"
    assert not is_leaked(team)
    assert team.clone("laptop", team.key).approve()["request"] == "approve"


def test_a_submission_does_not_bring_unpushed_commits(team):
    server = team.server
    server.register(build=None)
    server.commit({"docs/private.md": DECOY})
    server.write({"src/a.py": "VALUE = 2\n"})
    server("submit", "fix")
    assert not is_leaked(team)
    assert server.run()["state"] == "drafted"
    assert not is_leaked(team)


def test_refused_attempts_and_their_output_stay_and_another_clone_goes_on(team):
    server = team.server
    server.git("config", "user.signingkey", team.key)
    leak = f"printf '%s%s BROKEN' {DECOY[:3]} {DECOY[3:]} > src/b"
    build = f"{FIX}; grep -qs Carefully $CYCLEGATE_FEEDBACK || {leak}"
    server.refusal(build=build, accept=f"cat src/*; {FIXED}")
    assert not is_leaked(team)
    server("retry", "fix", "--note", "Carefully")
    assert not is_leaked(team)
    assert team.clone("job").run()["state"] == "drafted"


def test_refused_fixes_that_wait_to_be_tried_again_stay(team):
    server = team.server
    leak = f"printf %s {DECOY[:3]} {DECOY[3:]} > src/b"
    shared = '[forge]\nremote = "origin"\nlog_remote = "origin"'
    server.git("config", "user.signingkey", team.key)
    hire(server, agent([expects(2)], [leak]), limits={"attempts": 1}, more=BACKLOG + shared)
    server.git("push", "-q", "origin", "main")
    server.write({"fix.md": "# VALUE is stale\n"})
    server("add", "fix.md")
    review = run(server)
    assert review["state"] == "failed" and review["kept_fixes"]
    server("retry", "fix", "--no-test")
    assert not is_leaked(team)


@pytest.mark.parametrize("decision", [("reject", "fix", "--reason", "No"), ("withdraw", "fix")])
def test_a_draft_that_the_owner_turned_down_stays(team, decision):
    team.server.draft(build=f"{FIX}; printf %s {DECOY[:3]} {DECOY[3:]} > src/b")
    team.server(*decision)
    assert not is_leaked(team)


def test_lfs_content_is_uploaded_with_its_commit(team):
    need("git-lfs")
    server = team.server
    server.git("lfs", "install", "--local")
    server.git("remote", "set-url", "origin", team.origin.root.as_uri())
    server.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    team.publish('[forge]\nremote = "origin"')
    server.draft(build=f"{FIX}; echo large > src/x.bin")
    server.approve()
    server("sync", "--push")
    stored = [path for path in (team.origin.root / "lfs/objects").rglob("*") if path.is_file()]
    assert [path.read_text() for path in stored] == ["large\n"]

"""What git shows a check: the work, the branch and the tags."""

import os

import pytest

from tests.world import FIX, toml

NAMES = 'test "$(git describe --abbrev=0)" = v1.2 && git diff --quiet main origin/main'
CHANGED = 'test "$(git diff --name-only --no-renames {} -- src | xargs)" = "$(cat src/expected)"'
AS_A_HOOK = f"{NAMES} && git diff --quiet main HEAD && {CHANGED.format('--cached')}"
AS_IN_CI = f"{NAMES} && git diff --quiet HEAD && {CHANGED.format('main...HEAD')}"


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_each_gate_gets_its_view_whatever_the_builder_did_to_git(world, sandbox):
    world.commit({"src/old.py": ""})
    world.git("tag", "-am", "A release", "v1.2")
    gates = (
        f'[[gates]]\nname = "hook"\nhead = "base"\nrun = {toml(AS_A_HOOK)}\n'
        f'[[gates]]\nname = "again"\nrun = {toml(AS_IN_CI)}\n'
    )
    world.policy(f'{gates}[workspace]\nhead = "work"\nsandbox = "{sandbox}"', gate=AS_IN_CI)
    edit = f"{FIX}; rm src/old.py; echo src/a.py src/expected src/old.py > src/expected"
    tamper = "git checkout -q main; git add -A; git commit -qm work; git tag -d v1.2"
    world.draft(build=f"{edit} && {tamper}", attempts=1)


def test_a_gate_on_the_diff_sees_the_work_and_a_controls_change(world):
    gate = "! git diff main...HEAD -- src | grep FORBIDDEN"
    control = {"name": "a forbidden word", "change": "echo FORBIDDEN > src/new.py"}
    world.policy(f'head = "work"\ncontrols = [{toml(control)}]', gate=gate)
    assert world.refusal("bad", build=f"{FIX}; echo FORBIDDEN > src/b.py")["code"] == "gate-failed"
    world.draft()


def test_the_branch_is_the_cycles_and_not_the_one_checked_out(world):
    world.policy(gate="git diff --quiet origin/main HEAD")
    world.register()
    world.git("checkout", "-qb", "other")
    assert world.run()["state"] == "drafted"


def test_a_repository_is_trusted_through_git_config_count(world):
    if os.geteuid():
        pytest.skip("only root can give a repository to another user")
    world.register()
    os.chown(world.root, 12345, 12345)
    assert "dubious ownership" in world("status", code=3).err
    trusted = {"COUNT": "1", "KEY_0": "safe.directory", "VALUE_0": str(world.root)}
    assert world.run(env={f"GIT_CONFIG_{k}": v for k, v in trusted.items()})["state"] == "drafted"

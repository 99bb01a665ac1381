"""A git that is kept between requests must answer as a new one would."""

import json
import os
import shutil
import subprocess

import pytest

from cyclegate.config import limits
from cyclegate.git import catalog, command, history, refs, trees
from cyclegate.git.command import GitFailed
from cyclegate.git.repository import Repository
from tests.programs import CYCLEGATE


@pytest.fixture
def repo(world):
    repo = Repository.find(world.root)
    repo.locks.mkdir()
    return repo


def batch_process(repo):
    with repo.git.batch(*catalog.COMMAND) as process:
        return process


def test_a_kept_git_sees_branches_move_and_objects_repacked(world, repo):
    first = batch_process(repo)
    assert (repo.tip("main"), repo.tip("side")) == (world.head, None)
    world.commit({"new": "new"})
    world.git("branch", "side")
    world.git("gc", "-q", "--prune=now")
    assert repo.tip("main") == repo.tip("side") == world.head
    assert trees.read(repo.git, world.head, "new") == b"new"
    world.git("branch", "-D", "side")
    assert repo.tip("side") is None
    assert first is batch_process(repo) or not first.is_fresh


@pytest.mark.parametrize("name", ["main@{u}", "main@{1}", "a b", "a\nb", ""])
def test_what_no_branch_can_be_called_has_no_tip(world, repo, name):
    assert (repo.tip(name), repo.tip("main")) == (None, world.head)


def test_a_kept_git_still_compares_before_it_swaps(world, repo):
    old = world.head
    refs.move(repo, [refs.Move("refs/heads/side", old, refs.ABSENT)], why="test")
    world.git("branch", "-f", "side", world.commit())
    world.git("pack-refs", "--all")
    moves = [refs.Move("refs/heads/other", old), refs.Move("refs/heads/side", old, old)]
    with pytest.raises(GitFailed):
        refs.move(repo, moves, why="test")
    assert (repo.tip("side"), repo.tip("other")) == (world.head, None)
    assert not refs.was_interrupted(repo)
    refs.move(repo, [refs.Move("refs/heads/side", old, world.head)], why="test")
    assert repo.tip("side") == old


def test_a_git_that_has_died_or_aged_is_replaced(world, repo, monkeypatch):
    dead = batch_process(repo)
    dead._process.kill()
    dead._process.wait()
    assert repo.tip("main") == world.head
    aged = batch_process(repo)
    monkeypatch.setattr(limits, "BATCH_PROCESS_SECONDS", 0)
    assert batch_process(repo) not in (dead, aged)
    assert len([kept for kept in command._idle if kept.git is repo.git]) == 1


@pytest.mark.parametrize("message", ["caf\u00e9 \U0001f600\n\ntree 0\n", "no line end", ""])
def test_a_commit_is_whole_to_git(world, repo, message):
    made = trees.commit(repo.git, trees.tree_of(repo.git, world.head), [world.head], message)
    assert (
        world.git("log", "-1", "--format=%P %an %B|", made) == f"{world.head} cyclegate {message}|"
    )
    world.git("fsck", "--strict", made)


def test_without_git_the_installed_command_says_so(world):
    done = subprocess.run(
        [CYCLEGATE, "status", "--json"], cwd=world.root, env={"PATH": "/none"}, capture_output=True
    )
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (3, "setup-error")


def test_a_command_neither_asks_for_gits_version_nor_passes_on_gitpythons_settings(world, tmp_path):
    seen = tmp_path / "seen"
    spy = tmp_path / "bin/git"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\n(echo "$@"; env) >> {seen}\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o755)
    env = os.environ | {"PATH": f"{spy.parent}:{os.environ['PATH']}"}
    subprocess.run([CYCLEGATE, "run"], cwd=world.root, env=env, check=True)
    lines = seen.read_text().splitlines()
    assert any("rev-parse" in line for line in lines)
    assert [line for line in lines if line == "version" or line.startswith("GIT_PYTHON")] == []


def test_many_requests_with_long_answers_keep_their_order(world, repo):
    world.commit({f"d{number}/{'n' * 200}": str(number) * 50_000 for number in range(60)})
    paths = [f"d{number}/{'n' * 200}" for number in range(60)]
    found = trees.entries(repo.git, world.head, [*paths, "a\nb/c", "a\0b/c", "x" * 9000 + "/c"])
    assert list(found) == paths
    blobs = trees.read_blobs(repo.git, [found[path].oid for path in paths] * 3)
    assert blobs == [str(number).encode() * 50_000 for number in range(60)] * 3


def test_a_request_and_its_answers_can_both_be_larger_than_a_pipe(world, repo):
    names = [f"main:{'n' * 500}{number}" for number in range(2000)]
    assert history.look_up(repo.git, [*names, "main"]) == [*[None] * 2000, world.head]


def test_more_complaints_than_a_pipe_holds_stop_no_request(world, repo):
    tree = trees.tree_of(repo.git, world.head)
    names = [f"{tree}^{{commit}}"] * 5000  # Git prints an error for each, and carries on.
    assert history.look_up(repo.git, names) == [None] * 5000


def test_a_missing_name_with_a_line_break_shifts_no_other_answer(world, repo):
    names = ["main:a\nb", "main:a\x0cb", "main"]
    assert history.look_up(repo.git, names) == [None, None, world.head]


def test_safe_directory_can_be_given_through_the_environment(world):
    foreign = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory"}
    if os.geteuid():
        pytest.skip("only root can give a repository away")
    for path in (world.root, world.root / ".git"):
        os.chown(path, 12345, 12345)
    assert world("status", code=None).code != 0
    world("status", env=foreign | {"GIT_CONFIG_VALUE_0": "*"})

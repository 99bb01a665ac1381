"""Reading and comparing trees."""

import pytest

from cyclegate.engine.project import Project
from cyclegate.git import trees
from cyclegate.git.command import Git

FORGE = '[forge]\nremote = "origin"\n'


def test_many_pairs_of_trees_are_compared_as_each_would_be_alone(world):
    git, base = Git(world.root), world.head
    made = [world.commit(files) for files in ({"a\nb": "1"}, {f"{base} {base}\n": "2", "c": "3"})]
    first, second, same = (trees.tree_of(git, commit) for commit in (*made, base))
    pairs = [(base, same), (base, first), (made[0], first), (made[0], second), (base, first)]
    expected = [trees.changed_paths(git, *pair) for pair in pairs]
    assert trees.changed_paths_of_each(git, pairs) == expected
    assert [len(paths) for paths in expected] == [0, 1, 0, 2, 1]


@pytest.mark.parametrize("ref", ["refs/heads/gone", "refs/remotes/origin/main"])
def test_a_tag_never_passes_for_the_ref_that_it_is_named_after(world, ref):
    real, planted = world.head, world.commit({"planted": "1"})
    world.git("tag", ref, planted)
    assert trees.commit_at(Git(world.root), ref) is None
    world.git("update-ref", ref, real)
    assert trees.commit_at(Git(world.root), ref) == real


def test_a_cycle_whose_branch_is_gone_is_not_built_on_a_tag_with_its_name(world):
    world.git("branch", "gone")
    world("register", world.describe(), "--branch", "gone")
    world.git("branch", "-D", "gone")
    world.git("tag", "refs/heads/gone", world.commit({"planted": "1"}))
    status = world.run(code=None)
    assert (status["state"], status["attempts"]) == ("registered", 0)


def test_a_tag_does_not_make_a_clone_the_writer_of_a_fetched_log(world, tmp_path):
    world.register()
    world.commit({"gates/policy.toml": world.read("gates/policy.toml") + FORGE})
    world.git("tag", "refs/heads/cyclegate/log", "cyclegate/log")
    world.git("clone", "--quiet", ".", str(tmp_path / "clone"))
    assert Project.find(tmp_path / "clone").log.is_followed()

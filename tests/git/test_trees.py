"""Reading and comparing trees."""

from cyclegate.git import trees
from cyclegate.git.command import Git


def test_many_pairs_of_trees_are_compared_as_each_would_be_alone(world):
    git, base = Git(world.root), world.head
    made = [world.commit(files) for files in ({"a\nb": "1"}, {f"{base} {base}\n": "2", "c": "3"})]
    first, second, same = (trees.tree_of(git, commit) for commit in (*made, base))
    pairs = [(base, same), (base, first), (made[0], first), (made[0], second), (base, first)]
    expected = [trees.changed_paths(git, *pair) for pair in pairs]
    assert trees.changed_paths_of_each(git, pairs) == expected
    assert [len(paths) for paths in expected] == [0, 1, 0, 2, 1]

import os

from cyclegate.git.command import Git
from cyclegate.workers import jobs
from cyclegate.workspace.gitdirs import History


def test_a_pack_holds_only_what_the_other_side_lacks(world):
    pushed = world.commit({"large": os.urandom(100_000)})
    base = world.commit({"src/a.py": "VALUE = 2\n"})
    world.commit({"src/a.py": "VALUE = 3\n"})
    git, tree = Git(world.root), world.git("rev-parse", "HEAD^{tree}")

    def objects(*theirs):
        pack = jobs.pack(git, History(base), tree, theirs, max_bytes=50_000)
        return pack and int.from_bytes(pack[8:12])

    assert objects(base) == 3  # The file, and the two folders above it.
    assert objects("f" * 40, pushed) == 7
    assert objects() is None

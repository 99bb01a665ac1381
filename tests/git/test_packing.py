from cyclegate.config import limits
from cyclegate.git import packing, trees
from cyclegate.git.repository import Repository


def count(world, what):
    return int(
        dict(line.split(": ") for line in world.git("count-objects", "-v").splitlines())[what]
    )


def litter(world, number):
    """Write blobs that no ref reaches."""
    files = [world.root.parent / f"litter-{n}" for n in range(number)]
    for file in files:
        file.write_text(file.name)
    return world.git("hash-object", "-w", *files).split()


def test_a_busy_tick_packs_and_an_idle_one_does_not(world):
    blobs = litter(world, limits.LOOSE_OBJECTS)
    world("run")
    assert count(world, "packs") == 0
    world.register()
    before = world.owners_things()
    world("run")
    assert count(world, "count") < 60
    assert world.owners_things() == before
    world.git("cat-file", "-e", blobs[0])
    world.approve()
    world.git("fsck", "--strict")


def test_packs_are_merged_and_no_object_is_lost(world, monkeypatch):
    monkeypatch.setattr(limits, "LOOSE_OBJECTS", 1)
    monkeypatch.setattr(limits, "PACKS", 3)
    repo, texts, blobs = Repository.find(world.root), [b"%d" % n for n in range(8)], []
    for text in texts:
        blobs.append(trees.write_blob(repo.git, text))
        packing.pack_if_due(repo)
    assert count(world, "count") == 0
    assert count(world, "packs") <= 3
    assert trees.read_blobs(repo.git, blobs) == texts

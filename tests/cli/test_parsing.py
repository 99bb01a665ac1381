"""`run` and `status` skip some of typer's validation, and must still refuse bad usage."""

import pytest


@pytest.mark.parametrize(
    "line", ["run --jobs 0", "run --jobs many", "run --json=yes", "status a b", "-C", "run -C ."]
)
def test_bad_usage_is_refused(world, line):
    assert "See --help" in world(*line.split(), code=2).err


def test_every_spelling_of_a_line_means_the_same(world, tmp_path):
    world.register()
    for line in (
        "run fix --json",
        "run --json -- fix",
        "run -j2 fix --json",
        "run fix --jobs=1 --json",
    ):
        assert world(f"-C{world.root}", *line.split(), cwd=tmp_path).json["state"] == "drafted"

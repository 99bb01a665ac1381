import pytest

from cyclegate.controls.unwitnessed import group_changes
from cyclegate.trust.changes import Change
from tests.world import FIX


@pytest.mark.parametrize(
    "groups",
    [
        ["pyproject.toml uv.lock", "src/a.py"],
        ["package.json", "web/package.json"],
        ["Cargo.lock Cargo.toml crates/a/Cargo.toml", "package.json"],
        ["go.mod go.sum", "tools/go.mod tools/go.sum"],
        ["package.json", "web/package.json web/yarn.lock", "website/package.json"],
    ],
)
def test_a_lock_file_goes_with_its_own_manifests(groups):
    changes = [Change(path, None, None) for path in sorted(" ".join(groups).split())]
    assert sorted(" ".join(each.path for each in unit) for unit in group_changes(changes)) == groups


def test_a_needless_bump_is_not_witnessed_by_the_lock_files_own_check(world):
    files = ["src/go.mod", "src/go.sum"]
    world.commit(dict.fromkeys(files, "1\n"))
    world.policy(gate=f"cmp {' '.join(files)}")
    world.draft(build=f"{FIX}; echo 2 | tee {' '.join(files)}")
    assert world.record()["controls"]["search"]["unwitnessed"] == [{"path": path} for path in files]


def test_the_search_for_untested_changes_skips_tests_and_prose(world):
    world.policy('[controls]\nunwitnessed = "refuse"')
    extras = "echo more | tee docs/x.md CHANGELOG tests/test_new.py"
    world.draft(build=f"{FIX}; {extras}", allow=["**"])
    build = f"{FIX}; echo more > requirements.txt"
    assert world.refusal("other", build=build, allow=["**"])["paths"] == ["requirements.txt"]

"""Which of the owner's objects a command can read."""

import shutil

import pytest

from cyclegate.config import limits
from cyclegate.git.repository import Repository
from tests.programs import need
from tests.sandbox.levels import need_level
from tests.workspace.owner import Owner, run, sh
from tests.world import FIX, toml

EVERYTHING = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]\\n'"
HIDE = """
git checkout -qb private; echo PRIVATE-branch > notes; git add -A; git commit -qm PRIVATE-message
git tag -am PRIVATE-tag unreleased; git checkout -q main
echo PRIVATE-stash > src/a.py; git stash -q
echo PRIVATE-staged > staged; git add staged; git rm -qf staged
"""


def layers(owner):
    return sorted((Repository.find(owner.root).state / "histories").glob("history-*"))


def objects(workspace):
    return set(
        run(workspace, "git cat-file --batch-all-objects --batch-check=%\\(objectname\\)").split()
    )


def reached(owner, revision="HEAD"):
    return set(owner.sh(f"git rev-list --objects --no-object-names {revision}").split())


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_neither_a_build_nor_a_check_reads_stashes_or_other_branches(world, sandbox):
    need_level(sandbox)
    # The word is split, because the policy is in the history too.
    look = (
        f"{{ {EVERYTHING}; git fsck --unreachable; git --git-dir={world.root}/.git log --all; }} "
        "| grep -a 'PRIVAT[E]'; test $? = 1 && git fsck --strict && git log -p >/dev/null"
    )
    world.policy(f'head = "work"\n[workspace]\nsandbox = {toml(sandbox)}', gate=look)
    sh(world.root, f"{HIDE}\ngit gc -q")
    world.draft(build=f"{look} && {FIX}", attempts=1)


def test_each_base_gets_its_own_history_whatever_was_kept(owner, monkeypatch):
    monkeypatch.setattr(limits, "HISTORY_LAYERS", 3)
    owner.sh("git branch side")
    for number in range(4):
        owner.commit(f"echo {number} > src/a.py")
        with owner.open() as workspace:
            assert objects(workspace) == reached(owner)
            assert len(workspace.view.read) <= 1 + 3
    owner.sh("git checkout -q side")
    owner.commit("echo side > src/a.py")
    for base in ("side", "main~2", "main~4", "main"):
        with owner.open(base, base) as workspace:
            assert objects(workspace) == reached(owner, base)


def test_only_new_commits_are_packed_and_a_lost_layer_is_replaced(owner):
    with owner.open():
        [lowest] = layers(owner)
    owner.commit("echo 2 > src/a.py")
    with owner.open():
        [top] = set(layers(owner)) - {lowest}
    [index] = top.glob("files/objects/pack/*.idx")
    packed = {line.split()[1] for line in owner.sh(f"git show-index < {index}").splitlines()}
    assert packed == reached(owner, "HEAD^..")
    shutil.rmtree(lowest)
    with owner.open() as workspace:
        assert objects(workspace) == reached(owner)


def test_a_tag_of_a_tag_can_be_read(world):
    sh(world.root, "git tag -am rc rc; git tag -am v1 v2 rc; git tag -d rc")
    world.policy(gate="git describe | grep -q ^v2 && git fsck")
    world.draft()


def test_a_shallow_clone_gets_its_history_once_it_is_deepened(owner, tmp_path):
    owner.commit("echo 2 > src/a.py")
    sh(tmp_path, f"git clone -q --depth=1 file://{owner.root} clone")
    clone = Owner(tmp_path / "clone", owner.overlays)
    with clone.open() as workspace:
        assert run(workspace, "git rev-list --count HEAD") == "1"
    clone.sh("git fetch -q --unshallow")
    with clone.open() as workspace:
        assert objects(workspace) == reached(owner)


@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_nothing(owner, tmp_path, left_out):
    owner.commit("git config uploadpack.allowFilter true; echo 2 > src/a.py")
    sh(tmp_path, f"git clone -q --filter={left_out} file://{owner.root} clone")
    clone = Owner(tmp_path / "clone", owner.overlays)
    with clone.open() as workspace:
        assert run(workspace, "git rev-list --count HEAD; git show HEAD:src/a.py") == "2\n2"
        assert objects(workspace) < reached(owner)


def test_lfs_content_of_other_branches_is_left_out(owner):
    need("git-lfs")
    owner.commit("git lfs install --local; git lfs track '*.bin'; echo public > a.bin")
    owner.sh("echo PRIVATE > a.bin; git stash -q")
    with owner.open() as workspace:
        assert run(workspace, "rm a.bin; git checkout -q a.bin; cat a.bin") == "public"
        stores = " ".join(map(str, workspace.view.read))
        assert run(workspace, f"find {stores} -path '*/lfs/*' -type f | xargs cat") == "public"

import os
from pathlib import Path

import pytest

from tests.programs import need
from tests.world import FIX, World

ADDS = f"{FIX}; mkdir src/new; echo ours > src/new/b.py"


def stage_then_restore(world):
    world.write({"src/a.py": "mine\n"})
    world.git("add", "src/a.py")
    world.write({"src/a.py": "VALUE = 1\n"})


def edit_unseen(world):
    world.git("update-index", "--assume-unchanged", "src/a.py")
    world.write({"src/a.py": "VALUE = 9\n"})


OBSTACLES = {
    "an edit": lambda world: world.write({"src/a.py": "mine\n"}),
    "an edit that is only staged": stage_then_restore,
    "an edit that git was told to overlook": edit_unseen,
    "a deletion": lambda world: (world.root / "src/a.py").unlink(),
    "a new mode": lambda world: (world.root / "src/a.py").chmod(0o755),
    "an ignored file": lambda w: w.write({"src/new/b.py": "mine", ".git/info/exclude": "new/"}),
    "a file where a folder goes": lambda world: world.write({"src/new": "mine"}),
    "a folder where a file goes": lambda world: world.write({"src/new/b.py/x": "mine"}),
    "a link where a folder goes": lambda world: (world.root / "src/new").symlink_to("../docs"),
    "another git's lock": lambda world: world.write({".git/index.lock": ""}),
}


def test_nothing_of_the_owners_is_ever_overwritten(world):
    digest = world.draft(build=ADDS)["digest"]
    index = (world.root / ".git/index").read_bytes()
    for name, obstacle in OBSTACLES.items():
        obstacle(world)
        before = world.owners_things()
        answer = world("approve", "fix", "--digest", digest, "--json", code=1).json
        assert (answer["error"]["code"], world.owners_things()) == ("conflict", before), name
        (world.root / ".git/index.lock").unlink(missing_ok=True)
        world.write({".git/index": index})
        world.git("clean", "-qfdx", "src")
        world.git("checkout", "-f", "--", "src")
    assert "approve" not in world.steps()
    assert world.approve()["state"] == "landed"


def test_an_approval_that_can_no_longer_land_goes_back_to_the_owner(world):
    world.draft()
    world.approve("fix", "--no-wait")
    world.write({"src/a.py": "mine\n"})
    status = world.run()
    assert (status["state"], status["reason"]["paths"]) == ("drafted", ["src/a.py"])
    world.git("checkout", "src")
    assert world.run()["state"] == "drafted"


@pytest.mark.parametrize("operation", ["merge", "rebase"])
def test_a_conflicted_merge_or_rebase_is_left_intact(world, operation):
    world.git("checkout", "-qb", "other")
    world.commit({"docs/x.md": "theirs\n"})
    world.git("checkout", "-q", "main")
    world.commit({"docs/x.md": "ours\n"})
    world.draft()
    world.git(operation, "other", check=False)
    before = world.owners_things()
    world.approve(code=1)
    assert world.owners_things() == before
    world.git(operation, "--abort")
    assert world.approve()["state"] == "landed"


def test_files_folders_links_and_modes_trade_places(world):
    world.commit({"src/folder/deep/x": "x", "src/file": "x", "src/gone/x": "x", "src/run": "x"})
    swaps = (
        "rm -r folder file gone; echo > folder; mkdir file; ln -s ../run file/link; chmod +x run"
    )
    world.draft(build=f"{FIX}; cd src; {swaps}")
    world.approve()
    assert world.uncommitted("--ignored") == ""
    assert sorted(os.listdir(world.root / "src")) == ["a.py", "file", "folder", "run"]


def test_the_commit_is_the_owners_and_a_missing_identity_is_explained(world):
    Path(os.environ["HOME"], ".gitconfig").unlink()
    world.draft()
    assert "user.email" in world.approve(code=3)["error"]["message"]
    assert world.status()["state"] == "drafted"
    world.git("config", "user.name", "Local")
    world.git("config", "user.email", "local@example.com")
    world.approve()
    assert world.git("log", "-1", "--format=%an %ce") == "Local local@example.com"


def test_a_new_branch_leaves_the_target_alone(world):
    draft = world.draft()
    before = world.owners_things()
    for name, code in (("main", 1), ("main/x", 1), ("a..b", 2), ("cyclegate/log", 2)):
        world.approve("fix", "--to-branch", name, code=code)
    said = world("approve", "fix", "--digest", draft["digest"], "--to-branch", "pr/fix").out
    assert "git push origin pr/fix\nThat publishes" in said
    assert world.git("rev-parse", "pr/fix^{tree}") == draft["tree"]
    assert world.owners_things() | {"refs": []} == before | {"refs": []}
    assert world.head == draft["base"]


def test_the_branch_is_landed_in_the_worktree_that_has_it(world, tmp_path):
    world.git("worktree", "add", "-qb", "linked", tmp_path / "linked")
    linked = World(tmp_path / "linked")
    linked.draft()
    world.approve()
    assert (linked.read("src/a.py"), linked.uncommitted()) == ("VALUE = 2\n", "")
    assert world.read("src/a.py") == "VALUE = 1\n"


def clone(world, tmp_path, *options):
    world.commit({"docs/y.md": "y\n"})
    world.git("clone", "-q", *options, f"file://{world.root}", tmp_path / "clone")
    return World(tmp_path / "clone")


def sparse(world, tmp_path):
    world.git("sparse-checkout", "set", "--sparse-index", "src", "cycles")
    return world


def settings(world, tmp_path):
    for setting in (
        *("core.autocrlf=true", "core.splitIndex=true", "index.version=4", "core.fileMode=false"),
        *(
            "diff.noprefix=true",
            "color.ui=always",
            "log.showSignature=true",
            "merge.autoStash=true",
        ),
        *("status.showUntrackedFiles=no", "i18n.commitEncoding=latin1", "core.untrackedCache=true"),
    ):
        world.git("config", *setting.split("="))
    world.write({".git/hooks/reference-transaction": "#!/bin/sh\nexit 1\n"})
    (world.root / ".git/hooks/reference-transaction").chmod(0o755)
    return world


KINDS = {
    "sha256": lambda _, tmp_path: World.create(tmp_path / "caf\u00e9 x", "--object-format=sha256"),
    "separate": lambda _, tmp: World.create(tmp / "s", f"--separate-git-dir={tmp / 'git'}"),
    "shallow": lambda world, tmp_path: clone(world, tmp_path, "--depth=1"),
    "borrowed": lambda world, tmp_path: clone(world, tmp_path, f"--reference={world.root}"),
    "sparse": sparse,
    "settings": settings,
}


@pytest.mark.parametrize("kind", KINDS)
def test_repositories_as_they_are(world, tmp_path, kind):
    world = KINDS[kind](world, tmp_path)
    record = {"path": "docs/x.md", "append": "more\n"}
    draft = world.draft(build=f"git log -1 && {ADDS}", records=[record], title="Caf\u00e9")
    world.approve()
    assert world.git("rev-parse", "main^{tree}") == draft["tree"]
    assert world.uncommitted("-unormal") == ""
    assert world.read("src/new/b.py") == "ours\n"
    assert (world.root / "docs").exists() is (kind != "sparse")


def test_lfs_gives_checks_content_and_the_draft_a_pointer(world):
    need("git-lfs")
    world.git("lfs", "install", "--local")
    world.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    world.commit({"src/x.bin": "old\n", "docs/log.bin": "first\n"})
    record = {"path": "docs/log.bin", "append": "second\n"}
    build = "grep -x old src/x.bin && echo new > src/x.bin"
    world.draft(build=build, accept="grep -x new src/x.bin", records=[record])
    world.approve()
    assert world.git("show", "main:src/x.bin").startswith("version https://git-lfs")
    assert (world.read("src/x.bin"), world.read("docs/log.bin")) == ("new\n", "first\nsecond\n")
    assert world.uncommitted() == ""


def test_a_submodule_is_filled_and_never_drafted_as_deleted(world, tmp_path):
    library = World.create(tmp_path / "library")
    world.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.root, "lib")
    world.commit()
    world.policy(gate="test -f lib/src/a.py")
    world.draft(allow=["**"])
    assert world.changed(world.approve()["landed"]["commit"]) == {"src/a.py"}
    assert world.uncommitted() == ""

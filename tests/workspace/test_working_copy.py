import os
import shutil
import subprocess
import sys

import pytest

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.workspace.snapshot import InvalidSnapshot
from tests.programs import need
from tests.workspace.owner import contents, run

SAME_SIZE_AND_MTIME = "cp -p src/a.py was; echo 'a = 2' > src/a.py; touch -r was src/a.py; rm was"


@pytest.mark.parametrize(
    ("script", "changes"),
    [
        ("true", {}),
        ("touch src/a.py; chmod 600 docs/x.md; mkdir -p empty/too; mkfifo src/pipe", {}),
        ("mv src moved; mv moved src", {}),
        (SAME_SIZE_AND_MTIME, {"src/a.py": "M"}),
        ("chmod +x src/a.py", {"src/a.py": "M"}),
        ("mv docs/x.md src/", {"docs/x.md": "D", "src/x.md": "A"}),
        ("mv src/deep src/other", {"src/deep/b.py": "D", "src/other/b.py": "A"}),
        (
            "rm -r src; mkdir src; echo > src/deep",
            {"src/a.py": "D", "src/deep/b.py": "D", "src/deep": "A"},
        ),
        ("rm -r docs; ln -s tests docs", {"docs/x.md": "D", "docs": "A"}),
        ("rm src/a.py; mkdir src/a.py; echo > src/a.py/x", {"src/a.py": "D", "src/a.py/x": "A"}),
        ("ln -sf deep/b.py src/a.py", {"src/a.py": "T"}),
        ("echo 1 > src/a.py; git commit -qam 1; echo > src/c", {"src/a.py": "M", "src/c": "A"}),
        ("git update-index --assume-unchanged src/a.py; echo 1 > src/a.py", {"src/a.py": "M"}),
        ("echo c > .git/info/exclude; echo > c", {"c": "A"}),
        ("rm -rf .git", {}),
    ],
)
def test_changes_are_seen_as_they_are(owner, script, changes):
    with owner.open() as workspace:
        run(workspace, script)
        objects = owner.sh("git count-objects")
        assert workspace.modified() == sorted(path for path in changes if changes[path] != "A")
        assert owner.sh("git count-objects") == objects
        assert owner.changes(workspace.snapshot()) == changes
        assert workspace.modified() == []


def test_names_keep_their_bytes(owner):
    snapshot = owner.build(r"""touch é 'a b' "$(printf 'a\nb')" "$(printf '\377')" ':(x)*' ./-f""")
    assert owner.changes(snapshot).keys() == {"é", "a b", "a\nb", "\udcff", ":(x)*", "-f"}


def test_a_second_snapshot_follows_the_first(owner):
    with owner.open() as workspace:
        run(workspace, "mkdir new; touch new/kept new/dropped; rm docs/x.md; echo > src/a.py")
        workspace.snapshot()
        run(workspace, "rm new/dropped; git checkout -q docs src; echo 1 > new/kept")
        assert workspace.modified() == ["new/dropped", "new/kept", "src/a.py"]
        assert owner.changes(workspace.snapshot()) == {"new/kept": "A"}


def test_ignored_source_is_named_before_caches(owner):
    snapshot = owner.build(
        "mkdir -p __pycache__ src/build; touch src/build/util.py; cd __pycache__; touch $(seq 300)"
    )
    assert owner.changes(snapshot) == {}
    assert snapshot.ignored[0] == "src/build/util.py"
    assert len(snapshot.ignored) == limits.REASON_PATHS


@pytest.mark.parametrize(
    ("script", "drafted", "ignored"),
    [
        ("echo '*' > src/.gitignore; touch src/b", {"src/.gitignore", "src/b"}, set()),
        ("echo '*.o' >> .gitignore; touch src/a.o", {".gitignore"}, {"src/a.o"}),
        ("echo '!a.log' >> .gitignore; touch a.log", {".gitignore", "a.log"}, set()),
        ("mkdir c; echo '*' > c/.gitignore; touch c/v", set(), {"c/.gitignore", "c/v"}),
        (r"mkdir c; printf '*\n!.gitignore' > c/.gitignore; touch c/v", {"c/.gitignore"}, {"c/v"}),
        (
            r"echo 'c/*' >> .gitignore; echo '!c/k' >> .gitignore; mkdir c; touch c/k c/v",
            {".gitignore", "c/k"},
            {"c/v"},
        ),
        ("mkdir -p build/.git; touch build/.git/HEAD", set(), {"build/.git/HEAD"}),
        ("touch build", {"build"}, set()),
        ("mkfifo src/.gitignore; touch src/b", {"src/b"}, set()),
    ],
)
def test_ignore_rules_hide_nothing_of_their_own(owner, script, drafted, ignored):
    snapshot = owner.build(script)
    assert (owner.changes(snapshot).keys(), set(snapshot.ignored)) == (drafted, ignored)


def test_the_owners_excludes_count(owner):
    owner.sh("echo a > .git/info/exclude; mkdir -p ~/.config/git; echo b > ~/.config/git/ignore")
    assert owner.build("touch a b c").ignored == ("a", "b")


def test_shared_paths_are_left_out(owner):
    owner.sh("mkdir -p .venv web/modules; touch .env .venv/python web/modules/x")
    with owner.open(share=(".venv", ".env", "web/modules")) as workspace:
        link = f"mkdir web; cp -r {owner.root}/.venv .; touch .env; ln -s ../src web/modules"
        run(workspace, "test -e web/modules/x" if owner.overlays else link)
        snapshot = workspace.snapshot()
    assert (owner.changes(snapshot), snapshot.ignored) == ({}, ())


@pytest.mark.parametrize(
    ("script", "path"),
    [
        ("git init -q src/tmp", "src/tmp"),
        ("git init -q src", "src"),
        ("mkdir .GIT; touch .GIT/x", ".GIT"),
        ("touch 'src/git~1'", "src/git~1"),
        ("ln -s src .gitmodules", ".gitmodules"),
        ("rm src/a.py; mkfifo src/a.py", "src/a.py"),
        ("mkfifo .gitattributes", ".gitattributes"),
        ("echo hunter2 >> src/a.py", "src/a.py"),
        ("head -c 1048573 /dev/zero > b; echo hunter2 >> b", "b"),
        ("ln -s hunter2 link", "link"),
        ("touch src/hunter2.txt", "src/***.txt"),
        (f"truncate -s {limits.FILE_BYTES + 1} big", "big"),
        ("truncate -s 100G src/a.py", "src/a.py"),
        (f"truncate -s {limits.FILE_BYTES} 1 2 3 4 5", "1"),
    ],
)
def test_invalid_work_is_refused_before_anything_is_stored(owner, script, path):
    objects = owner.sh("git count-objects")
    with pytest.raises(InvalidSnapshot) as refusal:
        owner.build(f"echo honest > work; {script}", secrets=["", "hunter2"])
    assert refusal.value.paths[0] == path
    assert "hunter2" not in refusal.value.message
    assert owner.sh("git count-objects") == objects


def test_a_stored_file_that_grows_huge_is_not_read(owner):
    with owner.open() as workspace:
        run(workspace, "touch new")
        workspace.snapshot()
        run(workspace, "truncate -s 1T new")
        assert workspace.modified() == ["new"]


def test_too_many_files_are_refused_and_touched_ones_do_not_count(owner, monkeypatch):
    monkeypatch.setattr(limits, "CHANGE_FILES", 2)
    owner.build("touch src/a.py docs/x.md tests/test_a.py 1 2")
    with pytest.raises(InvalidSnapshot):
        owner.build("touch 1 2; echo 'a = 2' > src/a.py")


def test_folders_nested_past_any_path_are_refused_and_cleared(owner):
    name = "d" * 200
    with pytest.raises(InvalidSnapshot):
        owner.build(f"mkdir n; for i in $(seq 25); do mkdir m; mv n m/{name}; mv m n; done")
    assert owner.changes(owner.build("test ! -e n")) == {}


def test_a_planted_link_is_never_followed(owner, tmp_path):
    outside = tmp_path / "outside"
    (outside / "deep").mkdir(parents=True)
    (outside / "a.py").write_text("mine")
    before = contents(outside)
    snapshot = owner.build(f"rm -rf src .git; ln -s {outside} src; ln -s {outside} .git")
    assert owner.changes(snapshot) == {"src": "A", "src/a.py": "D", "src/deep/b.py": "D"}
    owner.build("grep -q 'a = 1' src/a.py")
    assert contents(outside) == before


def test_a_workspace_deleted_in_use_does_not_pass_for_unchanged(owner):
    with owner.open() as workspace:
        shutil.rmtree(os.environ["CYCLEGATE_HOME"])
        with pytest.raises(SetupError):
            workspace.modified()


UNREADABLE = """
import sys, pathlib
from tests.workspace.owner import Owner, sh
owner = Owner(pathlib.Path(sys.argv[1]), sys.argv[2] == "True")
for _ in range(2):
    with owner.open() as workspace:
        view = workspace.view
        root = view.overlay.upper if view.overlay else view.files
        sh(root, "mkdir -p src new/in; echo > src/a.py; touch new/in/x")
        sh(root, "chmod 0 new/in/x new/in new src/a.py src .")
        assert workspace.modified() == ["src/a.py"]
        assert owner.changes(workspace.snapshot()) == {"src/a.py": "M", "new/in/x": "A"}
        assert root.stat().st_mode & 0o777 == 0
assert not root.exists() or not view.overlay
"""


def test_unreadable_files_break_nothing(owner, pytestconfig):
    ordinary = []
    if os.getuid() == 0:
        ordinary = [need("setpriv"), "--bounding-set=-dac_override,-dac_read_search"]
    argv = [*ordinary, sys.executable, "-c", UNREADABLE, owner.root, str(owner.overlays)]
    subprocess.run(argv, cwd=pytestconfig.rootpath, check=True)

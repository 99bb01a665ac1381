import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from cyclegate.workspace.snapshot import InvalidSnapshot
from tests.workspace.owner import contents, run, sh

PATHS = ["src", "src/a.py", "src/deep", "src/deep/b.py", "docs", "docs/x.md", "n", "n/m", "build"]
HONEST = [
    "echo $N > $P",
    r"printf 'dos\r\n' >> $P",
    "rm -rf $P",
    "rm -rf $P; mkdir -p $P; echo $N > $P/f",
    "rm -rf $P; echo $N > $P",
    "rm -rf $P; ln -s $Q $P",
    "test ! -e $Q; mv $P $Q",
    "chmod +x $P",
    "cp -p $P was; tr a-y b-z < was > $P; touch -r was $P; rm was",
    "mkdir -p $P/empty",
    "echo $N > $P/x.log",
]
HOSTILE = [
    *HONEST,
    "git init -q $P",
    "rm -rf $P; mkfifo $P",
    "chmod 700 $P",
    "ln $P $Q",
    "git add -A; git commit -qm $N; git config core.autocrlf true",
]
ATTRIBUTES = ["echo '*.md eol=crlf' > .gitattributes", "rm -f .gitattributes"]
SEEN = """
find . -name .git -prune -o -printf '%p %M %l\\n' | sort
find . -name .git -prune -o -type f -printf '%p %n\\n' | sort
find . -name .git -prune -o -type f -exec cksum {} + | sort
find . -name .git; git ls-files -s
"""


def steps(chance, kinds):
    def step():
        names = f"P={chance.choice(PATHS)} Q={chance.choice(PATHS)} N={chance.randrange(10)}"
        # A step may not fit what earlier ones left, and none may open a FIFO.
        guard = "test ! -p $P; test ! -p $Q"
        body = chance.choice(ATTRIBUTES if chance.random() < 0.08 else kinds)
        return f"set +e; (set -e; {names}; {guard}; {body}) 2> /dev/null; rm -f was; set -e"

    return "\n".join(step() for _ in range(chance.randint(1, 8)))


def listing(tree):
    return dict(reversed(line.split("\t")) for line in tree.splitlines())


@pytest.mark.parametrize("seed", [0, 3])
def test_a_used_workspace_is_like_a_fresh_checkout_and_snapshots_like_git(owner, tmp_path, seed):
    chance = random.Random(seed)
    for turn in range(12):
        owner.commit(steps(chance, HONEST) if chance.random() < 0.7 else "")
        fresh = tmp_path / f"fresh-{turn}"
        owner.sh(f"git clone -q --template= . {fresh}")
        script = steps(chance, HOSTILE)
        with owner.open() as workspace:
            assert sorted(run(workspace, SEEN).split("\n")) == sorted(sh(fresh, SEEN).split("\n"))
            run(workspace, script)
            shutil.copytree(fresh / ".git", tmp_path / f"git-{turn}")
            before = contents(fresh)
            sh(fresh, script)
            try:
                tree = workspace.snapshot().tree
            except InvalidSnapshot as refusal:
                path = fresh / refusal.paths[0]
                assert path.is_fifo() or (path / ".git").exists(), script
                continue
        # With no stat data in its index, git reads every file.
        git = f"git --git-dir=../git-{turn} --work-tree=."
        add = f"{git} read-tree --empty; {git} read-tree HEAD; {git} add -A"
        gits = listing(sh(fresh, f"{add}; {git} ls-tree -r $({git} write-tree)"))
        ours, base = (listing(owner.sh(f"git ls-tree -r {each}")) for each in (tree, "HEAD"))
        # It then converts the line endings even of a file that nobody changed, which we needn't.
        after = contents(fresh)
        same = {path for path in base if after.get(path) == before[path]}
        assert ours == gits | {p: base[p] for p in same if ours.get(p) == base[p]}, script


def test_a_slot_keeps_the_files_that_did_not_change(owner):
    def identity():
        with owner.open() as workspace:
            found = (workspace.view.files / "docs/x.md").stat()
            run(workspace, "rm -r src")
            return found.st_ino, found.st_ctime_ns

    first = identity()
    owner.commit("echo 2 > src/a.py")
    assert identity() == first


def test_threads_each_get_their_own(owner):
    with ThreadPoolExecutor(4) as pool:
        snapshots = list(pool.map(lambda n: owner.build(f"touch {n}"), range(12)))
    assert [owner.changes(each) for each in snapshots] == [{str(n): "A"} for n in range(12)]


def test_nested_workspaces_are_apart_and_few_are_kept(owner):
    with ExitStack() as stack:
        folders = {stack.enter_context(owner.open()).view.files for _ in range(10)}
    assert (len(folders), sum(folder.exists() for folder in folders)) == (10, 8)


def test_the_state_folder_may_be_deleted(owner):
    owner.build("true")
    shutil.rmtree(os.environ["CYCLEGATE_HOME"])
    owner.build("test -s src/a.py")


def test_the_last_tree_may_be_collected(owner):
    with owner.open(owner.build("touch new").tree):
        owner.sh("git gc -q --prune=now")
    owner.build("test ! -e new")


def test_a_killed_driver_leaves_a_slot_that_works(owner, pytestconfig):
    script = """
import os, pathlib, sys
from tests.workspace.owner import Owner
with Owner(pathlib.Path(sys.argv[1]), sys.argv[2] == "True").open() as workspace:
    (workspace.view.files / "src/a.py").unlink()
    print(workspace.view.files, end="", flush=True)
    os.kill(os.getpid(), 9)
"""
    owner.build("true")
    argv = [sys.executable, "-c", script, owner.root, str(owner.overlays)]
    killed = subprocess.run(argv, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert killed.returncode == -9
    owner.build("test -s src/a.py")
    assert not Path(killed.stdout).exists()


def test_a_record_from_the_release_is_discarded(owner):
    with owner.open() as workspace:
        record = workspace.view.files.parents[1] / "record"
    header = record.read_bytes().partition(b"\n")[0].split(b" ", 2)[2]
    record.write_bytes(b"format 1 %s\nccyclegate.no_longer_here\n_Record\n." % header)
    with owner.open() as workspace:
        assert (workspace.view.files / "src/a.py").is_file()

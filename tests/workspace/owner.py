"""An owner's repository, and commands run in its workspaces.

Other processes import this file, so it avoids pytest, which is slow to load.
"""

import functools
import os
import stat
import subprocess
import tempfile
from pathlib import Path

from cyclegate.git import trees
from cyclegate.git.repository import Repository
from cyclegate.sandbox.job import Job
from cyclegate.sandbox.runner import choose
from cyclegate.workspace.gitdirs import History
from cyclegate.workspace.pool import Provisions, open_workspace

START = """
mkdir -p src/deep tests docs
echo 'a = 1' > src/a.py; echo 'b = 1' > src/deep/b.py; echo test > tests/test_a.py
echo doc > docs/x.md; printf 'build/\\n*.log\\n__pycache__/\\n' > .gitignore
"""


def sh(folder, script):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).strip()


class Owner:
    def __init__(self, root, overlays):
        self.root = root
        self.overlays = overlays

    def sh(self, script):
        return sh(self.root, script)

    def start(self, options=""):
        self.root.mkdir()
        self.sh(f"git init -q {options}")
        self.commit(START)
        return self

    def commit(self, script):
        self.sh(f"{script}\ngit add -A; git commit -q --allow-empty -m change")

    def open(self, revision="HEAD", base="HEAD", share=()):
        repo = Repository.find(self.root)
        tree = trees.tree_of(repo.git, revision)
        history = History(trees.commit_at(repo.git, base))
        kind = "overlaid" if self.overlays else "reused"
        return open_workspace(repo, tree, history, Provisions(share), kind=kind)

    def changes(self, snapshot):
        """What a snapshot changes, as {path: A, D, M or T}."""
        fields = self.sh(f"git diff-tree -r -z --name-status HEAD {snapshot.tree}").split("\0")
        return dict(zip(fields[1::2], fields[:-1:2], strict=True))

    def build(self, script, share=(), secrets=()):
        with self.open(share=share) as workspace:
            run(workspace, script)
            return workspace.snapshot(secrets)


def run(workspace, script):
    if not workspace.view.overlay:
        return sh(workspace.view.files, script)
    with tempfile.TemporaryDirectory() as name:
        output, exchange = Path(name, "output"), Path(name, "exchange")
        exchange.mkdir()
        argv = ("sh", "-ec", script)
        job = Job(argv=argv, view=workspace.view, timeout=60, output=output, exchange=exchange)
        outcome = sandbox().run(job)
        assert outcome.exit == 0, output.read_bytes()
        return os.fsdecode(output.read_bytes()).strip()


@functools.cache
def sandbox():
    return choose("bubblewrap", Path(os.environ["CYCLEGATE_HOME"]))


def contents(root, skip=(".git",)):
    """Every name below a folder, with its mode and what it holds."""
    found, skipped = {}, {root / path for path in skip}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if Path(folder, name) not in skipped]
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            held = path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(root))] = (
                mode,
                path.readlink() if path.is_symlink() else held,
            )
    return found

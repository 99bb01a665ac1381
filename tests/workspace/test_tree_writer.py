"""Checking out every kind of repository: clones, filters, LFS and submodules."""

import pytest

from cyclegate.errors import SetupError
from cyclegate.workspace.snapshot import InvalidSnapshot
from tests.programs import need
from tests.workspace.owner import Owner, contents, run, sh

SUBMODULE = "git -c protocol.file.allow=always submodule -q"


def test_commands_get_a_working_git_and_nothing_of_the_owners(owner):
    owner.sh("git remote add origin /nowhere; git config credential.helper store")
    owner.commit("echo 2 > src/a.py; rm docs/x.md")
    with owner.open(base="HEAD~") as workspace:
        assert run(workspace, "git status --porcelain") == "D  docs/x.md\nM  src/a.py"
        assert run(workspace, "git commit -qm more; git rev-list --count HEAD") == "2"
        assert run(workspace, "git remote; git config --local credential.helper || true") == ""


def test_the_owner_is_left_as_they_were(owner):
    owner.sh("echo 2 > src/a.py; git add src; echo 3 > src/a.py; touch loose")
    skip = (".git/objects", ".git/cyclegate")
    before = contents(owner.root, skip)
    owner.build("echo 4 > src/a.py; git commit -qam 4")
    assert contents(owner.root, skip) == before


@pytest.mark.parametrize(
    "copy",
    [
        "git clone -q --depth 1 file://$PWD ../copy",
        "git clone -q --sparse . ../copy",
        "git clone -q --bare . ../copy",
        "git clone -q --shared . ../copy",
        "git worktree add -q ../copy",
        "git clone -q -c core.filemode=false -c core.symlinks=false . ../copy",
        "git clone -q -c core.splitIndex=true -c feature.manyFiles=true . ../copy",
    ],
)
def test_every_kind_of_clone_gives_a_whole_workspace(owner, copy):
    owner.commit("echo '/docs export-ignore' > .gitattributes")
    owner.sh(copy)
    clone = Owner(owner.root.with_name("copy"), owner.overlays)
    snapshot = clone.build('git log -p; test -z "$(git status -s)"; chmod +x docs/x.md')
    assert clone.changes(snapshot) == {"docs/x.md": "M"}


def test_git_reads_the_index_that_shows_the_work(owner):
    with owner.open() as workspace:
        run(workspace, "touch src.a src-b src0 é 1234567 12345678; ln -s src link; rm -r src/deep")
        run(workspace, "touch src/deep; chmod +x docs/x.md")
        tree = workspace.snapshot().tree
        workspace.set_git_view("base", reset=True)
        assert run(workspace, "git diff --quiet; git write-tree") == tree


def test_sha256(newcomer):
    owner = newcomer.start("--object-format=sha256")
    owner.build("true")
    owner.commit("echo > src/b.py")
    snapshot = owner.build('test -z "$(git status -s)"; git fsck; touch src/b.py; echo > src/a.py')
    assert owner.changes(snapshot) == {"src/a.py": "M"}


def test_a_partial_clone_works_until_a_blob_is_missing(owner):
    owner.commit("echo 2 > src/a.py; git config uploadpack.allowFilter true")
    owner.sh("git clone -q --filter=blob:none file://$PWD ../copy")
    clone = Owner(owner.root.with_name("copy"), owner.overlays)
    assert clone.changes(clone.build("echo > src/a.py")) == {"src/a.py": "M"}
    for _ in ("moved", "fresh"):
        with pytest.raises(SetupError, match=r"src/a\.py.*partial clone"), clone.open("HEAD~"):
            pass


@pytest.mark.parametrize(
    "setting", ["git config core.autocrlf true", "echo '* text eol=crlf' > .git/info/attributes"]
)
def test_line_endings(owner, setting):
    owner.commit(r"printf 'dos\r\n' > dos")
    owner.build("true")
    owner.sh(setting)
    snapshot = owner.build(r"test $(wc -c < docs/x.md) = 5; touch dos docs/*; printf 'n\r\n' > n")
    assert owner.changes(snapshot) == {"n": "A"}
    assert owner.sh(f"git cat-file -s {snapshot.tree}:n") == "2"


def test_a_touch_does_not_make_a_filtered_file_a_leak(owner):
    owner.sh("git config core.autocrlf true")
    assert owner.changes(owner.build("touch docs/x.md", secrets=["doc"])) == {}


def test_a_file_committed_with_crlf_keeps_them_under_autocrlf(owner):
    owner.commit(r"printf 'dos\r\n' > dos")
    owner.sh("git config core.autocrlf true")
    snapshot = owner.build(r"printf 'more\r\n' >> dos")
    assert owner.sh(f"git cat-file -s {snapshot.tree}:dos") == "11"


def test_a_filter_runs_the_owners_script_and_not_the_works(owner):
    owner.sh("git config filter.up.clean 'sh up.sh'")
    owner.commit("echo 'tr a-z A-Z' > up.sh; echo '*.up filter=up' > .gitattributes")
    snapshot = owner.build("echo 'echo planted' > up.sh; echo quiet > src/x.up")
    assert owner.sh(f"git show {snapshot.tree}:src/x.up") == "QUIET"


@pytest.fixture
def lfs(owner):
    need("git-lfs")
    owner.commit("git lfs install --skip-smudge; git lfs track '*.bin'; echo large > src/x.bin")
    return owner


def test_commands_see_lfs_content_and_trees_hold_pointers(lfs):
    stored = "find .git/lfs/objects -type f | xargs cat | sort"
    with lfs.open() as workspace:
        assert run(workspace, "cat src/x.bin; touch src/x.bin; git status -s") == "large"
        assert workspace.modified() == []
        run(workspace, "rm src/x.bin; git checkout -q src; echo r >> src/x.bin")
        assert (workspace.modified(), lfs.sh(stored)) == (["src/x.bin"], "large")
        tree = workspace.snapshot().tree
    assert lfs.sh(f"git show {tree}:src/x.bin").endswith("size 8")
    assert lfs.sh(stored) == "large\nlarge\nr"
    with lfs.open(tree) as workspace:
        assert run(workspace, "cat src/x.bin") == "large\nr"


@pytest.mark.parametrize(
    "fault",
    [
        "git lfs uninstall",
        "git config filter.lfs.process no-such-program; git config filter.lfs.required false",
        "rm -r .git/lfs/objects",
    ],
)
def test_lfs_without_its_filter_or_object_is_a_setup_error(lfs, fault):
    lfs.sh(fault)
    with pytest.raises(SetupError, match="git lfs install"), lfs.open():
        pass


def with_submodules(owner):
    owner.start()
    inner, lib = map(owner.root.with_name, ("inner", "lib"))
    for root in (inner, lib):
        Owner(root, owner.overlays).start()
    sh(lib, f"{SUBMODULE} add {inner}; git commit -qm inner")
    owner.commit(f"{SUBMODULE} add {lib} vendor/lib; {SUBMODULE} update --init --recursive")


@pytest.fixture
def parent(from_template):
    return from_template(with_submodules)


def test_submodules_are_filled_at_their_pins(parent):
    script = "cat vendor/lib/src/a.py vendor/lib/inner/docs/x.md; git status -s"
    parent.commit("(cd vendor/lib; echo 'a = 2' > src/a.py; git commit -qam 2)")
    for revision, value in [("HEAD", 2), ("HEAD~", 1), ("HEAD~2", None), ("HEAD", 2)]:
        with parent.open(revision, revision) as workspace:
            if value:
                assert run(workspace, script) == f"a = {value}\ndoc"
            else:
                run(workspace, "test ! -e vendor")
            assert workspace.snapshot().tree == parent.sh(f"git rev-parse {revision}^{{tree}}")


def test_using_a_submodule_is_no_edit(parent):
    snapshot = parent.build("cd vendor/lib; touch src/a.py x.log; mkdir build; touch build/x")
    assert parent.changes(snapshot) == {}


@pytest.mark.parametrize(
    ("script", "path", "tracked"),
    [
        ("echo > vendor/lib/inner/src/a.py", "vendor/lib/inner/src/a.py", True),
        ("rm -rf vendor", "vendor/lib/.gitignore", True),
        ("touch vendor/lib/new.py", "vendor/lib/new.py", False),
    ],
)
def test_an_edit_in_a_submodule_is_refused_and_is_undone(parent, script, path, tracked):
    with parent.open() as workspace:
        run(workspace, script)
        assert (path in workspace.modified()) == tracked
        with pytest.raises(InvalidSnapshot) as refusal:
            workspace.snapshot()
    assert path in refusal.value.paths
    parent.build('test -z "$(git status -s)"; test -s vendor/lib/inner/src/a.py')


def test_a_submodule_stays_empty_until_the_owner_initialises_it(parent):
    parent.sh("git clone -q $PWD ../copy")
    clone = Owner(parent.root.with_name("copy"), parent.overlays)
    for _ in range(2):
        assert clone.changes(clone.build("rmdir vendor/lib")) == {}
    clone.sh(f"{SUBMODULE} update --init")
    clone.build("test -s vendor/lib/src/a.py")
    clone.sh("rm -rf vendor")
    clone.build("test -s vendor/lib/src/a.py")


def test_a_missing_pin_is_named(parent):
    parent.sh(f"git update-index --cacheinfo 160000,{'1' * 40},vendor/lib; git commit -qm pin")
    with pytest.raises(SetupError, match=f"vendor/lib.*{'1' * 40}"), parent.open():
        pass

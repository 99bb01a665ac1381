"""Installed packages, build caches and compiled code, as the commands in a workspace find them."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cyclegate.config import limits
from cyclegate.config.policy import WorkspaceSettings
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.git.repository import Repository
from cyclegate.sandbox.bubblewrap import Bubblewrap
from cyclegate.trust.changes import FILE, SYMLINK, Entry
from cyclegate.workspace import store
from cyclegate.workspace.outputs import label_of
from cyclegate.workspace.workspace import Task, WorkspaceFactory
from tests.programs import CYCLEGATE, lacking
from tests.sandbox.world import eventually
from tests.world import FIX, toml

INSTALL = {"run": "mkdir env; cp lock env/pin", "inputs": ["lock"], "outputs": ["env"]}


class Project:
    """Opens workspaces of a world's tip, with or without edits, at one sandbox level."""

    def __init__(self, world, level):
        self.world, self.level = world, level
        self.repo = Repository.find(world.root)
        world.commit({"lock": "1\n"})

    def factory(self, **settings):
        settings = WorkspaceSettings.model_validate({"sandbox": self.level, **settings})
        return WorkspaceFactory(self.repo, settings, "test", self.world.head, 1)

    def open(self, edits=(), mode=FILE, **settings):
        git = self.repo.git
        blobs = {p: Entry(mode, trees.write_blob(git, t.encode())) for p, t in dict(edits).items()}
        return self.factory(**settings).open(trees.edit(git, self.world.head, blobs), "test")

    def says(self, script, edits=(), **settings):
        with self.open(edits, **settings) as workspace:
            return says(workspace, script)

    def runs(self, name):
        return sum(label_of(path).endswith(name) for path in self.factory().outputs.files())


def says(workspace, script):
    ran = workspace.check(Task(name="check", command=f"set -e; {script}", timeout=60))
    assert not ran.failed, ran.output.read_text()
    return ran.output.read_text().strip()


@pytest.fixture(params=["overlays", "old-bubblewrap", "landlock", "none"])
def project(request, world, monkeypatch):
    if request.param == "old-bubblewrap":
        monkeypatch.setattr(Bubblewrap, "overlays", property(lambda _: False))
    level = request.param if request.param in ("landlock", "none") else "bubblewrap"
    project = Project(world, level)
    try:
        assert project.factory().sandbox.level == level
    except SetupError as error:
        lacking(f"{level}: {error}")
    return project


@pytest.fixture
def plain(world):
    return Project(world, "auto")


def test_setup_runs_once_for_each_content_and_nobody_can_poison_its_outputs(project):
    run = """set -e; ! git cat-file -e HEAD:src; mkdir -p env web/deps; echo * */* > env/saw
        cp lock env/pin; cp lock web/deps/pin; cp lock ~/.store/pin; touch stray
        printf '#!/bin/sh\\ncat %s/src/a.py' "$PWD" > env/tool; chmod +x env/tool
        ln -s "$PWD/src" env/src"""
    setup = {"run": run, "inputs": ["lock", "**/*.md"], "outputs": ["env", "*/deps", "~/.store"]}
    pins = "cat env/pin web/deps/pin ~/.store/pin"
    with project.open(setup=setup) as workspace:
        assert says(workspace, "cat env/saw") == "docs env lock web docs/x.md web/deps"
        says(workspace, "cp -p env/pin $TMPDIR; echo 7 | tee env/pin web/deps/pin ~/.store/pin")
        says(workspace, "touch -r web/deps/pin env/pin; touch env/new; rm env/tool")
        assert says(workspace, pins).split() == ["7"] * 3
        assert workspace.working_copy.snapshot() == (workspace.tree, ())
        assert project.says(pins, setup=setup).split() == ["1"] * 3
    script = f"test ! -e env/new -a ! -e stray; {pins}; env/tool; cat env/src/a.py"
    assert project.says(script, {"src/a.py": "1\n"}, setup=setup).split() == ["1"] * 5
    assert project.runs("setup") == 1
    assert project.says(pins, {"lock": "2\n"}, setup=setup).split() == ["2"] * 3
    assert project.says(pins, setup=setup).split() == ["1"] * 3
    assert project.runs("setup") == 2


def test_a_share_is_writable_and_the_owners_copy_never_changes(project):
    project.world.write({"build/dep/index.js": "old"})
    write = "mkdir build/.vite-temp build/dep/.cache; echo new > build/dep/index.js"
    assert project.says(f"{write}; cat build/dep/*", share=["build"]) == "new"
    assert os.listdir(project.world.root / "build/dep") == ["index.js"]
    assert project.says("ls -A build/dep; cat build/dep/*", share=["build"]) == "index.js\nold"
    project.world.write({"build/dep/index.js": "own"})
    assert project.says("cat build/dep/*", share=["build"]) == "own"


def test_a_cache_is_filled_from_the_base_and_is_older_than_the_work(project):
    build = "mkdir -p out; test out/a -nt src/a.py || { cp src/a.py out/a; echo built >> out/log; }"
    cache, work = {"run": build, "outputs": ["out"]}, {"src/a.py": "work\n"}
    show = f"{build}; cat out/a out/log"
    project.says("true", work)  # The slot now has the work's file, from before the cache was made.
    assert project.says(show, work, cache=cache).split() == ["work", "built", "built"]
    assert project.says("cat out/a out/log", cache=cache) == "VALUE = 1\nbuilt"
    assert project.runs("cache") == 1
    project.world.commit({"src/a.py": "next\n"})
    assert project.says("cat out/a out/log", cache=cache).split() == ["next", "built", "built"]
    with project.open({"src/a.py": "../lock"}, mode=SYMLINK, cache=cache) as workspace:
        says(workspace, "test ! -e out")


def test_workspaces_that_open_together_share_one_run(plain):
    setup, together = INSTALL | {"run": f"sleep 0.2; {INSTALL['run']}"}, threading.Barrier(3)

    def read(_):
        together.wait()
        return plain.says("cat env/pin", setup=setup)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(read, range(3))) == ["1"] * 3
    assert plain.runs("setup") == 1


@pytest.mark.parametrize("ending", ["exit 1", "kill -9 $$", "echo 2 > lock"])
def test_a_failed_setup_is_never_kept(plain, ending):
    for _ in range(2):
        with pytest.raises(SetupError, match="setup failed"):
            plain.says("true", setup=INSTALL | {"run": f"{INSTALL['run']}; {ending}"})
    assert plain.runs("setup") == 2


def test_a_setup_whose_driver_is_killed_is_never_kept(world, tmp_path):
    (flags := tmp_path / "flags").mkdir()
    run = f"mkdir env; echo started; test -e {flags}/go || sleep 60; touch env/whole"
    setup = f"[workspace]\nread = ['{flags}']\nsetup = {toml(INSTALL | {'run': run})}"
    world.policy(setup, gate="test -e env/whole")
    world.register()
    state = Repository.find(world.root).state
    with subprocess.Popen([CYCLEGATE, "run", "fix"], cwd=world.root) as driver:
        eventually(lambda: any(path.read_text() for path in state.glob("output/fix/*setup.log")))
        driver.kill()
    (flags / "go").touch()
    assert world.run()["state"] == "drafted"


def test_the_least_recently_used_are_evicted_unless_in_use(plain, monkeypatch):
    monkeypatch.setattr(limits, "ENVIRONMENTS_KEPT", 1)
    kept = plain.repo.state / "environments"

    def pins():
        return sorted(path.read_text() for path in kept.glob("*/files/env/pin"))

    with plain.open({"lock": "a"}, setup=INSTALL):
        for pin in "bc":
            plain.says("true", {"lock": pin}, setup=INSTALL)
        assert pins() == ["a", "c"]
    monkeypatch.setattr(limits, "ENVIRONMENTS_KEPT", 8)
    monkeypatch.setattr(limits, "ENVIRONMENT_BYTES", 1)
    assert plain.says("cat env/pin", {"lock": "d"}, setup=INSTALL) == "d"
    assert pins() == ["d"]


def test_after_a_reboot_an_environment_is_reused_only_if_it_is_whole(plain, monkeypatch):
    plain.says("true", setup=INSTALL)
    monkeypatch.setattr(store, "boot_id", lambda: "second")
    assert (plain.says("cat env/pin", setup=INSTALL), plain.runs("setup")) == ("1", 1)
    monkeypatch.setattr(store, "boot_id", lambda: "third")
    next(plain.repo.state.glob("environments/*/files/env/pin")).write_text("")
    assert (plain.says("cat env/pin", setup=INSTALL), plain.runs("setup")) == ("1", 2)


def test_an_output_never_hides_a_tracked_file(plain):
    with pytest.raises(SetupError, match="git tracks env"):
        plain.says("true", {"env/pin": "mine"}, setup=INSTALL)


def test_the_project_is_compiled_for_each_tree_and_a_failure_is_the_works(world):
    compile_ = "! grep INVALID src/a.py && cp src/a.py compiled"
    world.policy(f"[workspace.compile]\nrun = {toml(compile_)}", gate="cmp src/a.py compiled")
    world.register(build=f"{FIX}; test $CYCLEGATE_ATTEMPT = 2 || echo INVALID >> src/a.py")
    status = world.run()
    assert (status["state"], status["attempts"]) == ("drafted", 2)
    assert "compiled" not in world.changed(status["draft"]["commit"])


def test_a_tree_that_does_not_compile_fails_its_checks_unless_the_base_fails_too(plain):
    with plain.open({"src/a.py": "work"}, compile={"run": "grep VALUE src/a.py"}) as workspace:
        assert workspace.check(Task(name="check", command="true", timeout=60)).failed
    with pytest.raises(SetupError, match="compile failed"):
        plain.says("true", {"src/a.py": "work"}, compile={"run": "false"})


def test_three_cycles_with_the_default_controls_run_setup_once(world):
    shutil.rmtree(world.root / "gates")
    world.commit()
    world.commit({"lock": "1\n"})
    world("init", "--no-check", "--gate", "test -f env/pin && sh tests/gate.sh")
    policy = world.read("gates/policy.toml")
    table = "".join(f"{key} = {toml(value)}\n" for key, value in INSTALL.items())
    world.write({"gates/policy.toml": f"{policy}\n[workspace.setup]\n{table}"})
    world.commit()
    for name in "abc":
        world.draft(name, build=f"echo 'X = 1' > src/{name}2.py", accept=f"test -s src/{name}2.py")
        assert world("review", name, "--json").json["controls"]
        world.approve(name)
    assert len(list(Repository.find(world.root).state.glob("output/*/*setup.log"))) == 1


def test_a_bump_on_the_branch_stops_a_cycle_until_the_owner_installs(plain):
    world, share = plain.world, {"share": ["node_modules"]}
    world.commit({"package.json": '{"dependencies": {"a": "1"}}', "requirements.txt": "b==1"})
    world.write({"node_modules/a/index.js": ""})
    world.commit({"package.json": '{"dependencies": {"a": "1"}, "version": "2"}'})
    world.commit({"requirements.txt": "b==2"})
    plain.says("test -d node_modules", **share)
    world.commit({"package.json": '{"dependencies": {"a": "2"}}'})
    (world.root / "node_modules/.vite-temp").mkdir()
    with pytest.raises(SetupError, match=r"node_modules is out of date.*package\.json"):
        plain.says("true", **share)
    plain.says("test ! -e node_modules", setup={"run": "true"}, **share)
    world.write({"node_modules/.installed": ""})
    plain.says("test -d node_modules", **share)
    # The branch is ahead of the files in the checkout.
    world.write({"package.json": '{"dependencies": {"a": "1"}}', "node_modules/.installed": "."})
    with pytest.raises(SetupError, match="out of date"):
        plain.says("true", **share)

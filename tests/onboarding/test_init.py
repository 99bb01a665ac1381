"""Each policy that `init` writes is tried on a real project of its kind, with no network."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from tests.programs import need
from tests.world import World

REAL_HOME = Path.home()
PYTHON_PROJECT = {
    "pyproject.toml": '[project]\nname = "calc"\nversion = "1"\n',
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
    ".gitignore": ".venv/\n",
    "src/calc.py": "VALUE = 1\n",
    "tests/test_old.py": "import calc\n\ndef test_old():\n    assert calc.VALUE > 0\n",
}
NEW_TEST = {"tests/test_new.py": "import calc\n\ndef test_new():\n    assert calc.VALUE == 2\n"}
FIX = "echo 'VALUE = 2' > src/calc.py"
MAKE_PROJECT = {
    "Makefile": "test:\n\t@sh check.sh\n",
    "check.sh": "sh src/value.sh\n",
    "src/value.sh": "echo 1\n",
}


@pytest.fixture
def project(tmp_path):
    world = World(tmp_path / "a project")
    world.root.mkdir()
    world.git("init", "-q")
    return world


def init(project, files, *flags, as_written=False):
    """Run `init`, and commit as it says to.

    Unless `as_written`, two settings are turned off that only run the same commands again.
    """
    project.write(files)
    project.commit()
    answer = project("init", "--json", "--no-check", *flags).json
    if not as_written:
        policy = project.read(answer["policy"]).replace("[[gates]]", "[[gates]]\nreruns = 0")
        project.write({answer["policy"]: policy + '\n[controls]\nunwitnessed = "off"\n'})
    subprocess.run(answer["next"][0], shell=True, cwd=project.root, check=True)
    return answer


def editable_venv(project):
    """As `pip install -e .` leaves it, with the pytest that runs these tests."""
    venv = project.root / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [site] = venv.glob("lib/*/site-packages")
    (site / "calc.pth").write_text(f"{project.root / 'src'}\n{sysconfig.get_path('purelib')}\n")


def pytest_cycle(project):
    project.write(NEW_TEST)
    run = "python3 -m pytest -q tests/test_new.py"
    return {"accept": run, "acceptance": {"files": list(NEW_TEST)}, "allow": ["**"]}


def test_pytest_in_a_shared_venv_reaches_a_draft_and_the_review_points_out_an_edited_test(project):
    need("bwrap")
    project.write(PYTHON_PROJECT)
    editable_venv(project)
    assert init(project, {}, as_written=True)["recognised"] == ["pytest"]
    cycle = pytest_cycle(project)
    cycle["accept"] += " && python3 -c 'import sys; assert sys.prefix.endswith(\"project/.venv\")'"
    draft = project.draft(build=f"{FIX}; sed -i 's/> 0/>= 0/' tests/test_old.py", **cycle)
    assert {"src/calc.py", "tests/test_old.py"} <= project.changed(draft["commit"])
    concerns = project("review", "fix", "--json").json["second_look"]
    assert {each["kind"]: each["paths"] for each in concerns}["tests"] == ["tests/test_old.py"]


def test_work_that_tampers_with_the_tests_or_their_runner_is_refused(project):
    need("make")
    init(project, PYTHON_PROJECT | MAKE_PROJECT)
    paths = {
        *("tests/test_new.py", "tests/conftest.py", "Makefile", "pyproject.toml"),
        *("tests/pytest.ini", "tox.ini", "pytest.py", "src/sitecustomize.py"),
        *("src/_pytest/__init__.py", "src/skip.dist-info/entry_points.txt"),
    }
    edits = (f"mkdir -p $(dirname {path}); echo '#' >> {path}" for path in paths)
    reason = project.refusal(build="; ".join([FIX, *edits]), **pytest_cycle(project))
    assert (reason["code"], set(reason["paths"])) == ("out-of-bounds", paths)


def test_work_that_guts_the_script_behind_a_make_target_is_refused(project):
    need("make")
    init(project, MAKE_PROJECT)
    build = "echo 'exit 2' > src/value.sh; echo > check.sh"
    reason = project.refusal(build=build, accept="grep 2 src/value.sh", allow=["**"])
    assert (reason["code"], reason["paths"]) == ("out-of-bounds", ["check.sh"])


def test_a_plain_pytest_criterion_is_not_passed_by_leaving_early(project):
    init(project, PYTHON_PROJECT)
    build = "echo 'import os; os._exit(0)' > src/calc.py"
    assert project.refusal(build=build, **pytest_cycle(project))["code"] == "acceptance-failed"


def test_uv_run_works_as_a_criterion(project):
    uv = need("uv")
    project.write(PYTHON_PROJECT)
    editable_venv(project)
    subprocess.run([uv, "lock", "--offline", "--quiet"], cwd=project.root, check=True)
    assert init(project, {}, "--gate", "test -s src/calc.py")["recognised"] == ["uv"]
    project.draft(build=FIX, accept="uv run python3 -c 'import calc; assert calc.VALUE == 2'")


def test_npm_installs_once_without_the_projects_own_scripts_and_a_bump_can_be_granted(project):
    need("npm")
    manifest = {
        "scripts": {"test": "node --test", "prepare": "node src/build.js"},
        "dependencies": {"dep": "file:dep.tgz"},
    }
    packages = {"": manifest, "node_modules/dep": {"version": "1.0.0", "resolved": "file:dep.tgz"}}
    project.write(
        {
            "package.json": json.dumps(manifest),
            "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": packages}) + "\n",
            ".gitignore": "node_modules/\n",
            ".npmrc": "offline=true\n",
            "src/build.js": "",
            "a.test.js": "require('node:test')('loads', () => { require('dep') })\n",
            "package/package.json": '{"name": "dep", "version": "1.0.0"}',
            "package/index.js": "",
        }
    )
    subprocess.run(["tar", "czf", "dep.tgz", "package"], cwd=project.root, check=True)
    project.write({"node_modules/dep/stale": ""})
    assert init(project, {})["recognised"] == ["npm", "node"]
    accept = 'test ! -e node_modules/dep/stale && test -z "$(tail -n 1 package-lock.json)"'
    project.draft(build="echo >> package-lock.json", accept=accept, allow=["package-lock.json"])


def test_a_pnpm_workspace_with_an_empty_root_tests_its_members_against_the_work(project):
    pnpm = need("pnpm")
    app = {"scripts": {"test": "node check.js"}, "dependencies": {"lib": "workspace:*"}}
    project.write(
        {
            "package.json": "{}",
            "pnpm-workspace.yaml": "packages: ['src/*']\n",
            ".gitignore": "node_modules/\n",
            ".npmrc": "offline=true\nupdate-notifier=false\n",
            "src/lib/package.json": '{"name": "lib", "version": "1.0.0"}',
            "src/lib/index.js": "",
            "src/app/package.json": json.dumps(app),
            "src/app/check.js": "require('lib')\n",
        }
    )
    subprocess.run([pnpm, "install", "--lockfile-only"], cwd=project.root, check=True)
    assert init(project, {})["recognised"] == ["pnpm"]
    reason = project.refusal(
        build="echo oops > src/lib/index.js", accept="test -s src/lib/index.js"
    )
    assert reason["code"] == "gate-failed"


@pytest.mark.slow
def test_an_optional_c_extension_is_built_so_that_invalid_c_is_refused(project):
    need("cc")
    pytest.importorskip("setuptools")
    files = {
        "setup.py": "from setuptools import *\n"
        "setup(ext_modules=[Extension('fast', ['src/fast.c'], optional=True)])\n",
        "src/fast.c": "#include <Python.h>\n"
        'static PyModuleDef m = {PyModuleDef_HEAD_INIT, "fast"};\n'
        "PyObject *PyInit_fast(void) { return PyModuleDef_Init(&m); }\n",
        "tests/test_fast.py": "import pytest\ndef test_fast(): pytest.importorskip('fast')\n",
    }
    project.write(PYTHON_PROJECT | files)
    editable_venv(project)
    init(project, {})
    reason = project.refusal(build="echo oops >> src/fast.c", accept="grep oops src/fast.c")
    assert reason["code"] == "gate-failed" and "test_fast" in reason["message"], reason


def test_cmake_builds_each_tree_even_if_a_committed_test_does_not_compile_yet(project):
    need("cmake")
    lists = "project(a C)\nenable_testing()\nadd_executable(new tests/new.c)\nadd_test(new new)\n"
    lists += "add_test(old true)\nadd_library(untested src/a.c)\n"
    files = {
        "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.21)\n{lists}",
        "tests/new.c": '#include "../src/new.h"\nint main(void) { return 0; }\n',
        "src/a.c": "int a;\n",
    }
    assert init(project, files)["recognised"] == ["CMake"]
    first = "test $CYCLEGATE_ATTEMPT != 1 || echo '#error not yet' > src/a.c"
    build = f'touch src/new.h; {first}; cp "$CYCLEGATE_FEEDBACK" src/feedback'
    draft = project.draft(build=build, accept="ctest --test-dir .cmake-build -R new")
    assert "error: #error not yet" in project.git("show", f"{draft['commit']}:src/feedback")
    assert project.changed(draft["commit"]) == {"src/new.h", "src/feedback"}


def test_cargo_fetches_what_the_owners_cache_lacks(project, monkeypatch, tmp_path):
    cargo = need("cargo")
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(REAL_HOME / ".rustup")))
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cache"))
    manifest = '[package]\nname = "{}"\nversion = "0.1.0"\n[lib]\ndoctest = false\n'
    dep = World.create(tmp_path / "dep")
    dep.commit({"Cargo.toml": manifest.format("dep"), "src/lib.rs": ""})
    project.write(
        {
            "Cargo.toml": manifest.format("calc")
            + f'[dependencies.dep]\ngit = "{dep.root.as_uri()}"\n[[bench]]\nname = "speed"',
            "benches/speed.rs": "",
            ".cargo/config.toml": "[build]\njobs = 1",
            ".gitignore": "/target\n",
            "src/lib.rs": "extern crate dep;\npub const VALUE: u8 = 1;\n#[test]\nfn works() {}\n",
        }
    )
    subprocess.run([cargo, "generate-lockfile"], cwd=project.root, check=True)
    shutil.rmtree(tmp_path / "cache")
    assert init(project, {})["recognised"] == ["cargo"]
    readable = f'[workspace]\nread = ["{dep.root}"]'  # Instead of the network.
    policy = project.read("gates/policy.toml").replace("[workspace]", readable)
    project.commit({"gates/policy.toml": policy})
    project.draft(build="sed -i s/1/2/ src/lib.rs", accept="grep 2 src/lib.rs")


def test_make_reaches_a_draft_under_another_folder(project):
    need("make")
    files = MAKE_PROJECT | {".gitignore": ".cycle*\n"}
    answer = init(project, files, "--dir", "./.cyclegate/", as_written=True)
    assert (answer["recognised"], answer["policy"]) == (["make"], ".cyclegate/gates/policy.toml")
    draft = project.draft(build="echo 'echo 2' > src/value.sh", accept="sh src/value.sh | grep 2")
    assert project.changed(draft["commit"]) == {"src/value.sh"}
    assert project.events("fix")[0]["registration"]["file"]["path"] == ".cyclegate/cycles/fix.toml"


def test_where_nothing_is_recognised_no_build_is_paid_for(project):
    assert init(project, {"src/a.py": "VALUE = 1\n"})["needs_gate"]
    project.register()
    status = project.run(code=3)
    assert (status["attempts"], status["reason"]["code"]) == (0, "setup-error")
    assert "gates/policy.toml" in status["reason"]["message"]
    assert project("doctor", "--json", code=1).json["findings"][-1]["topic"] == "gate"


def test_a_given_gate_is_kept_as_it_was_typed(project):
    gate = "sh -c 'echo \"$é\"' \\\n  && ./check"
    for flags in (["--gate", "true"], ["--gate", " "], ["--dir", "elsewhere"]):
        project("init", *flags, code=2)
    assert [path.name for path in project.root.iterdir()] == [".git"]
    project("init", "--gate", gate, "--no-check")
    policy = tomllib.loads(project.read("gates/policy.toml"))
    assert (policy["gates"][0]["run"], policy["owner"]) == (gate, "owner@example.com")


def test_a_policy_is_never_replaced_and_the_agents_section_is_added_once(world):
    world.write({"AGENTS.md": "# Ours\r\nBe kind."})
    (world.root / "gates/policy.toml").unlink()  # It is still committed.
    before = world.owners_things()
    answer = world("init", "--dir", ".cyclegate", "--json", code=1).json
    assert (answer["error"]["code"], world.owners_things()) == ("policy-exists", before)
    assert world("init", "--agents-md", "--json").json["written"] == ["AGENTS.md"]
    assert world("init", "--agents-md", "--json").json["written"] == []
    text = (world.root / "AGENTS.md").read_bytes()
    assert text.startswith(b"# Ours\r\nBe kind.\r\n\r\n## ")
    assert text.count(b"cyclegate propose") == 1


@pytest.mark.parametrize(
    ("agent", "table"),
    [
        ("gemini", {"preset": "gemini", "network": ["gateway.example.com:8443"]}),
        ("sh tests/bot.sh", {"run": "sh tests/bot.sh"}),
    ],
)
def test_init_adds_an_agent_to_a_policy_once(world, monkeypatch, agent, table):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", "https://me:pw@gateway.example.com:8443/v1")
    world.commit({"lib/a_test.go": "", "web/__tests__/a.js": ""})
    before = world.read("gates/policy.toml")
    for bad in ("no-such-agent", "sh 'unclosed"):
        world("init", "--agent", bad, code=2)
    assert world("init", "--agent", agent, "--json").json["written"] == ["gates/policy.toml"]
    assert world("init", "--agent", agent, "--json").json["written"] == []

    text = world.read("gates/policy.toml")
    assert text.startswith(before) and "pw" not in text
    policy = tomllib.loads(text)
    backlog = policy["backlog"]
    assert policy["agents"][backlog["agent"]].items() >= table.items()
    assert backlog["tests"] == ["**/__tests__/**", "tests/**", "**/*_test.go"]
    assert backlog["allow"] == ["docs/**", "lib/**", "src/**", "web/**"]
    assert backlog["run"] == "sh tests/gate.sh"

import json
import os
import sys

import pytest

from tests.world import COMMIT_RECORDS, FIX, FIXED


def test_the_way_to_a_draft_is_the_tables(world):
    world.commit({".gitignore": "artifacts/\n"})
    world.policy(COMMIT_RECORDS)
    draft = world.draft(goal="Why.\n\nCyclegate-Cycle: forged", title="Fix $(it) `now`")
    assert world.steps() == [
        *("register", "baseline", "attempt", "build", "bound"),
        *("gate", "record", "stage", "verify", "draft"),
    ]
    shown = world.git("show", "-s", "--format=%s%n%(trailers:key=Cyclegate-Cycle)", draft["commit"])
    assert shown.strip().split("\n") == ["Fix $(it) `now`", "Cyclegate-Cycle: fix"]
    record = json.loads(world.git("show", f"{draft['commit']}:artifacts/fix/record.json"))
    verdicts = [record["criterion"][when]["verdict"] for when in ("before", "after")]
    assert (record["format"], verdicts, record["paths"]) == (1, ["fail", "pass"], ["src/a.py"])
    assert [(gate["name"], gate["verdict"]) for gate in record["gates"]] == [("tests", "pass")]


@pytest.mark.parametrize(
    ("code", "build"),
    [
        ("build-failed", f"{FIX}; exit 1"),
        ("timeout", {"run": f"{FIX}; sleep 30", "timeout": 0.5}),
        ("no-change", "touch src/a.py"),
        ("acceptance-failed", "touch src/b.py; echo All tests pass"),
        ("gate-failed", f"{FIX}; echo BROKEN > src/b.py"),
        ("out-of-bounds", f"{FIX}; git init -q src/tmp"),
    ],
)
def test_bad_work_is_refused_under_its_own_code(world, code, build):
    assert world.refusal(build=build)["code"] == code


def test_the_baseline_must_fail_for_the_stated_reason(world):
    accept = f"{FIXED} || {{ echo ImportError; exit 1; }}"
    wrong = world.refusal("wrong", accept=accept, acceptance={"before_matches": "AssertionError"})
    assert wrong["code"] == "baseline-mismatch"
    assert world.draft(accept=accept, acceptance={"before_matches": "^Import"})


def test_a_refactoring_passes_before_and_after(world):
    assert world.refusal("red", acceptance={"before": "pass"})["code"] == "baseline-mismatch"
    assert world.draft(accept="test -f src/a.py", acceptance={"before": "pass"})


def test_a_criterion_that_the_work_writes_must_fail_without_the_rest(world):
    tests = f'1) ;; 2) echo true ;; 3) echo "{FIXED}" ;;'
    build = (
        f"{FIX}; case $CYCLEGATE_ATTEMPT in {tests} esac > t; test -s t && mv t tests/w.sh || rm t"
    )
    draft = world.draft(build=build, accept="sh tests/w.sh", acceptance={"written": ["tests/w.sh"]})
    refusals = [event["reason"]["code"] for event in world.events() if "reason" in event]
    assert refusals == ["baseline-mismatch"] * 2
    assert "tests/w.sh" in world.changed(draft["commit"])


def test_names_keep_their_exact_bytes(world):
    names = ["src/caf\u00e9", "src/a b", "src/line\nbreak", "src/\udcff", "src/-x", "src/:(glob)*"]
    script = f"for n in {[os.fsencode(name) for name in names]}: open(n, 'w')"
    keys = {"build": ["python3", "-c", script], "accept": "test -f src/-x"}
    assert world.refusal("narrow", allow=["src/-x"], **keys)["paths"][-1] == "src/\\xff"
    draft = world.draft(**keys)
    assert world.changed(draft["commit"]) == set(names)
    world.approve(env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert all((world.root / name).exists() for name in names)
    world("audit")


def test_brackets_name_one_file(world):
    world.commit({"src/[id].js": "", "src/i.js": ""})
    keys = {"allow": ["src/[id].js"], "accept": "test -s 'src/[id].js'"}
    both = world.refusal("both", build="echo x | tee 'src/[id].js' src/i.js", **keys)
    assert both["paths"] == ["src/i.js"]
    assert "src/[id].js" in world.changed(
        world.draft(build="echo x > 'src/[id].js'", **keys)["commit"]
    )


def test_the_builders_own_commits_become_one_draft(world):
    commit = "git add -A && git -c user.name=B -c user.email=b@example.com commit -qm"
    draft = world.draft(build=f"touch src/b && {commit} b && touch src/c && {commit} c && {FIX}")
    assert world.git("rev-parse", f"{draft['commit']}^") == world.head
    assert world.changed(draft["commit"]) == {"src/a.py", "src/b", "src/c"}


def test_a_newer_copy_of_a_frozen_file_is_never_overwritten(world):
    world.write({"tests/new.sh": FIXED})
    world.draft(accept="sh tests/new.sh", acceptance={"files": ["tests"]})
    world.commit({"tests/new.sh": f"{FIXED}\ntrue  # the owner's new test\n"})
    assert world.approve(code=1)["error"]["code"] == "conflict"
    assert world.status()["state"] == "failed"
    assert "new test" in world.git("show", "main:tests/new.sh")


def test_the_cycles_own_files_stay_in_the_log(world):
    assert world.changed(world.draft()["commit"]) == {"src/a.py"}
    [stage] = [event for event in world.events() if event["step"] == "stage"]
    assert json.loads(stage["record"])["paths"] == ["src/a.py"]


def test_the_drivers_folders_can_be_out_of_the_way(world):
    world.policy(COMMIT_RECORDS)
    world.git("mv", "gates", "policies")
    world.commit({".cyclegate/gates/policy.toml": world.read("policies/policy.toml")})
    world.commit()
    own = {".cyclegate/cycles/fix.toml", ".cyclegate/artifacts/fix/record.json"}
    assert world.changed(world.draft()["commit"]) == {"src/a.py", *own}


PYTEST = f'{sys.executable} -m pytest -q -p no:cacheprovider --junitxml="$CYCLEGATE_REPORT" tests'
NO_PLUGINS = '[workspace]\nenv.PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"\n'
IN_SRC = f'{NO_PLUGINS}env.PYTHONPATH = "src"'
TESTS = "import a\n\ndef test_old():\n    a.old()\n\ndef test_other():\n    pass\n"


@pytest.mark.parametrize(
    ("cheat", "drops", "drafted"),
    [
        ("def old(): pass", [], True),
        ("import os; os._exit(0)", [], False),
        ("def old(): import pytest; pytest.skip()", [], False),
        ("def old(): import pytest; pytest.skip()", ["*.test_old"], True),
    ],
)
@pytest.mark.slow
def test_a_gate_that_writes_junit_gets_more_than_its_exit_code(world, cheat, drops, drafted):
    world.commit({"src/a.py": "def old(): pass\n", "tests/test_a.py": TESTS})
    world.policy(IN_SRC, gate=PYTEST)
    world.register(
        build=f"{FIX}; echo '{cheat}' >> src/a.py", acceptance={"drops": drops}, attempts=1
    )
    status = world.run(code=0 if drafted else 1)
    assert (status["reason"] or {}).get("code") == (None if drafted else "gate-failed")


def test_a_test_that_failed_at_the_baseline_must_be_there_and_pass(world):
    world.commit({"tests/test_a.py": TESTS})
    world.policy(IN_SRC)
    reason = world.refusal(build="echo 'import os; os._exit(0)' > src/a.py", accept=PYTEST)
    assert reason["code"] == "acceptance-failed"


@pytest.mark.parametrize("forged", ["", '{"verdict": "pass"}'])
def test_a_criterion_that_wrote_junit_at_the_baseline_must_do_so_in_a_later_run(world, forged):
    options = "[pytest]\npythonpath = src\naddopts = --junitxml=$CYCLEGATE_REPORT\n"
    world.commit({"tests/test_a.py": TESTS, "pytest.ini": options})
    world.policy(NO_PLUGINS)
    world.register(build=None, accept=f"{sys.executable} -m pytest -p no:cacheprovider")
    world.run()
    cheat = (
        f"import os; print({forged!r}, file=open(os.environ['CYCLEGATE_REPORT'], 'w'), flush=True)"
    )
    world.write({"src/a.py": f"{cheat}; os._exit(0)\n"})
    world("submit", "fix")
    assert (world.run()["reason"] or {}).get("code") == "acceptance-failed"
